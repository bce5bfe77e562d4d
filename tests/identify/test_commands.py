import csv
import json

import mujoco
import numpy as np
import pytest
from pytest import approx

from robot_bridge.emulator.emulator import Emulator
from robot_bridge.files import write_document
from robot_bridge.identify.fit.pipeline import fit_logs
from robot_bridge.logs.load import load_logs
from robot_bridge.profile.parameters import CORE_PARAMETERS
from robot_bridge.profile.profile import assumed_profile
from robot_bridge.profile.ranges import load_ranges

FIVE_VOLT_ARM = "sim://so101?seed=5&supply=5&payload=0.04"


def test_identify_recovers_an_emulated_5_volt_arm_with_a_camera(cli, tmp_path):
    profile = cli("identify", "--port", FIVE_VOLT_ARM, "--payload", 0.04, "--out", tmp_path, "--json").json
    assert profile == json.loads((tmp_path / "profile.json").read_text())
    assert (profile["variant"], profile["supply_voltage"]) == ("sts3215-7.4v", approx(5, abs=0.1))
    assert profile["scores"]["law"]["rms_deg"] < 0.25 < 1.5 < profile["scores"]["stock"]["rms_deg"]
    truth, covered = Emulator.from_url(FIVE_VOLT_ARM).unit, []
    for joint, estimates in profile["joints"].items():
        assert estimates["stiffness"]["value"] == approx(truth.value("stiffness", joint), rel=0.15)
        assert estimates["delay"]["value"] == approx(truth.value("delay", joint), abs=0.002)
        covered += [estimates[p]["low"] <= truth.value(p, joint) <= estimates[p]["high"] for p in CORE_PARAMETERS]
    assert np.mean(covered) > 0.75

    model = mujoco.MjModel.from_xml_path(str(tmp_path / "model.xml"))
    assert [model.actuator(index).name for index in range(model.nu)] == list(profile["joints"])
    assert model.body("payload_mass").mass == approx(0.04)
    data = mujoco.MjData(model)
    data.ctrl[0] = 0.5
    mujoco.mj_step(model, data, 1000)
    assert data.qpos[0] == approx(0.5, abs=0.05)
    assert set(load_ranges(tmp_path / "ranges.json").forms) == {"law", "mjcf", "portable"}
    assert "Simulation error goes from" in (tmp_path / "report.html").read_text()
    assert "exists already" in cli("identify", "--port", FIVE_VOLT_ARM, "--out", tmp_path, status=2).stderr


def test_a_duck_on_a_stand_leaves_its_torque_limit_a_prior(cli, tmp_path):
    port = "sim://open-duck?stand=1&seed=2"
    profile = cli("identify", "--port", port, "--out", tmp_path, "--json").json
    truth = Emulator.from_url(port).unit
    assert profile["scores"]["law"]["rms_deg"] < 0.25
    for joint, estimates in profile["joints"].items():
        assert estimates["torque_limit"]["source"] == estimates["load_friction"]["source"] == "prior"
        assert estimates["stiffness"]["value"] == approx(truth.value("stiffness", joint), rel=0.25)


def test_an_acceleration_limit_far_below_its_register_is_read_off_the_setpoint(cli, tmp_path):
    port = "sim://so101?acceleration_limit=8&unplug=1@60"
    cli("identify", "--port", port, "--out", tmp_path, status=3)
    elbow = fit_logs(load_logs(tmp_path)).profile.joints["elbow_flex"]
    assert elbow["acceleration_limit"].value == approx(8, rel=0.1)
    assert elbow["armature"].value == approx(Emulator.from_url(port).unit.value("armature"), rel=0.4)


def test_repeats_are_recorded_now_and_fitted_later(cli, tmp_path):
    recorded = cli("identify", "--port", "sim://pendulum", "--record-only", "--repeat", 2, "--out", tmp_path, "--json")
    assert len(recorded.json["recordings"]) == 2 and not (tmp_path / "profile.json").exists()
    profile = cli("identify", "--log", tmp_path, "--out", tmp_path, "--json").json
    assert profile["repeat_spread"]["joint"]["stiffness"] < 0.05
    assert profile["loop_latency"]["source"] == "fitted"


def test_a_recording_that_a_pulled_cable_cut_short_can_be_fitted(cli, tmp_path):
    stopped = cli("identify", "--port", "sim://pendulum?unplug=1@40", "--out", tmp_path, status=3)
    assert "identify --log" in stopped.stderr
    assert cli("identify", "--log", tmp_path, "--out", tmp_path, "--json").json["scores"]["law"]["rms_deg"] < 0.4


def write_log(path, log, position):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("time_s", "goal_rad", "position_rad"), *np.c_[log.t, log.goal, position]])


def test_replay_sees_only_the_goals_and_the_first_pose(cli, tmp_path, simulate_log):

    unit = Emulator.from_url("sim://pendulum").unit
    log, profile = simulate_log(unit, 6), write_document(tmp_path / "profile.json", assumed_profile(unit))
    write_log(tmp_path / "true.csv", log, log.position)
    write_log(tmp_path / "frozen.csv", log, 0 * log.position)
    logs = ("--log", tmp_path / "true.csv", "--log", tmp_path / "frozen.csv")
    scores = cli("replay", profile, *logs, "--csv", tmp_path / "out", "--json").json["logs"]
    assert scores["true"]["rms_deg"] < 0.05 < 10 < scores["frozen"]["rms_deg"]
    lines = (tmp_path / "out/true.csv").read_text().splitlines()
    assert lines == (tmp_path / "out/frozen.csv").read_text().splitlines()
    assert (lines[0], len(lines)) == ("t,joint", len(log.t) + 1)
    assert "would replace the log" in cli("replay", profile, *logs, "--csv", tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--port", "sim://so101", "--log", "x.mcap"), "Leave out --port"),
        (("--port", "sim://so101", "--payload", 40), "0.04 for 40 g"),
        (("--port", "sim://so101", "--variant", "sg90"), "sts3215-12v"),
        (("--log", "nowhere"), "does not exist"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(cli, tmp_path, arguments, message):
    assert message in cli("identify", *arguments, "--out", tmp_path / "out", status=2).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "measure", "target", "rival"),
    [
        ("so101-lerobot", "rms_deg", 0.22, 0.59),
        ("so101-mixed", "rms_deg", 0.5, 0.6),
        ("pendulum-12v", "mae_deg", 0.7, None),
    ],
)
def test_real_logs_are_predicted_within_the_targets(cli, data, tmp_path, name, measure, target, rival):
    profile = cli("identify", "--log", data / name / "train", "--out", tmp_path, "--json").json
    replay = ("replay", tmp_path / "profile.json", "--log", data / name / "validation", "--json")
    assert cli(*replay).json[measure] < target
    if rival:
        assert cli(*replay, "--model", tmp_path / "model.xml").json[measure] < rival
        limits = [joint["torque_limit"]["value"] for joint in profile["joints"].values()]
        assert max(limits) < 1.3 * min(limits)


def test_a_real_clamped_goal_is_found(data):

    flaws = fit_logs(load_logs(data / "so101-mixed/clamped")).flaws
    assert ("wrist_roll", "clamped goal") in {(flaw.joint, flaw.kind) for flaw in flaws}
