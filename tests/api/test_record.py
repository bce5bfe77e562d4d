import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from robot_bridge import api
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.errors import InputError, SafetyError
from robot_bridge.logs.log import PendulumLoad
from robot_bridge.logs.reader import read_recording
from robot_bridge.logs.recording import Phase
from robot_bridge.outputs import write_result
from robot_bridge.policy.builtin import built_in
from robot_bridge.policy.writing import write_policy
from robot_bridge.runtime.session import Session


@pytest.fixture(scope="module")
def weak_arm(tmp_path_factory):
    """A whole run on a 5 V arm with a wrist camera."""
    emulator, shares = Emulator.from_url("sim://so101?supply=5&payload=0.04&seed=2"), []
    out = tmp_path_factory.mktemp("arm") / "recording.mcap"
    start = emulator.truth().angles
    result = api.record(emulator, out=out, payload=0.04, progress=lambda stage, done: shares.append((stage, done)))
    return SimpleNamespace(result=result, truth=emulator.truth(), start=start, file=read_recording(out), shares=shares)


def test_an_arm_is_recorded_within_three_minutes_and_left_limp_where_it_was(weak_arm):
    assert (weak_arm.result.stop_reason, weak_arm.result.outcome) == ("finished", "limp")
    assert weak_arm.truth.time < 180
    assert np.allclose(weak_arm.truth.angles, weak_arm.start, atol=0.1)
    assert weak_arm.truth.table_hits <= 1  # Its finger comes down to rest.
    assert weak_arm.truth.eeprom_saves == 0
    assert max(done for stage, done in weak_arm.shares if stage == "Recording") > 0.99


def test_the_arm_leaves_its_rest_gently(weak_arm):
    signals = weak_arm.file.signals
    assert np.abs(signals["speed"][signals["phase"] == Phase.EASING]).max() < 1.0


def test_only_joints_that_gravity_does_not_load_are_saturated(weak_arm):
    peak = np.abs(weak_arm.file.signals["duty"]).max(axis=0)
    assert (peak[[0, 3, 4]] > 0.97).all()
    assert (peak[[1, 2]] < 0.97).all()


def test_the_log_holds_what_the_fit_needs(weak_arm):
    log = weak_arm.file.log()
    assert (log.payload, log.variant) == (0.04, "sts3215-7.4v")
    assert log.supply_voltage == pytest.approx(5, abs=0.15)
    assert log.held_out.mean() == pytest.approx(0.2, abs=0.04)
    assert np.isfinite([log.setpoint, log.current, log.duty]).all()


@pytest.mark.slow
def test_a_duck_on_a_stand_is_recorded_within_three_minutes(tmp_path):
    emulator = Emulator.from_url("sim://open-duck?stand=1&offsets=1&seed=1")
    result = api.record(emulator, out=tmp_path / "duck.mcap")
    assert (result.stop_reason, result.outcome) == ("finished", "limp")
    assert emulator.truth().time < 180
    assert np.ptp(read_recording(result.path).log().position, axis=0).min() > 0.25


@pytest.mark.parametrize(
    ("world", "evidence"),
    [("", "feet are on the ground"), ("feet=open", "trunk moved with its legs"), ("lying=1", "lying down")],
)
def test_a_duck_that_is_not_on_a_stand_is_refused_and_left_as_it_was(tmp_path, world, evidence):
    emulator = Emulator.from_url(f"sim://open-duck?{world}")
    before = emulator.truth()
    with pytest.raises(SafetyError, match=evidence):
        api.record(emulator, out=tmp_path / "duck.mcap")
    emulator.advance_to(emulator.truth().time + 1)
    assert emulator.truth().powered == before.powered
    assert world == "lying=1" or not emulator.truth().fell
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("joint.blocked=1@12", "blocked"), ("joint.temperature=68@12", "overheat"), ("unplug=1@12", "stale")],
)
def test_a_fault_stops_the_motion_and_loses_nothing(tmp_path, fault, reason):
    result = api.record(f"sim://pendulum?{fault}", out=tmp_path / "bench.mcap")
    recording = read_recording(result.path)
    assert result.stop_reason == recording.stop_reason == reason
    assert 11 < recording.log().t[-1] < 60


def test_a_host_that_keeps_missing_ticks_does_not_stretch_the_motion(tmp_path, monkeypatch):
    emulator, step = Emulator.from_url("sim://pendulum"), Session.jump

    def dawdle(session, *arguments):
        transport = session.connection.transport
        transport.sleep_until(transport.now() + 0.025)
        return step(session, *arguments)

    monkeypatch.setattr(Session, "jump", dawdle)
    result = api.record(emulator, out=tmp_path / "bench.mcap")
    assert result.stop_reason == "finished"
    assert result.ticks < 7000
    assert emulator.truth().time < 180


def interrupt_at_once(stage, done):
    if stage == "Recording" and done:
        raise KeyboardInterrupt


@pytest.mark.parametrize("source", ["policy", "contract"])
def test_ctrl_c_parks_the_arm_and_keeps_a_recording_with_the_policys_settings(tmp_path, source):
    contract = built_in("so101-reach").model_copy(update={"settings": {"*": {"p": 24, "acceleration": 0}}})
    files = {
        "policy": write_policy(tmp_path / "policy.onnx", contract, [(np.zeros((25, 6)), np.zeros(6))]),
        "contract": write_result(tmp_path / "contract.json", contract.to_json()),
    }
    result = api.record("sim://so101", out=tmp_path / "arm.mcap", progress=interrupt_at_once, **{source: files[source]})
    assert (result.stop_reason, result.outcome) == ("interrupted", "limp")
    assert {(joint.p, joint.acceleration) for joint in read_recording(result.path).log().settings} == {(24, 0)}


@pytest.mark.parametrize(
    ("url", "options", "cause"),
    [
        ("so101", {"payload": 40}, "40 g camera is 0.04"),
        ("so101", {"payload": float("nan")}, "payload cannot be"),
        ("so101?supply=5", {"payload": 1.0}, "just to hold still"),
        ("so101", {"table_height": 0.5}, "no room to move"),
        ("so101", {"load": PendulumLoad(0.01, 0.5)}, "not a pendulum"),
        ("so101", {"variant": "mg996"}, "unknown servo type"),
        ("so101", {"max_speed": 1.0}, "cannot be slowed"),
        ("so101", {"contract": "open-duck-walk"}, "left_hip_yaw"),
        ("pendulum", {"load": PendulumLoad(-1, 0.5)}, "positive inertia"),
        ("pendulum", {"payload": 0.1}, "no site for a payload"),
    ],
)
def test_bad_input_is_refused_before_any_torque(tmp_path, url, options, cause):
    emulator = Emulator.from_url(f"sim://{url}")
    with pytest.raises(InputError, match=cause):
        api.record(emulator, out=tmp_path / "recording.mcap", **options)
    assert emulator.truth().goals_written == 0
    assert not list(tmp_path.iterdir())


def test_an_earlier_recording_is_not_overwritten(tmp_path):
    (out := tmp_path / "recording.mcap").write_text("earlier")
    with pytest.raises(InputError, match="already exists"):
        api.record("sim://pendulum", out=out)
    assert out.read_text() == "earlier"


def test_recording_loads_no_fitter():
    code = "import sys, robot_bridge.api._record; print({'scipy', 'numba'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_overwrite_replaces_a_recording_and_any_error_in_motion_gives_the_true_state(tmp_path):
    def fail(stage, done):
        if stage == "Recording" and done:
            raise ZeroDivisionError

    emulator, out = Emulator.from_url("sim://pendulum"), write_result(tmp_path / "bench.mcap", "earlier")
    result = api.record(emulator, out=out, overwrite=True, progress=fail)
    assert (result.stop_reason, result.outcome) == ("policy_fault", "limp")
    assert "ZeroDivisionError" in result.message and not any(emulator.truth().powered)
    assert read_recording(out).stop_reason == "policy_fault"


@pytest.mark.parametrize(("limit", "variant"), [(120, None), (80, "sts3215-7.4v"), (140, "sts3215-12v")])
def test_a_recording_states_the_servo_type_only_if_the_servos_do(tmp_path, caplog, limit, variant):
    result = api.record(f"sim://pendulum?supply=7.4&r14={limit}", out=tmp_path / "a.mcap", progress=interrupt_at_once)
    assert read_recording(result.path).header.variant == variant
    assert ("do not say which type" in caplog.text) == (variant is None)


def test_a_leader_is_not_driven(tmp_path):
    emulator = Emulator.from_url("sim://so101?leader=1")
    with pytest.raises(SafetyError, match="leader"):
        api.record(emulator, out=tmp_path / "arm.mcap")
    assert emulator.truth().goals_written == 0
