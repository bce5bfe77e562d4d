"""Each kind of file that 0.2.0 stored, as that release wrote it, opens whole and can be used."""

import json
import tomllib
from pathlib import Path

import pytest
from pytest import approx

import robot_bridge
from robot_bridge.calibration.files import read_calibration
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.logs.reader import read_recording
from robot_bridge.profile.parameters import LATER_PARAMETERS

STORED = Path(__file__).parent / "0.2.0"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored(name):
    return json.loads((STORED / name).read_text(encoding="utf-8"))


def assert_kept(old, new, place=""):
    """Every value of the file is in what was read from it. Later releases may add fields."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_kept(value, new[key], f"{place}.{key}")
    elif isinstance(old, list):
        for index, (value, kept) in enumerate(zip(old, new, strict=True)):
            assert_kept(value, kept, f"{place}[{index}]")
    else:
        assert new == old, place


@pytest.mark.parametrize(
    ("name", "load"), [("profile.json", robot_bridge.load_profile), ("ranges.json", robot_bridge.load_ranges)]
)
def test_profiles_and_ranges(name, load):
    assert_kept(stored(name), load(STORED / name).model_dump(mode="json"))


def test_a_profile_keeps_the_servo_law_that_it_was_fitted_with():
    params = robot_bridge.load_profile(STORED / "profile.json").params()
    assert not any(params.value(name) for name in LATER_PARAMETERS)


@pytest.mark.parametrize("contract", [None, STORED / "contract.json"])
def test_contracts_in_a_policy_and_beside_it(contract):
    policy = robot_bridge.load_policy(STORED / "policy.onnx", contract)
    assert_kept(stored("contract.json"), policy.contract.model_dump(mode="json"))
    assert robot_bridge.run(policy, "sim://pendulum", duration=0.1, record=False).stop_reason == "finished"


def test_a_recording_and_the_model_of_its_robot():
    recording = read_recording(STORED / "run.mcap")
    assert (recording.stop_reason, recording.header.rate, recording.header.policy) == ("finished", 50, "policy.onnx")
    assert (recording.signals["phase"] == 2).sum() == 15
    assert robot_bridge.replay(STORED / "profile.json", STORED / "run.mcap", model=STORED / "model.xml").rms_deg < 1


def test_an_arms_calibration_and_its_servos_backup():
    arm = Emulator.from_url("sim://so101")
    robot_bridge.calibrate(arm, restore=STORED / "so101.json")
    held = robot_bridge.doctor(arm, calibration=STORED / "so101.json")
    assert "calibration_mismatch" not in [finding.code for finding in held.findings]
    robot_bridge.calibrate(arm, restore=STORED / "eeprom-backup.json")
    assert "uncalibrated" in [finding.code for finding in robot_bridge.doctor(arm).findings]


def test_a_ducks_calibration():
    calibration = read_calibration(STORED / "duck_config.json", robot_bridge.load_robot("open-duck"))
    assert calibration.duck.joints_offsets == approx(stored("duck_config.json")["joints_offsets"])


def test_a_robots_description():
    old = tomllib.loads((STORED / "pendulum.toml").read_text(encoding="utf-8"))
    robot = robot_bridge.load_robot(STORED / "pendulum.toml")
    assert_kept(old | {"mjcf": str(STORED / "pendulum.xml")}, robot.model_dump(mode="json"))
