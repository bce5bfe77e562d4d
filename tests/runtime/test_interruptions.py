import os
import signal
import sys
import threading
import time

import pytest
from onnx import TensorProto, helper

from robot_bridge import api
from robot_bridge.errors import Interrupted
from robot_bridge.logs.reader import read_recording
from robot_bridge.policy.loading import load_policy
from robot_bridge.policy.writing import embed_contract, make_model
from robot_bridge.runtime import messages
from robot_bridge.runtime.safety.stops import Stop

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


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


def test_a_closed_or_stalled_terminal_does_not_hold_up_the_stop(trial, monkeypatch):
    def closed(*message):
        raise OSError(5, "Input/output error")

    released = threading.Event()
    monkeypatch.setattr(messages, "FLUSH_TIMEOUT", 0.05)
    for log in (closed, lambda *message: released.wait()):
        monkeypatch.setattr(messages.logger, "log", log)
        t = trial("so101")
        assert t.follow(fault="1.blocked=1", seconds=3).reason == "blocked"
        t.assert_holding()
    released.set()
