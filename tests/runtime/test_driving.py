"""A session that another program drives."""

import signal
import sys
import time

import numpy as np
import pytest
from pytest import approx

import robot_bridge
from robot_bridge import Listener, SafetyConfig, SafetyError
from robot_bridge.files import shipped
from robot_bridge.logs.reader import read_recording
from robot_bridge.policy.writing import write_policy
from robot_bridge.robot.settings import RADIANS_PER_COUNT
from robot_bridge.runtime.safety.watchdog import Watchdog

GAIT = shipped("sim", "open-duck-gait.onnx")


def test_reading_and_sending_never_sleep_and_the_speed_limit_goes_by_the_clock(trial):
    t = trial("pendulum")
    with t.open(safety=SafetyConfig(max_speed=1.0)) as robot:
        assert robot.read().position == approx([0], abs=0.01) and not t.truth.goals_written
        robot.arm()
        began = t.emulator.time
        for _ in range(20):
            robot.read()
            sent = robot.send([2.0])
        elapsed = t.emulator.time - began
        assert elapsed < 20 * 0.02 / 3
        assert 0.5 * elapsed < sent[0] < elapsed + 0.03


def test_a_program_that_only_sends_is_still_watched(trial):
    t = trial("pendulum")
    with t.open() as robot, pytest.raises(SafetyError, match="°C"):
        robot.arm()
        t.emulator.inject("temperature=68")
        for _ in range(50):
            robot.send([0.0])
            t.emulator.wait(0.02)


def test_an_arm_that_is_armed_in_place_stays_there(trial):
    t = trial("so101")
    with t.open() as robot:
        start = robot.arm().position
        for _ in range(25):
            state = robot.step(start)
        assert all(t.truth.powered) and state.position == approx(t.found, abs=0.06)
    t.assert_parked()


def test_a_deliberate_hold_outlasts_the_watchdog_and_is_still_watched(trial):
    t = trial("pendulum")
    with t.open(patience=0.1) as robot:
        robot.reset([0.3])
        robot.hold()
        time.sleep(0.25)
        t.emulator.wait(2.0)
        assert robot.step([0.3]).position == approx([0.3], abs=0.05)
        robot.hold()
        t.emulator.inject("temperature=68")
        t.emulator.wait(2.0)
        assert (robot.session.reason, robot.session.outcome) == ("overheat", "limp")


def test_a_program_that_only_reads_counts_as_hung(trial):
    with trial("pendulum").open() as robot, pytest.raises(SafetyError, match="no new target"):
        robot.arm()
        for _ in range(60):
            robot.wait()


def test_two_robots_share_a_process_and_a_signal_stops_both(trial):
    first, second, handler = trial("pendulum"), trial("pendulum"), signal.getsignal(signal.SIGINT)
    second.emulator.watchers.append(lambda emulator: time.sleep(0.003))  # Its easing outlasts the first's patience.
    with pytest.raises(KeyboardInterrupt), first.open(patience=0.1) as one, second.open(patience=5) as other:
        one.reset()
        other.reset([0.5])
        second.emulator.watchers.pop()
        one.step([0.0])
        signal.raise_signal(signal.SIGINT)
        one.step([0.0])
    assert [(robot.session.reason, robot.session.outcome) for robot in (one, other)] == [("interrupted", "limp")] * 2
    assert signal.getsignal(signal.SIGINT) == handler


def test_a_listener_hears_ticks_and_the_stop_and_cannot_break_it_off(trial):
    heard = []

    class Faulty(Listener):
        def on_tick(self, state, target):
            if "finished" in heard:
                raise ValueError("planted")
            heard.append(state.t)

        def on_stop(self, reason):
            heard.append(reason)

    t = trial("pendulum")
    session = t.follow(seconds=0.2, listener=Faulty())
    assert np.diff(heard[-10:-1]) == approx(0.02) and heard[-1] == "finished"
    assert session.outcome == "limp" and "planted" in session.messages.warnings[0]


@pytest.mark.parametrize("straightness", [0.3, 1.0])
def test_a_walker_with_straighter_legs_is_not_dropped_into_a_crouch_at_the_end(trial, tmp_path, straightness):
    t, path, clock = trial("open-duck?seed=3"), tmp_path / "tall.onnx", [{"kind": "phase", "period": 1.0}]
    tall = t.robot.stand_tall + straightness * (t.robot.stand_tallest - t.robot.stand_tall)
    contract = robot_bridge.Contract(rate=50, default_pose=tall.tolist(), observations=clock, action={"mode": "offset"})
    write_policy(path, contract, [(np.zeros((2, len(tall))), np.zeros(len(tall)))])
    result = robot_bridge.run(path, t.emulator, duration=1.0, record=False)
    assert not result.fell and t.truth.angles == approx(tall, abs=0.1)
    assert t.robot.stand_tallest[t.robot.find_joint("left_knee")] < np.radians(35)


@pytest.mark.parametrize(
    ("stall", "at", "reason"), [(0.3, 1.0, "finished"), (0.8, 1.17, "finished"), (1.5, 1.3, "hung")]
)
def test_a_walker_whose_policy_stalls_is_brought_to_a_stand(trial, stall, at, reason):
    t, stalls = trial("open-duck?seed=3"), [stall]

    def steer(elapsed, state):
        if elapsed >= at and stalls:
            t.emulator.wait(stalls.pop())
            assert t.truth.angles == approx(t.robot.stand_tall, abs=0.1)

    result = robot_bridge.run(GAIT, t.emulator, command={"vx": 0.15}, steer=steer, duration=3.0)
    assert (result.stop_reason, result.fell) == (reason, False)
    assert any("brought to a stand" in warning for warning in result.warnings) == (reason == "finished")
    assert read_recording(result.recording).stop_reason == reason


@pytest.mark.parametrize("seed", [0, 5, 16])
@pytest.mark.parametrize(("end", "reason"), [("", "imu"), ("-2.6", "finished")])
def test_a_walker_does_not_go_on_blind(trial, seed, end, reason):
    t = trial(f"open-duck?seed={seed}&imu=frozen@{2.5 + seed / 1000}{end}")
    result = robot_bridge.run(GAIT, t.emulator, command={"vx": 0.15}, duration=2.5, record=False)
    assert result.stop_reason == reason
    assert any("The IMU gave nothing new" in warning for warning in result.warnings) == (reason == "finished")
    t.assert_holding()


def test_a_hang_counts_while_the_walker_is_being_stood_up(trial):
    t = trial("open-duck")
    with pytest.raises(SafetyError, match="no new target"), t.open() as robot:
        robot.reset()
        for tick in range(40):
            robot.step(t.robot.home + np.eye(14)[7] * tick * 0.06)
        t.emulator.wait(1.3)
        robot.step(t.robot.home)


def test_the_time_of_a_long_visit_counts_as_absence():
    absences = []
    watchdog = Watchdog(lambda away: (absences.append(away), time.sleep(0.1 * (len(absences) == 1))))
    watchdog.start()
    while len(absences) < 2:
        time.sleep(0.01)
    watchdog.stop()
    assert absences[1] > 0.09


def test_the_watchdog_attends_only_while_the_driver_is_away():
    absences = []
    watchdog = Watchdog(absences.append)
    watchdog.start()
    with watchdog:
        time.sleep(0.08)
        assert not absences
    while len(absences) < 2:
        time.sleep(0.01)
    watchdog.stop()
    assert absences[0] == approx(0.02) and absences[1] > 0.03


@pytest.mark.parametrize("deliberate", [True, False])
def test_a_jaw_that_closes_on_something_keeps_a_light_grip_while_no_targets_come(trial, deliberate):
    t = trial("so101?gripper.obstacle=0.5&torque=1&gripper.angle=0.9")
    with t.open(patience=30) as robot:
        closed = robot.arm().position * [1, 1, 1, 1, 1, 0]
        for _ in range(10):
            robot.step(closed)
        if deliberate:
            robot.hold()
        t.emulator.wait(1.0)
        assert t.truth.angles[5] == approx(0.5, abs=0.05) and 0.1 < abs(t.duty[-1, 5]) < 0.23


@pytest.mark.parametrize(("fault", "reason"), [("blocked=1", "blocked"), ("brownout=1", "brownout")])
def test_a_robot_is_watched_while_a_slow_policy_thinks(trial, fault, reason):
    t = trial("pendulum")
    with t.open(patience=30) as robot:
        robot.arm()
        for _ in range(8):
            robot.step([1.0])
        t.emulator.inject(fault)
        t.emulator.wait(1.5)
        assert (robot.session.reason, robot.session.outcome) == (reason, "holding")


@pytest.mark.parametrize("method", ["on_stop", "on_tick"])
def test_a_listener_that_exits_the_program_still_lets_the_robot_park(trial, method):
    t, listener = trial("pendulum"), Listener()
    with t.open(listener=listener) as robot:
        robot.reset([0.4])
        setattr(listener, method, lambda *_: sys.exit())
    assert robot.session.outcome == "limp" and not any(t.truth.powered)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a signal that ends a sleep")
@pytest.mark.parametrize(("culprit", "ending"), [("listener", ("hung", "limp")), ("sensor", ("stale", "holding"))])
def test_code_that_hangs_inside_a_tick_is_broken_off(trial, culprit, ending):
    t, listener, hangs = trial("pendulum"), Listener(), set()
    listener.on_tick = lambda *_: time.sleep(600 * ("listener" in hangs))
    sensors = {"range": lambda: time.sleep(600 * ("sensor" in hangs)) or 0.2}
    opened = t.open(listener=listener, sensors=sensors, patience=0.3)
    with pytest.raises(SafetyError, match="did not return"), opened as robot:
        robot.arm()
        hangs.add(culprit)
        for _ in range(50):
            robot.step([0.0])
    assert (robot.session.reason, robot.session.outcome) == ending


def test_a_walker_that_is_brought_to_a_stand_keeps_to_the_speed_limit(trial):
    t = trial("open-duck")
    with t.open(max_speed=0.5) as robot:
        robot.arm()
        for _ in range(10):
            robot.step(robot.home + 0.2)
        robot.hold()
    assert np.abs(np.diff(t.goals(t.robot.ids[3])[1])).max() <= 0.5 * 0.02 / RADIANS_PER_COUNT + 1
