"""What a policy that picks things up observes, and how hard it grips, in `run` and in simulation alike."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

from robot_bridge import api
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.errors import InputError
from robot_bridge.evaluate.rollout import Episode, rollout
from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.policy import Policy
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.state import State
from robot_bridge.runtime.listener import Listener
from tests.serving import served

ARM = load_robot("so101")
JAW = {"mode": "absolute", "joints": ["gripper"]}


def squeezer(loads, **parts):
    def close(observation):
        loads.append(observation[0])
        return np.array([[-0.1]])

    terms = [{"kind": "gripper_load"}, {"kind": "joint_load", "joints": ["gripper"]}]
    return Policy(Contract(rate=30, observations=terms, action=JAW, start_pose={"gripper": 0.6}, **parts), close)


@pytest.mark.parametrize(("stated", "option", "duty"), [(None, None, 2 / 12), (0.21, None, 0.21), (0.21, 0.08, 0.08)])
def test_run_holds_with_the_grip_that_is_set_and_the_policy_feels_it(stated, option, duty):
    emulator, loads = Emulator.from_url("sim://so101"), []

    def place_object(t, state):
        if not loads:
            emulator.inject("gripper.obstacle=0.35")

    api.run(squeezer(loads, grip=stated), emulator, duration=1.2, grip=option, steer=place_object, record=False)
    assert_allclose(loads[-1], [duty, -duty], atol=0.012)


@pytest.mark.parametrize(("stated", "duty"), [(None, 2 / 12), (0.08, 0.08)])
def test_simulation_holds_with_the_same_grip(stated, duty):
    loads, stops = [], np.array([[-np.inf] * 5 + [0.35]])
    params = Emulator.from_url("sim://so101").body.sim.params
    rollout(squeezer(loads, grip=stated), params, Episode(duration=1.2, low_stops=stops))
    assert_allclose(np.mean(loads[-5:], axis=0), [duty, -duty], atol=0.012)


def test_a_grip_that_the_servo_cannot_keep_is_refused():
    with pytest.raises(InputError, match=r"0\.22"):
        api.run(squeezer([]), "sim://so101", grip=0.5)


def test_an_object_is_observed_from_the_tip():
    terms = [{"kind": "tip_position"}, {"kind": "object_from_tip"}, {"kind": "object_from_tip", "axes": "tip"}]
    running = Controller(Contract(rate=30, observations=terms, action=JAW), ARM)
    state = State(0.0, np.array([0.7, -0.3, 0.4, 0.9, 0.5, 0]), np.zeros(6))
    with pytest.raises(InputError, match="object=X,Y,Z"):
        running.observe(state)
    tip, turn = kinematics_of(ARM).tip_pose(state.position)
    state.extra["object_position"] = tip + 0.05 * turn[:, 0]
    running.expect_sensors(state.extra)
    assert_allclose(running.observe(state), [*tip, *(0.05 * turn[:, 0]), 0.05, 0, 0], atol=1e-6)


def test_a_chunk_that_never_comes_stops_a_run_in_real_time(tmp_path):
    over = threading.Event()
    contract = Contract(rate=30, observations=[{"kind": "tick"}], action=JAW | {"chunk": 30})
    policy = Policy(contract, lambda tick: over.wait(20))

    class Ending(Listener):
        def on_stop(self, reason):
            over.set()

    with served("sim://so101", tmp_path / "port"):
        result = api.run(policy, tmp_path / "port", dry_run=True, patience=0.3, listener=Ending(), record=False)
    assert result.stop_reason == "hung" and "chunk" in result.message and result.ticks > 1
