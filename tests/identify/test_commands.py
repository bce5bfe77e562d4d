import csv
import errno
import json
import os
import re

import mujoco
import numpy as np
import pytest
from pytest import approx

from robot_bridge import api
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.errors import InputError
from robot_bridge.identify.fit.pipeline import fit_logs
from robot_bridge.logs.load import load_logs
from robot_bridge.outputs import write_result
from robot_bridge.profile.parameters import CORE_PARAMETERS
from robot_bridge.profile.profile import assumed_profile
from robot_bridge.profile.ranges import load_ranges
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.robot.description import load_robot

FIVE_VOLT_ARM = "sim://so101?seed=5&supply=5&payload=0.04"


@pytest.mark.slow
def test_identify_recovers_an_emulated_5_volt_arm_with_a_camera(cli, tmp_path):
    profile = cli("identify", "--port", FIVE_VOLT_ARM, "--payload", 0.04, "--out", tmp_path, "--json").json
    assert profile == json.loads((tmp_path / "profile.json").read_text())
    assert (profile["variant"], profile["supply_voltage"]) == ("sts3215-7.4v", approx(5, abs=0.1))
    assert profile["scores"]["law"]["rms_deg"] < 0.25 < 1.5 < profile["scores"]["stock"]["rms_deg"]
    truth, covered = Emulator.from_url(FIVE_VOLT_ARM).params, []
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
    assert "Simulate with this profile" in (tmp_path / "report.html").read_text()
    assert "already exist" in cli("identify", "--port", FIVE_VOLT_ARM, "--out", tmp_path, status=2).stderr


@pytest.mark.slow
def test_a_duck_on_a_stand_shows_a_low_torque_limit_but_not_its_friction_under_load(cli, tmp_path):
    port = "sim://open-duck?stand=1&seed=2&torque_limit=1.6"
    profile = cli("identify", "--port", port, "--out", tmp_path, "--json").json
    truth = Emulator.from_url(port).params
    assert profile["scores"]["law"]["rms_deg"] < 0.25
    assert sum(estimates["torque_limit"]["source"] == "fitted" for estimates in profile["joints"].values()) >= 10
    assert "stops rising" in (remarks := " ".join(profile["remarks"])) and "12 V" not in remarks
    for joint, estimates in profile["joints"].items():
        assert estimates["stall_torque"]["source"] == estimates["load_friction"]["source"] == "prior"
        assert 1.1 < estimates["torque_limit"]["low"] < 1.6 < estimates["torque_limit"]["high"] < 2.4
        assert estimates["stiffness"]["value"] == approx(truth.value("stiffness", joint), rel=0.25)


@pytest.mark.slow
def test_an_acceleration_limit_far_below_its_register_is_read_off_the_setpoint(cli, tmp_path):
    port = "sim://so101?acceleration_limit=8&unplug=1@60"
    cli("identify", "--port", port, "--out", tmp_path, status=3)
    elbow = fit_logs(load_logs(tmp_path)).profile.joints["elbow_flex"]
    assert elbow["acceleration_limit"].value == approx(8, rel=0.1)
    assert elbow["armature"].value == approx(Emulator.from_url(port).params.value("armature"), rel=0.4)


@pytest.mark.slow
def test_repeats_are_recorded_now_and_fitted_later(cli, tmp_path):
    recorded = cli("identify", "--port", "sim://pendulum", "--record-only", "--repeat", 2, "--out", tmp_path, "--json")
    assert len(recorded.json["recordings"]) == 2 and not (tmp_path / "profile.json").exists()
    profile = cli("identify", "--log", tmp_path, "--out", tmp_path, "--json").json
    assert profile["repeat_spread"]["joint"]["stiffness"] < 0.05
    assert profile["loop_latency"]["source"] == "fitted"


def test_a_recording_that_a_pulled_cable_cut_short_can_be_fitted(cli, tmp_path):
    stopped = cli("identify", "--port", "sim://pendulum?unplug=1@40", "--out", tmp_path, status=3)
    assert "identify --log" in stopped.stderr
    profile = cli("identify", "--log", tmp_path, "--out", tmp_path, "--json").json
    assert profile["scores"]["law"]["rms_deg"] < 0.4
    assert "was cut short after" in profile["remarks"][0]
    stiffness = profile["joints"]["joint"]["stiffness"]
    assert stiffness["high"] > 1.4 * stiffness["value"]


def write_log(path, log, position):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("time_s", "goal_rad", "position_rad"), *np.c_[log.t, log.goal, position]])


def test_replay_sees_only_the_goals_and_the_first_pose(cli, tmp_path, simulate_log):

    params = Emulator.from_url("sim://pendulum").params
    log, profile = simulate_log(params, 6), write_result(tmp_path / "profile.json", assumed_profile(params))
    write_log(tmp_path / "true.csv", log, log.position)
    write_log(tmp_path / "frozen.csv", log, 0 * log.position)
    logs = ("--log", tmp_path / "true.csv", "--log", tmp_path / "frozen.csv")
    scores = cli("replay", profile, *logs, "--csv", tmp_path / "out", "--json").json["logs"]
    assert scores["true"]["rms_deg"] < 0.05 < 10 < scores["frozen"]["rms_deg"]
    lines = (tmp_path / "out/true.csv").read_text().splitlines()
    assert lines == (tmp_path / "out/frozen.csv").read_text().splitlines()
    assert (lines[0], len(lines)) == ("t,joint", len(log.t) + 1)
    assert "one of the inputs" in cli("replay", profile, *logs, "--csv", tmp_path, "--overwrite", status=2).stderr
    (tmp_path / "out/true.csv").write_text("another day's log")
    (tmp_path / "out/frozen.csv").unlink()
    assert "--overwrite" in cli("replay", profile, *logs, "--csv", tmp_path / "out", status=2).stderr
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["another day's log"]


def test_results_are_replaced_only_on_request_and_only_all_together(cli, tmp_path, simulate_log, monkeypatch):
    log, out = simulate_log(typical_params(load_robot("pendulum"), "sts3215-7.4v", 5), 8), tmp_path / "project"
    write_log(tmp_path / "a.csv", log, log.position)
    identify = ("identify", "--log", tmp_path / "a.csv", "--variant", "sts3215-7.4v", "--out", out)
    write_result(out / "model.xml", "the owner's")
    assert "--overwrite" in cli(*identify, status=2).stderr
    assert cli(*identify, "--overwrite", "--json").json["supply_voltage"] == 7.4
    before = {path: path.read_bytes() for path in out.iterdir()}
    assert "one of the inputs" in cli(*identify, "--overwrite", "--previous", out / "profile.json", status=2).stderr

    def fills_at_the_report(descriptor):
        if os.fstat(descriptor).st_size > 2**20:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fills_at_the_report)
    assert "No space" in cli(*identify, "--overwrite", "--supply", 5, status=2).stderr
    assert {path: path.read_bytes() for path in out.iterdir()} == before

    monkeypatch.chdir(out)
    result = api.identify(logs=tmp_path / "a.csv", supply=5, out=False)
    assert (result.profile.variant, result.profile.supply_voltage, result.folder) == ("sts3215-7.4v", 5, None)
    assert result.ranges.forms and mujoco.MjModel.from_xml_string(result.model_xml).nu == 1
    assert set(out.iterdir()) == set(before)


def test_a_failure_after_the_motion_gives_the_robots_state(cli, tmp_path, monkeypatch):
    def fail(*arguments):
        raise InputError("the disk is full.")

    monkeypatch.setattr("robot_bridge.api._fitting.fit_and_score", fail)
    write_result(tmp_path / "recording.mcap", "an earlier one")
    message = cli("identify", "--port", "sim://pendulum", "--out", tmp_path, "--overwrite", status=1).stderr
    assert load_logs(tmp_path)[0].stop_reason == "finished"
    assert (
        f"The robot is limp. What was recorded is kept. To fit it, run: robot-bridge identify --log {tmp_path}"
        in message
    )


def test_another_robots_earlier_profile_is_refused_before_the_motion(cli, tmp_path):
    previous = write_result(tmp_path / "old.json", assumed_profile(typical_params(load_robot("so101"))))
    cli("identify", "--port", "sim://pendulum", "--previous", previous, "--out", tmp_path / "new", status=2)
    assert list(tmp_path.iterdir()) == [previous]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--port", "sim://so101", "--log", "x.mcap"), "Leave out --port"),
        (("--port", "sim://so101", "--payload", 40), "0.04 for 40 g"),
        (("--port", "sim://so101", "--variant", "sg90"), "sts3215-12v"),
        (("--port", "sim://so101", "--units", "deg"), "--units describes"),
        (("--log", "x.csv", "--supply", 120), "--supply in volts"),
        (("--log", "nowhere"), "does not exist"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(cli, tmp_path, arguments, message):
    assert message in cli("identify", *arguments, "--out", tmp_path / "out", status=2).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "measure", "target", "rival"),
    [
        ("so101-lerobot", "rms_deg", 0.175, 0.59),
        pytest.param("so101-mixed", "rms_deg", 0.5, 0.6, marks=pytest.mark.slow),
        ("pendulum-12v", "mae_deg", 0.7, None),
        ("pendulum-sts3250-large", "mae_deg", 0.7, None),
    ],
)
def test_real_logs_are_predicted_within_the_targets(cli, data, tmp_path, name, measure, target, rival):
    profile = cli("identify", "--log", data / name / "train", "--out", tmp_path, "--json").json
    assert not re.search("suspect|shifted|one scale|times as stiff", " ".join(profile["remarks"]))
    replay = ("replay", tmp_path / "profile.json", "--log", data / name / "validation", "--json")
    assert cli(*replay).json[measure] < target
    if rival:
        assert cli(*replay, "--model", tmp_path / "model.xml").json[measure] < rival
        limits = [joint["torque_limit"]["value"] for joint in profile["joints"].values()]
        assert max(limits) < 1.3 * min(limits)


def test_a_real_clamped_goal_is_found(data):

    flaws = fit_logs(load_logs(data / "so101-mixed/clamped")).flaws
    assert ("wrist_roll", "clamped goal") in {(flaw.joint, flaw.kind) for flaw in flaws}
