from functools import cache

import mujoco
import numpy as np
import pytest

from robot_bridge import api
from robot_bridge.calibration.model import Calibration
from robot_bridge.identify.excitation.duty import DutyEstimate
from robot_bridge.identify.excitation.plan import make_plan
from robot_bridge.identify.excitation.stances import Workspace
from robot_bridge.logs.log import PendulumLoad
from robot_bridge.motion.config import SafetyConfig
from robot_bridge.motion.guard import Guard, poses_along
from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.profile.variants import usual_variant
from robot_bridge.robot.description import load_robot

ARM = load_robot("so101")


@cache
def planned(robot, voltage, seed=0, table_height=0.0, load=None, narrowed=1.0):
    guard = Guard(Calibration.typical(robot), SafetyConfig(table_height=table_height), voltage=voltage)
    duty = DutyEstimate(robot, robot.settings, usual_variant(robot.variant, voltage), voltage, load=load)
    plan = make_plan(Workspace(guard, duty, narrowed * robot.limits), robot.rest, seed)
    return plan, np.vstack([stretch.goals for stretch in plan.stretches])


@pytest.mark.parametrize("voltage", [5, 12])
def test_the_plan_touches_nothing_in_the_published_arm(data, voltage):
    model = mujoco.MjModel.from_xml_path(str(data / "models/so101/scene.xml"))
    state = mujoco.MjData(model)
    for pose in poses_along(planned(ARM, voltage)[1]):
        state.qpos[:] = pose
        mujoco.mj_kinematics(model, state)
        mujoco.mj_collision(model, state)
        assert state.ncon == 0


def test_the_plan_keeps_within_a_short_calibration_and_above_a_raised_table():
    _, goals = planned(ARM, 12, narrowed=0.4)
    assert (goals == goals.clip(*(0.4 * ARM.limits).T)).all()
    _, goals = planned(ARM, 12, table_height=0.07)
    assert kinematics_of(ARM).tip_pose(goals)[0][:, 2].min() > 0.1


def test_every_joint_gets_steps_of_several_sizes_both_ways_under_different_loads():
    _, goals = planned(ARM, 12)
    for changes in np.diff(goals, axis=0).T:
        for direction in (1, -1):
            assert np.histogram(direction * changes, [0.02, 0.05, 0.12, 0.3, 2])[0].all()
    lift_load = kinematics_of(ARM).gravity_torque(goals)[:, 1]
    assert lift_load.min() < -0.6 and lift_load.max() > 0.3


def test_held_out_stretches_are_long_varied_and_begin_at_rest():
    plan, _ = planned(ARM, 12)
    held_out = [stretch for stretch in plan.stretches if stretch.held_out]
    assert len({stretch.name.split(",")[0] for stretch in held_out}) == 4
    for stretch in held_out:
        assert len(stretch.goals) / plan.rate > 5
        assert not np.ptp(stretch.goals[: round(0.4 * plan.rate)], axis=0).any()


def test_another_seed_gives_other_motion():
    assert np.abs(planned(ARM, 12, seed=1)[1] - planned(ARM, 12)[1]).max() > 0.1


def test_a_heavy_pendulum_is_not_raised_as_far_as_a_light_one():
    bench = load_robot("pendulum")
    light, heavy = (planned(bench, 12, load=PendulumLoad(0.015 * torque, torque))[1] for torque in (0.5, 3.0))
    assert np.abs(light).max() > np.pi / 2
    assert np.abs(heavy).max() < 0.7


def test_a_stop_while_arming_gives_the_robots_state_though_nothing_was_recorded(tmp_path):
    port = "sim://open-duck?stand=1&settings=factory&right_ankle.silent=1@1.745"
    result = api.record(port, out=tmp_path / "none.mcap")
    assert (result.stop_reason, result.outcome, result.ticks) == ("stale", "holding", 0)
    assert not result.path.exists()
