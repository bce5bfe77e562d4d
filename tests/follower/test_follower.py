import signal
import time

import mujoco
import numpy as np
import pytest
from pytest import approx

from robot_bridge.calibration.model import Calibration
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.errors import InputError, SafetyError
from robot_bridge.follower.config import ArmConfig
from robot_bridge.follower.follower import Follower
from robot_bridge.logs.load import load_logs
from robot_bridge.logs.reader import read_recording
from robot_bridge.logs.recording import Phase
from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.robot.description import load_robot

ARM = load_robot("so101")
RAISED = np.array([0, -0.3, 0, 0.5, 0, 0.8])


class Loop:
    """LeRobot's loop, on a clock of its own."""

    def __init__(self, *urls, **options):
        self.now, self.emulators = 0.0, [Emulator.from_url(f"sim://so101?{url}") for url in urls]
        self.emulator, sides = self.emulators[0], ("left", "right") if len(urls) > 1 else ("",)
        arms = {side: ArmConfig(port, **options) for side, port in zip(sides, self.emulators, strict=True)}
        self.follower = Follower(arms, lambda: self.now)

    def __enter__(self):
        self.follower.connect()
        return self

    def __exit__(self, *error):
        self.follower.disconnect()

    def tick(self, pose, fps=30):
        self.follower.observe()
        values = np.tile(Calibration.typical(ARM).to_lerobot(pose, "degrees"), len(self.emulators))
        sent = self.follower.act(dict(zip(self.follower.keys, values, strict=True)))
        self.now += 1 / fps
        return np.array(list(sent.values()))

    def go(self, pose, seconds, fps=30):
        return np.array([self.tick(pose, fps) for _ in range(round(seconds * fps))])

    @property
    def powered(self):
        return [any(emulator.truth().powered) for emulator in self.emulators]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tip_height(angles):
    return kinematics_of(ARM).tip_pose(angles)[0][..., 2]


def contact_force(emulator, on_table):
    """In N: on the table, or else of the arm on itself."""
    model, data, force = emulator.body.sim.model, emulator.body.sim.batch.get_data(0), np.zeros(6)
    total = 0.0
    for index in np.flatnonzero((model.geom_bodyid[data.contact.geom] == 0).any(axis=1) == on_table):
        mujoco.mj_contactForce(model, data, index, force)
        total += force[0]
    return total


@pytest.mark.parametrize("units", ["degrees", "percent"])
def test_values_are_lerobots_and_connecting_moves_nothing(units):
    loop = Loop("seed=1", units=units)
    before = loop.emulator.body.angles
    with loop:
        seen = loop.follower.observe()
        session = loop.follower._arms[0].robot.session
        counts, low, high = (
            session.calibration.to_counts(session.state.position),
            *np.array([sweep.limits for sweep in session.calibration.sweeps]).T,
        )
        assert loop.powered == [True] and loop.emulator.body.angles == approx(before, abs=0.01)
    share = (counts - low) / (high - low)
    arm = (counts - (low + high) / 2) * 360 / 4095 if units == "degrees" else 200 * share - 100
    assert list(seen) == [f"{name}.pos" for name in ARM.joint_names]
    assert list(seen.values()) == approx([*arm[:5], 100 * share[5]])
    assert loop.powered == [False]


@pytest.mark.parametrize("fps", [12, 30, 60])
def test_holding_between_actions_costs_no_speed_and_adds_no_rows(fps):
    with Loop("") as loop:
        loop.go(RAISED, 1.5, fps)
        rolls = loop.go(RAISED + 2.5 * np.eye(6)[4], 0.35, fps)[:, 4]
    assert np.radians(np.diff(rolls)).mean() * fps == approx(5.24, rel=0.02)
    if fps >= 30:
        assert (read_recording("out/lerobot-1.mcap").signals["phase"] == Phase.POLICY).sum() <= 1.5 * fps + len(
            rolls
        ) + 1


def test_a_pause_holds_the_arm_under_watch_and_is_on_the_recording(caplog):
    with Loop("") as loop:
        loop.go(RAISED, 1.5)
        held = loop.emulator.body.angles
        loop.emulator.wait(6)
        assert loop.follower.is_connected and loop.emulator.body.angles == approx(held, abs=0.005)
        loop.tick(RAISED)
        loop.emulator.inject("elbow_flex.temperature=80")
        loop.emulator.wait(2)
        assert not loop.follower.is_connected and loop.powered == [False]
        with pytest.raises(SafetyError, match="elbow_flex"):
            loop.follower.observe()
    assert "The arm has stopped: elbow_flex" in caplog.text
    (log,) = load_logs("out/lerobot-1.mcap")
    assert log.stop_reason == "overheat" and log.t[-1] - log.t[0] > 7.5 and np.diff(log.t).max() < 0.1


@pytest.mark.parametrize(("url", "wanted"), [("seed=7", [0, 0.4, 0.9, 0.8, 0, 0]), ("supply=5", [1, 1.4, 0, 0, 1, 0])])
def test_ramming_the_table_is_a_slow_and_light_touch(url, wanted):
    with Loop(url) as loop:
        loop.go(RAISED, 1.0)
        heights, forces = [], []
        for _ in range(75):
            loop.tick(np.array(wanted, float))
            heights.append(tip_height(loop.emulator.body.angles))
            forces.append(contact_force(loop.emulator, on_table=True))
    first = np.flatnonzero(forces)[0]
    assert tip_height(np.array(wanted, float)) < -0.05
    assert np.diff(heights)[first - 3 : first].min() * 30 > -0.15
    assert 1 < forces[-1] <= max(forces) < 9


def test_an_arm_that_folds_too_far_only_leans_on_itself():
    with Loop("") as loop:
        loop.go(RAISED, 0.7)
        loop.go(np.radians([0, -100, 96, 82, 0, 0]), 2.0)
        assert loop.emulator.body.angles[2] > 1.3 and contact_force(loop.emulator, on_table=False) < 12


def test_a_dry_run_writes_nothing():
    with Loop("", dry_run=True) as loop:
        assert loop.go(RAISED, 1.0)[-1, 3] == approx(np.degrees(RAISED[3]), abs=0.1)
    assert loop.emulator.truth().goals_written == 0


def test_a_thing_is_picked_off_the_table_and_the_arm_folds_again():
    down, closed = np.array([0, 0.3, 0.2, 1.07, 0, 0.8]), np.array([1, 1, 1, 1, 1, -0.2])
    with Loop("") as loop:
        folded = loop.emulator.body.angles
        loop.go(RAISED, 1.0)
        loop.emulator.inject("gripper.obstacle=0.3")
        loop.go(down, 1.5)
        assert tip_height(loop.emulator.body.angles) < 0.012
        loop.go(down * closed, 1.0)
        loop.go(RAISED * closed, 1.0)
        assert tip_height(loop.emulator.body.angles) > 0.1
        assert loop.emulator.body.angles[5] == approx(0.3, abs=0.03)
        loop.go(folded, 2.0)
        assert loop.emulator.body.angles[:5] == approx(folded[:5], abs=0.06)


def test_two_arms_have_their_own_keys_and_recordings_and_stop_together():
    with Loop("", "seed=2") as loop:
        assert loop.follower.keys[5:7] == ("left_gripper.pos", "right_shoulder_pan.pos")
        loop.go(RAISED, 1.0)
        sent = loop.follower.act({"right_wrist_roll.pos": 5, "x.vel": 1})
        assert (sent["left_wrist_roll.pos"], sent["right_wrist_roll.pos"]) == approx((0, 5))
        loop.emulators[1].inject("gripper.temperature=80")
        with pytest.raises(SafetyError) as stop:
            loop.go(RAISED, 2.0)
        assert stop.value.__notes__ == ["The right arm is the cause."]
        assert loop.powered == [False, False] and not loop.follower.is_connected
    assert read_recording("out/lerobot-left-1.mcap").stop_reason == "overheat"
    assert read_recording("out/lerobot-right-1.mcap").header.port == "sim://so101?seed=2"


def test_neither_arm_gets_torque_if_one_is_refused():
    loop = Loop("", "leader=1")
    with pytest.raises(SafetyError, match="leader"):
        loop.follower.connect()
    assert [emulator.truth().goals_written for emulator in loop.emulators] == [0, 0]
    with pytest.raises(InputError, match="not connected"):
        loop.follower.observe()


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [({"gripper.pos": np.inf}, SafetyError, "infinite"), ({"left_gripper.pos": 5}, InputError, "left_gripper.pos")],
)
def test_a_bad_action_parks_the_arm(action, error, words):
    with Loop("", record=False) as loop, pytest.raises(error, match=words):
        loop.follower.act(action)
    assert loop.powered == [False]


def test_a_target_keeps_within_max_relative_target_of_its_reading():
    with Loop("", max_relative_target=2.0) as loop:
        loop.now += 0.1
        roll = loop.follower.observe()["wrist_roll.pos"]
        assert loop.follower.act({"wrist_roll.pos": 90})["wrist_roll.pos"] == approx(roll + 2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"robot": "open-duck"}, "not an arm"),
        ({"gains": {"p": 300}}, "254"),
        ({"max_relative_target": -1.0}, "above 0"),
        ({"max_relative_target": {"gripper": 5.0}}, "one for each"),
    ],
)
def test_bad_options_are_refused_before_a_port_is_opened(options, words):
    with pytest.raises(InputError, match=words):
        Follower({"": ArmConfig("sim://so101", **options)})


@pytest.mark.parametrize("max_relative_target", [None, 20.0])
def test_a_leader_that_is_far_away_at_the_start_or_after_a_pause_is_joined_gently(max_relative_target):
    def top_speed(sent):
        return np.radians(np.abs(np.diff(sent[:, [0, 4]], axis=0))).max() * 30

    aside = RAISED + np.array([1.0, 0, 0, 0, -1.5, 0])
    with Loop("", max_relative_target=max_relative_target, record=False) as loop:
        first = loop.go(aside, 1.5)
        loop.now += 3
        second = np.vstack([first[-1], loop.go(RAISED, 1.2)])
    assert top_speed(first) == approx(1.8, rel=0.05) == top_speed(second)
    assert np.radians(first[-1, :5]) == approx(aside[:5], abs=0.01)
    assert np.radians(second[-1, :5]) == approx(RAISED[:5], abs=0.01)


def test_an_arm_that_is_connected_for_calibrating_gets_no_torque_until_an_action():
    loop = Loop("", record=False)
    loop.follower.connect(turn_on=False)
    assert loop.follower.observe() and loop.powered == [False] and loop.emulator.truth().goals_written == 0
    loop.tick(RAISED)
    assert loop.powered == [True]
    loop.follower.disconnect()


@pytest.mark.parametrize("has_own_handler", [False, True])
def test_ctrl_c_while_an_episode_is_saved_reaches_the_program_once_when_both_arms_are_safe(has_own_handler):
    def hear(*_):
        heard.append(loop.powered)

    heard, handler = [], hear if has_own_handler else signal.default_int_handler
    usual = signal.signal(signal.SIGINT, handler)
    try:
        with Loop("", "seed=2", record=False) as loop:
            loop.follower.act({"left_wrist_roll.pos": 1})
            signal.raise_signal(signal.SIGINT)
            deadline = time.monotonic() + 20
            while time.monotonic() < deadline:
                try:
                    time.sleep(0.02)
                except KeyboardInterrupt:
                    assert not has_own_handler
                    hear()
                deadline = min(deadline, time.monotonic() + (0.3 if heard else 20))
    finally:
        signal.signal(signal.SIGINT, usual)
    assert heard == [[False, False]]
