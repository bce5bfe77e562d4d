"""Every export holds an object as hard as `run` does."""

import mujoco
import numpy as np
import pytest

from robot_bridge import api
from robot_bridge.evaluate.rollout import Episode, rollout
from robot_bridge.export.randomiser import Randomiser
from robot_bridge.motion import grip as rule
from robot_bridge.physics.scene import scene_spec
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.policy import Policy
from robot_bridge.profile.profile import load_profile
from robot_bridge.servo import array_law
from tests.export.test_mujoco_file import exported, started

OPEN, OBJECT, CLOSED = 0.7, 0.35, -0.1


def closing(jaw):
    return np.array([0, 0, 0, 0, 0, jaw], float)


def torque_in_simulation(profile, grip):
    action = {"mode": "absolute", "joints": ["gripper"]}
    contract = Contract(
        rate=50, observations=[{"kind": "tick"}], action=action, start_pose={"gripper": OPEN}, grip=grip
    )
    episode = Episode(duration=1.0, low_stops=np.array([[-np.inf] * 5 + [OBJECT]]))
    trace = rollout(Policy(contract, lambda tick: np.array([[CLOSED]])), [profile.params()], episode)
    return abs(trace.torque[0, -50:, 5].mean())


@pytest.mark.parametrize("grip", [None, 0.1])
def test_the_file_for_mujoco_and_an_mjcf_hold_as_simulation_does(profiles, tmp_path, grip):
    profile = load_profile(profiles["so101"])
    expected = torque_in_simulation(profile, grip)

    model = scene_spec(profile.description()).compile()
    robot, data = started(exported(profile, grip=grip), model, closing(OPEN))
    model.jnt_range[5, 0] = OBJECT
    for _ in range(50):
        robot.step(data, closing(CLOSED), nstep=10)
    assert -data.qfrc_applied[5] == pytest.approx(expected, rel=0.1)

    first = api.export(profile, "mjcf", out=tmp_path / "first.xml", grip=0.2).out
    model = mujoco.MjModel.from_xml_path(
        api.export(profile, "mjcf", model=first, out=tmp_path / "again.xml", grip=grip).out
    )
    assert model.actuator_forcerange[5, 1] == pytest.approx(expected, rel=0.15)
    randomiser = Randomiser(model, profile)
    limits = [randomiser.apply(seed).joints["torque_limit"][5] for seed in range(20)]
    assert np.median(limits) == pytest.approx(expected, rel=0.25)


def test_the_trainers_rule_eases_a_stalled_jaw_and_lets_it_open_at_once():
    assert (array_law.GRIP_TIME, array_law.GRIP_STILL, array_law.GRIP_SLIP) == (rule.GRIP_TIME, rule.STILL, rule.SLIP)
    pushed, sent = (np.zeros(1), np.zeros(1)), []
    for goal in [CLOSED] * 20 + [OPEN]:
        *pushed, goal = array_law.limit_grip(np, *pushed, np.array([goal]), np.array([OBJECT]), 0.06, 0.02)
        sent.append(goal.item())
    assert sent == pytest.approx([CLOSED] * 13 + [OBJECT - 0.06] * 7 + [OPEN])
