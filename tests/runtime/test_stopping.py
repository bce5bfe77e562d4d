import os
import signal
import sys
import threading
import time

import numpy as np
import pytest
from onnx import TensorProto, helper
from pytest import approx

from robot_bridge import api
from robot_bridge.bus import registers as reg
from robot_bridge.logs.reader import read_recording
from robot_bridge.logs.recording import Phase
from robot_bridge.policy.loading import load_policy
from robot_bridge.policy.writing import embed_contract, make_model
from robot_bridge.runtime.stops import Interrupted, Stop

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def test_an_arm_returns_to_where_it_was_found_limp(trial):
    t = trial("so101?shoulder_pan.angle=0.8&wrist_roll.angle=-1")
    assert t.follow().outcome == "limp"
    t.assert_parked()


def test_an_arm_found_powered_goes_to_its_own_rest_pose(trial):
    t = trial("so101?torque=1&shoulder_pan.angle=0.8&shoulder_lift.angle=-0.5&elbow_flex.angle=0")
    t.found = t.robot.rest
    t.follow()
    t.assert_parked()


def test_a_duck_ends_holding_home_and_says_how_to_release(trial):
    t = trial("open-duck")
    assert t.follow().outcome == "holding"
    t.assert_holding()
    assert t.truth.angles == approx(t.robot.home, abs=0.06)
    assert "robot-bridge release" in t.said[-1]


@pytest.mark.parametrize("target", [[0, 0, np.nan, 0, 0, 0], [np.inf] * 6, [0, 0]])
def test_a_bad_target_parks_the_arm_even_if_the_program_carries_on(trial, target):
    t = trial("so101")
    with t.open() as robot:
        robot.reset()
        for attempt in (target, robot.home):
            with pytest.raises(Stop, match="target"):
                robot.step(attempt)
            t.assert_parked()


@pytest.mark.parametrize(("supply", "joint"), [(12, 0), (12, 1), (5, 0), (5, 2)])
def test_a_joint_blocked_by_14_degrees_is_relieved_and_held(trial, supply, joint):
    t = trial(f"so101?supply={supply}")
    push = np.radians(14) * np.eye(6)[joint]
    session = t.follow(lambda time: push * (time > 0.6), 3.0, fault=f"{joint + 1}.blocked=1")
    assert session.reason == "blocked" and t.robot.joint_names[joint] in session.message
    assert (np.abs(t.duty[t.started :, joint]) > 0.5).sum() * 0.02 < (0.6 if supply == 12 else 0.8)
    t.assert_holding()
    assert abs(t.duty[-1, joint]) < 0.2


def test_a_ducks_blocked_joint_is_relieved_and_held(trial):
    t = trial("open-duck")
    session = t.follow(lambda time: t.robot.home + (time > 0.6) * np.eye(14)[7], 3.0, fault="head_yaw.blocked=1")
    assert session.reason == "blocked"
    t.assert_holding()
    assert abs(t.duty[-1, 7]) < 0.3


def test_an_arm_that_is_blocked_on_its_way_to_rest_holds(trial):
    t = trial("so101")
    session = t.follow(seconds=0.4, fault="elbow_flex.blocked=1")
    assert (session.reason, session.outcome) == ("blocked", "holding")
    t.assert_holding()


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("elbow_flex.temperature=67", "overheat"), ("voltage=8", "flat_battery"), ("voltage=16", "overvoltage")],
)
def test_heat_or_a_failing_supply_parks_the_arm(trial, fault, reason):
    t = trial("so101")
    assert t.follow(seconds=3, fault=fault).reason == reason
    t.assert_parked()


@pytest.mark.parametrize(("fault", "reason"), [("left_knee.temperature=67", "overheat"), ("voltage=6", "flat_battery")])
def test_heat_or_a_flat_battery_crouches_the_duck_then_lets_go(trial, fault, reason):
    t = trial("open-duck")
    assert t.follow(seconds=3, fault=fault).reason == reason
    assert not any(t.truth.powered) and not t.truth.fell
    assert t.angles[t.powered.all(axis=1)][-1, 3] > t.robot.home[3] + 0.15
    t.assert_clean()


@pytest.mark.parametrize(
    ("fault", "rate"), [("wrist_flex.silent=1", 50), ("cut=2", 30), ("wrist_flex.silent=1", 5), ("unplug=1", 50)]
)
def test_stale_readings_hold_the_arm_within_200_ms(trial, fault, rate):
    t = trial("so101")
    session = t.follow(fault=fault, rate=rate)
    assert session.reason == "stale"
    times, counts = t.goals(1)
    assert times[1:][np.diff(counts) != 0].max() < t.fault_time + 0.2
    t.emulator.wait(0.5)
    t.assert_holding()


def test_a_busy_host_that_delays_replies_once_is_forgiven_but_not_twice(trial):
    assert trial("so101").follow(fault="late_by=0.012&late=1@0.5-0.7").reason == "finished"
    assert trial("so101").follow(fault="late_by=0.012&late=1@0.5-1.2").reason == "stale"


def test_a_silent_servo_costs_under_5_ms_and_its_readings_are_marked_lost(trial):
    t = trial("so101")
    session = t.follow(fault="wrist_flex.silent=1", record="run.mcap")
    signals = read_recording(session.recorder.path).signals
    silent = signals["t"] > t.fault_time
    assert np.isnan(signals["position"][silent, 3]).all() and np.isfinite(signals["position"][silent, 4]).all()
    latency = signals["goal_t"] - signals["t"]
    assert latency[silent & (signals["phase"] == Phase.POLICY)].max() - np.median(latency[~silent]) < 0.005


@pytest.mark.parametrize(("fault", "reason"), [("imu=frozen", "imu"), ("imu=silent", "imu"), ("33.silent=1", "stale")])
def test_a_duck_that_cannot_sense_holds_home(trial, fault, reason):
    t = trial("open-duck")
    assert t.follow(fault=fault).reason == reason
    t.assert_holding()
    assert t.truth.angles == approx(t.robot.home, abs=0.06)


def test_a_fallen_duck_goes_limp(trial):
    t = trial("open-duck")
    assert t.follow(fault="shove=3").reason == "fallen"
    assert t.truth.fell and not any(t.truth.powered)
    t.assert_clean()


@pytest.mark.parametrize("fault", ["2.brownout=1@0.5", "2.brownout=1@0.507", "2.brownout=1@0.514", "4.power_cycle=1"])
def test_after_a_brown_out_a_servo_neither_jumps_nor_keeps_the_wrong_gains(trial, fault):
    t = trial("so101?settings=factory")
    assert t.follow(fault=fault).reason == "brownout"
    assert t.registers(reg.P_GAIN) == [16] * 6 and t.registers(reg.ACCELERATION) == [254] * 6
    t.assert_holding()


def test_a_restart_that_no_reading_shows_is_still_found(trial):
    t = trial("so101")
    assert t.follow(seconds=3, fault="shoulder_pan.r21=32").reason == "brownout"
    assert t.registers(reg.P_GAIN) == [16] * 6


def signal_during_next_write(t, number):
    """As if it came in the middle of a packet."""
    t.emulator.watchers.append(lambda e: (e.watchers.pop(), signal.raise_signal(number)))


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_parks_the_arm_and_finishes_the_recording(trial, policy, name):
    t, handler = trial("so101"), signal.getsignal(signal.Signals[name])
    with pytest.raises(Interrupted, match=name) as raised:
        api.run(policy(), t.emulator, steer=lambda time, _: signal_during_next_write(t, signal.Signals[name]))
    t.assert_parked()
    assert read_recording(raised.value.result.recording).stop_reason == "interrupted"
    assert signal.getsignal(signal.Signals[name]) == handler


@pytest.mark.parametrize(("presses", "outcome"), [(2, "limp"), (3, "holding")])
def test_a_second_ctrl_c_lets_the_arm_park_and_a_third_holds_it(trial, presses, outcome):
    t = trial("so101")
    with pytest.raises(KeyboardInterrupt), t.open() as robot:
        robot.reset()
        due = [t.emulator.time + 0.4 * press for press in range(presses)]
        t.emulator.watchers.append(
            lambda e: due and e.time > due[0] and (due.pop(0), signal.raise_signal(signal.SIGINT))
        )
        while True:
            robot.step(robot.home)
    assert robot.session.outcome == outcome
    t.emulator.wait(0.5)
    t.assert_parked() if outcome == "limp" else t.assert_holding()


@posix
def test_ctrl_c_parks_the_arm_while_the_program_is_busy_elsewhere(trial):
    t = trial("so101")
    with pytest.raises(KeyboardInterrupt), t.open(patience=600) as robot:
        robot.reset()
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(600)
    t.assert_parked()


def test_a_callback_that_throws_parks_the_arm(trial, policy):
    t = trial("so101")
    result = api.run(policy(), t.emulator, steer=lambda time, state: {"vx": 0.1 / (time < 0.2)})
    assert result.stop_reason == "policy_fault" and "ZeroDivisionError" in result.message
    t.assert_parked()


@posix
def test_a_callback_that_hangs_parks_the_arm_and_the_run_returns(trial, policy):
    t = trial("so101")
    result = api.run(policy(), t.emulator, steer=lambda *_: time.sleep(600), patience=0.2)
    assert result.stop_reason == "hung"
    t.assert_parked()


def test_a_network_that_hangs_parks_the_arm_and_the_run_returns(trial, policy, tmp_path):
    def tensor(name, kind=TensorProto.FLOAT, shape=None):
        return helper.make_tensor_value_info(name, kind, shape)

    def constant(name, kind, values):
        return helper.make_tensor(name, kind, [len(values)], values)

    body = helper.make_graph(
        [helper.make_node("Identity", ["go"], ["go_on"]), helper.make_node("Identity", ["kept"], ["still_kept"])],
        "body",
        [tensor("turn", TensorProto.INT64, []), tensor("go", TensorProto.BOOL, []), tensor("kept")],
        [tensor("go_on", TensorProto.BOOL, []), tensor("still_kept")],
    )
    nodes = [  # Loops for ever once vx is not zero.
        helper.make_node("Gather", ["obs", "first"], ["vx"], axis=1),
        helper.make_node("Cast", ["vx"], ["moving"], to=TensorProto.BOOL),
        helper.make_node("Squeeze", ["moving"], ["start"]),
        helper.make_node("Gather", ["obs", "joints"], ["angles"], axis=1),
        helper.make_node("Loop", ["", "start", "angles"], ["actions"], body=body),
    ]
    indices = [constant("first", TensorProto.INT64, [0]), constant("joints", TensorProto.INT64, range(3, 9))]
    graph = helper.make_graph(nodes, "hangs", [tensor("obs", shape=[1, 9])], [tensor("actions", shape=[1, 6])], indices)
    hanging = embed_contract(make_model(graph), load_policy(policy()).contract, tmp_path / "hangs.onnx")
    t = trial("so101")
    assert api.run(hanging, t.emulator, command={"vx": 1}, patience=0.2).stop_reason == "hung"
    t.assert_parked()


def test_a_loop_that_stops_stepping_is_parked_even_off_the_main_thread(trial):
    t, raised = trial("so101"), []

    def program():
        with t.open(patience=0.2) as robot:
            robot.reset()
            while robot.session.outcome == "untouched":
                time.sleep(0.05)
            with pytest.raises(Stop) as stop:
                robot.step(robot.home)
            raised.append(stop.value.reason)

    thread = threading.Thread(target=program)
    thread.start()
    thread.join()
    assert raised == ["hung"]
    t.assert_parked()


def full_disk(_):
    raise OSError(28, "No space left on device")


def test_a_full_disk_parks_the_arm(trial, monkeypatch):
    t = trial("so101")
    with pytest.raises(Stop, match="No space left"), t.open(record=True, patience=600) as robot:
        robot.reset()
        monkeypatch.setattr(os, "fsync", full_disk)
        while not robot.session.recorder.error:
            time.sleep(0.05)
        robot.step(robot.home)
    t.assert_parked()


def test_a_disk_that_fills_at_the_very_end_still_fails_the_run(policy, monkeypatch):
    path = policy(1)
    monkeypatch.setattr(os, "fsync", full_disk)
    assert api.run(path, "sim://pendulum", duration=0.1).stop_reason == "recording"


def test_a_closed_or_stalled_terminal_does_not_hold_up_the_stop(trial):
    def closed(message):
        raise OSError(5, "Input/output error")

    released = threading.Event()
    for notify in (closed, lambda message: released.wait()):
        t = trial("so101")
        assert t.follow(fault="1.blocked=1", seconds=3, notify=notify).reason == "blocked"
        t.assert_holding()
    released.set()
