"""Arms with short sweeps and weak supplies, and endings that go wrong."""

import numpy as np
import pytest
from pytest import approx

from robot_bridge import api
from robot_bridge.bus import torque_off
from robot_bridge.errors import InputError, Interrupted, SafetyError
from robot_bridge.logs.reader import read_recording
from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.profile.profile import assumed_profile
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.robot.description import load_robot

DOWN = np.array([0, 1.1, -0.3, 0.5, 0, 0.8])


@pytest.mark.parametrize(
    "sweeps",
    [
        "shoulder_lift.short_low=0.2&elbow_flex.short_low=0.26",
        "elbow_flex.short_low=0.6&wrist_flex.short_low=0.4",
        "wrist_roll.held_at=1.6",
        "wrist_roll.held_at=-1.6",
    ],
)
def test_an_arm_whose_zeros_are_off_stays_off_the_table(trial, sweeps):
    t = trial(f"so101?{sweeps}")
    assert t.follow(lambda time: DOWN, 1.2).reason == "finished"
    assert not t.truth.table_hits


def test_a_target_just_inside_the_guard_is_approached_and_the_way_past_it_is_named(cli, policy):
    wanted = np.array([0, 0.33, 0.02, 1.22, 0, 0.4])
    ran = cli("run", policy(bias=wanted, rate=30), "--port", "sim://so101", "--duration", 2, "--json")
    reached = np.array([joint["position"] for joint in ran.json["joints"].values()])
    tips, _ = kinematics_of(load_robot("so101")).tip_pose(np.array([wanted, reached]))
    assert np.linalg.norm(tips[0] - tips[1]) < 0.025 and reached[3] == approx(wanted[3], abs=0.05)
    assert "--allow-table" in ran.stderr


def test_easing_and_parking_keep_to_the_speed_limit(policy):
    url = "sim://so101?torque=1&shoulder_lift.angle=-1.3&elbow_flex.angle=1.2&wrist_flex.angle=0.8"
    held = policy(default_pose=[0, -1.1, 1.0, 0.7, 0, 0])
    signals = read_recording(api.run(held, url, duration=0.1, max_speed=0.3).recording).signals
    assert np.abs(np.diff(signals["goal"], axis=0)).max() == approx(0.3 * 0.02, rel=0.02)


@pytest.mark.parametrize(("held_down", "reason"), [(0.26, "blocked"), (0.0, "finished")])
def test_a_stretched_5_volt_shoulder_is_stopped_only_if_it_is_held_down(trial, held_down, reason):
    t, stretched = trial("so101?supply=5"), np.array([0, 1.0, -1.3, 0, 0, 0])
    with t.open() as robot:
        position = robot.reset(stretched).position
        if held_down:
            t.emulator.inject("shoulder_lift.blocked=1")
            stretched[1] = position[1] - held_down
        for _ in range(200):
            if not robot.session.reason:
                try:
                    robot.step(stretched)
                except SafetyError:
                    assert abs(t.duty[-1, 1]) < 0.45
    assert robot.session.reason == reason


def test_a_dry_run_shows_the_start_pose_and_what_would_follow_it(cli, policy):
    options = "--port", "sim://so101", "--dry-run", "--duration", 1, "--no-record", "--json"
    lift = cli("run", policy(bias=0.2, default_pose=[0, -0.5, 0, 0, 0, 0]), *options).json["joints"]["shoulder_lift"]
    assert (lift["position"], lift["start"], lift["target"]) == approx((-1.76, -0.5, -0.3), abs=0.03)


def test_a_fault_in_the_stop_itself_gives_the_true_state_and_a_failing_status(cli, policy, monkeypatch):
    monkeypatch.setattr("robot_bridge.runtime.safety.parking.Parking._park", lambda self: 1 / 0)
    result = cli("run", policy(1), "--port", "sim://pendulum", "--duration", 0.1, "--json", status=3)
    assert (result.json["stop_reason"], result.json["robot_state"]) == ("internal_error", "holding")
    assert "release --port sim://pendulum" in result.stderr


def test_a_robot_that_cannot_confirm_its_end_is_not_called_limp(trial, policy, monkeypatch):
    t = trial("pendulum")
    monkeypatch.setattr("robot_bridge.runtime.servos.Servos.go_limp", lambda self: t.emulator.inject("silent=1") or [1])
    result = api.run(policy(1), t.emulator, duration=0.1)
    assert (result.stop_reason, result.robot_state, result.exit_status) == ("stale", "unknown", 3)


@pytest.fixture
def bench_profile(tmp_path):
    path = tmp_path / "profile.json"
    path.write_text(assumed_profile(typical_params(load_robot("pendulum"))).model_dump_json())
    return path


def test_a_stop_is_reported_even_if_the_run_cannot_be_compared(trial, policy, bench_profile):
    t = trial("pendulum")
    result = api.run(policy(1), t.emulator, steer=lambda *_: t.emulator.inject("silent=1"), compare=bench_profile)
    assert (result.stop_reason, result.exit_status) == ("stale", 3) and result.comparison_error


def test_a_run_that_ends_with_ctrl_c_is_compared(policy, bench_profile):
    def steer(elapsed, state):
        if elapsed > 2:
            raise KeyboardInterrupt
        return {"vx": 0.5}

    with pytest.raises(Interrupted) as raised:
        api.run(policy(1), "sim://pendulum", steer=steer, profile=bench_profile, compare=True)
    assert raised.value.result.comparison.verdict == "inside" and raised.value.result.exit_status == 130


def test_a_recording_holds_what_the_limiter_was_built_from_and_replaces_a_file_only_if_told(policy):
    path, options = policy(), {"duration": 0.1, "record": "run.mcap", "table_height": 0.02, "dry_run": True}
    api.run(path, "sim://so101", **options)
    api.run(path, "sim://so101?elbow_flex.short_low=0.3", overwrite=True, **options)
    recording = read_recording("run.mcap")
    assert recording.header.table_height == 0.02
    assert recording.calibration().zero_bounds[1:3] == approx([0, 0.15], abs=0.01)
    with pytest.raises(InputError, match="an input"):
        api.run(path, "sim://so101", record=path, overwrite=True)


@pytest.mark.parametrize("url", ["seed=1", "supply=5&shoulder_lift.short_low=0.15"])
def test_an_arm_that_may_touch_the_table_comes_down_on_it_slowly(trial, url):
    t = trial(f"so101?{url}")
    raised, touching = np.array([0, -0.5, -0.5, 0, 0, 0]), []

    def ram(time):
        touching.append(bool(t.emulator.body.contacts()))
        return raised if time < 0.6 else DOWN

    assert t.follow(ram, 2.5, allow_table=True).reason == "finished"
    heights = kinematics_of(t.robot).tip_pose(t.angles[t.started : t.ended])[0][:, 2]
    speeds = -np.diff(heights) / 0.02
    assert speeds.max() > 0.7 and speeds[touching.index(True) - 2 :].max() < 0.2


@pytest.mark.parametrize("broken", ["safety.stopper.Parking", "safety.session_end.read_end_state"])
def test_a_fault_before_or_after_the_parking_fails_the_run_too(policy, monkeypatch, broken):
    monkeypatch.setattr(f"robot_bridge.runtime.{broken}", lambda *_: 1 / 0)
    result = api.run(policy(1), "sim://pendulum", duration=0.1)
    assert (result.stop_reason, result.robot_state, result.exit_status) == ("internal_error", "unknown", 3)


def test_an_adapter_that_goes_as_the_torque_is_turned_off_leaves_the_state_unknown(trial, policy, monkeypatch):
    t, send = trial("pendulum"), torque_off._send_repeatedly
    monkeypatch.setattr(torque_off, "_send_repeatedly", lambda *sent: (send(*sent), t.emulator.inject("unplug=1")))
    result = api.run(policy(1), t.emulator, duration=0.1)
    assert (result.stop_reason, result.robot_state) == ("stale", "unknown") and not any(t.truth.powered)


def test_an_arm_with_no_way_back_to_rest_holds_and_fails_the_run(trial, monkeypatch):
    t = trial("pendulum")
    with pytest.raises(SafetyError, match="no clear way back"), t.open() as robot:
        robot.reset([0.6])
        monkeypatch.setattr("robot_bridge.runtime.easing.Easing.route", lambda *_: None)
    assert robot.session.outcome == "holding"


def test_a_run_that_stops_before_its_policy_says_why_it_is_not_compared(policy, bench_profile):
    result = api.run(policy(1), "sim://pendulum?silent=1@0.6", compare=bench_profile)
    assert (result.stop_reason, result.ticks) == ("stale", 0) and "first tick" in result.comparison_error


def test_a_slow_servo_that_is_blocked_far_from_its_target_soon_stops_pushing(trial):
    t = trial("so101")
    settings = [joint.model_copy(update={"acceleration": 50}) for joint in t.robot.settings]
    with pytest.raises(SafetyError, match="blocked"), t.open(settings=settings) as robot:
        robot.reset([-1.0, 0, 0, 0, 0, 0])
        t.emulator.inject("shoulder_pan.obstacle=-0.6")
        for _ in range(100):
            robot.step([1.8, 0, 0, 0, 0, 0])
    assert (np.abs(t.duty[:, 0]) > 0.9).sum() * 0.02 < 1.0
