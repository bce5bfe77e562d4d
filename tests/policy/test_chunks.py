import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

from robot_bridge.policy.contract import Contract
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.policy import Policy
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.state import State

ARM = load_robot("so101")
STATE = State(0.0, ARM.home, np.zeros(6))
STEP = 0.005


def controller(network, **action):
    action = {"mode": "absolute", "joints": [0], "chunk": 40} | action
    return Controller(Policy(Contract(rate=30, observations=[{"kind": "tick"}], action=action), network), ARM)


def ramp(tick):
    return STEP * (tick[0, 0] + np.arange(40))


def played(running, ticks):
    return np.array([running.step(STATE)[0] for _ in range(ticks)])


@pytest.mark.parametrize("action", [{}, {"execute": 20}, {"execute": 1}])
def test_chunks_that_agree_are_played_as_they_are(action):
    assert_allclose(played(controller(ramp, **action), 130), STEP * np.arange(130), atol=1e-6)


@pytest.mark.parametrize("action", [{}, {"latency": 0.4}, {"latency": 0.4, "execute": 5}, {"latency": 1.5}])
def test_chunks_that_disagree_join_without_a_jump(action):
    def network(tick):
        asked.append(tick)
        return np.full(40, 0.3 * (-1) ** len(asked))

    asked = []
    targets = played(controller(network, **action), 200)
    assert np.abs(np.diff(targets, prepend=0)).max() <= 0.6 / 15 and np.ptp(targets) > 0.4
    assert np.abs(np.diff(played(controller(network, blend=0, **action), 200))).max() == pytest.approx(0.6)


@pytest.mark.parametrize("execute", [40, 15, 1])
def test_a_late_chunk_skips_what_the_last_one_has_played_meanwhile(execute):
    running = controller(ramp, latency=0.4, blend=0, execute=execute)
    targets = played(running, 130)
    assert not targets[:12].any()  # It holds until the first has come.
    assert_allclose(targets[55:], STEP * np.arange(55, 130), atol=1e-6)
    assert not running.chunks.held_ticks


def test_a_binary_gripper_waits_for_the_first_chunk_and_is_not_blended():
    running = controller(lambda tick: np.ones(40), joints=["gripper"], binary={"gripper": [0.2, 1]}, latency=0.1)
    assert [running.step(STATE)[5] for _ in range(4)] == [ARM.home[5]] * 3 + [1]


class Gated:
    """A network that finishes only when it is let."""

    def __init__(self):
        self.gate, self.asked = threading.Semaphore(0), []

    def __call__(self, tick):
        self.asked.append(int(tick[0, 0]))
        assert self.gate.acquire(timeout=10)
        return ramp(tick) + 0.1 * len(self.asked)

    def finish(self, running):
        self.gate.release()
        running.chunks.worker.submit(int).result()


def test_the_next_chunk_is_computed_while_the_last_one_plays():
    running = controller(network := Gated(), blend=0)
    running.network_seconds = 10.0
    with running.computing_ahead():
        assert not played(running, 3).any()
        network.finish(running)
        assert_allclose(played(running, 30), 0.1 + STEP * np.arange(30), atol=1e-6)
        network.finish(running)
        assert network.asked == [0, 23]
        assert running.step(STATE)[0] == pytest.approx(0.2 + STEP * 33)


def test_a_chunk_from_before_a_reset_is_dropped():
    running = controller(network := Gated(), blend=0)
    running.network_seconds = 10.0
    with running.computing_ahead():
        played(running, 2)
        running.reset()
        network.finish(running)
        assert not played(running, 2).any()
        network.finish(running)
        assert running.step(STATE)[0] == pytest.approx(0.2)


def test_a_failure_on_the_networks_thread_reaches_the_loop():
    running = controller(lambda tick: 1 / 0)
    with running.computing_ahead(may_hold=False), pytest.raises(ZeroDivisionError):
        running.step(STATE)
