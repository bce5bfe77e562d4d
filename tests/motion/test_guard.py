from dataclasses import replace

import mujoco
import numpy as np
import pytest

from robot_bridge.calibration.model import UNKNOWN_ZERO, Calibration
from robot_bridge.logs.load import load_logs
from robot_bridge.motion.config import SafetyConfig
from robot_bridge.motion.guard import Guard, poses_along
from robot_bridge.robot.description import load_robot

ARM = load_robot("so101")


def calibrated(*bounds):
    return replace(Calibration.typical(ARM), zero_bounds=np.array(bounds or [0.0] * 6))


def random_poses(count, seed=0):
    return np.random.default_rng(seed).uniform(*ARM.limits.T, (count, 6))


def touching(poses, path=ARM.mjcf):
    model = mujoco.MjModel.from_xml_path(str(path))
    state, found = mujoco.MjData(model), []
    for pose in poses:
        state.qpos[:] = pose
        mujoco.mj_kinematics(model, state)
        mujoco.mj_collision(model, state)
        found.append(state.ncon > 0)
    return np.array(found)


@pytest.mark.parametrize("model", ["own", "published"])
def test_clear_poses_touch_nothing_and_most_free_poses_are_clear(model, request):
    path = ARM.mjcf if model == "own" else request.getfixturevalue("data") / "models/so101/scene.xml"
    poses = random_poses(1500)
    touches, clear = touching(poses, path), Guard(calibrated()).is_clear(poses)
    assert not (touches & clear).any()
    assert clear[~touches].mean() > 0.85


@pytest.mark.parametrize(
    "bounds", [(0.2, 0.1, 0.12, 0.15, 0, 0), (0, 0.5, 0.5, 0.5, 0, 0), (0, 0, 0, 0, UNKNOWN_ZERO, 0)]
)
def test_clear_poses_touch_nothing_whatever_the_zeros_are_within_their_bounds(bounds):
    rng, poses = np.random.default_rng(1), random_poses(4000)
    poses = poses[Guard(calibrated(*bounds)).is_clear(poses)]
    errors = rng.choice([-1.0, 1.0], poses.shape) * bounds
    errors[:, 4] *= rng.uniform(size=len(poses))
    assert len(poses) > 200
    assert not touching(poses + errors).any()
    assert touching(random_poses(4000)[Guard(calibrated()).is_clear(random_poses(4000))][: len(errors)] + errors).any()


def test_measured_offsets_move_what_is_clear():
    offsets, poses = np.array([0, 0.2, -0.1, 0, 0, 0]), random_poses(50)
    assert np.allclose(
        Guard(calibrated(), offsets=offsets).clearance(poses + offsets), Guard(calibrated()).clearance(poses), atol=1e-6
    )


def test_an_obstacle_is_named():
    guard = Guard(calibrated())
    assert guard.obstacle(ARM.home) is None
    assert "would hit the table" in guard.obstacle(np.array([0, 1.2, 0, 0.5, 0, 0]))
    assert "would hit shoulder_bracket" in guard.obstacle(np.array([0, -1.2, 1.69, 1.65, 0, 0]))


@pytest.mark.parametrize("bounds", [(), (0.2, 0.1, 0.12, 0.15, UNKNOWN_ZERO, 0)])
def test_a_route_leads_from_any_clear_pose_to_a_folded_rest_and_back(bounds):
    guard, rng = Guard(calibrated(*bounds), voltage=5), np.random.default_rng(0)
    poses = random_poses(30)
    for pose in poses[guard.is_clear(poses)]:
        rest = ARM.rest + rng.uniform(-0.15, 0.15, 6)
        for start, goal in ((pose, rest), (rest, pose)):
            path = poses_along(np.array([start, *guard.route(start, goal)]))
            assert np.allclose(path[-1], goal)
            assert (guard.clearance(path) >= np.minimum(guard.clearance(rest), 0) - 0.003).all()


def test_most_goals_of_a_real_arm_that_never_met_its_table_pass(data):
    goals = np.vstack([log.goal[::10] for log in load_logs([data / "so101-lerobot/train"])])
    assert Guard(calibrated()).is_clear(goals).mean() > 0.7
    # Where that arm's other logs show its table to be.
    assert Guard(calibrated(), SafetyConfig(table_height=-0.04)).is_clear(goals).all()
