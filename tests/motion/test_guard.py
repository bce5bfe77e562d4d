import mujoco
import numpy as np
import pytest

from robot_bridge.errors import InputError
from robot_bridge.logs.load import load_logs
from robot_bridge.motion.guard import Guard, poses_along
from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.physics.plants import Plants
from robot_bridge.physics.scene import scene_spec
from robot_bridge.profile.robot_params import random_params, typical_params
from robot_bridge.robot.description import load_robot

ARM = load_robot("so101")
INTO_THE_TABLE = np.array([0, 1.2, 0, 0.5, 0, 0])


def random_poses(count, seed=0):
    return np.random.default_rng(seed).uniform(*ARM.limits.T, (count, 6))


def chased(guard, start, wanted, ticks=80, step=0.05):
    targets = [start]
    for _ in range(ticks):
        targets.append(guard.limit(targets[-1], targets[-1] + np.clip(wanted - targets[-1], -step, step)))
    return np.array(targets)


def tip_height(pose):
    return kinematics_of(ARM).tip_pose(pose)[0][..., 2]


def touches(model, poses):
    state = mujoco.MjData(model)
    for pose in poses:
        state.qpos[:] = pose
        mujoco.mj_kinematics(model, state)
        mujoco.mj_collision(model, state)
        yield state.ncon > 0


@pytest.mark.parametrize("model", ["own", "published"])
def test_clear_poses_touch_nothing_and_most_free_poses_are_clear(model, request):
    path = ARM.mjcf if model == "own" else request.getfixturevalue("data") / "models/so101/scene.xml"
    poses = random_poses(1500)
    touching = np.array(list(touches(mujoco.MjModel.from_xml_path(str(path)), poses)))
    clear = Guard(ARM).is_clear(poses)
    assert not (touching & clear).any()
    assert clear[~touching].mean() > 0.85


def test_limited_targets_stay_clear_whatever_is_wanted():
    guard, target, rng = Guard(ARM), ARM.home, np.random.default_rng(1)
    for wanted in random_poses(25):
        targets = chased(guard, target, wanted, ticks=30, step=rng.choice([0.03, 0.1, np.inf]))
        assert guard.clearance(poses_along(targets)).min() > -0.002
        target = targets[-1]


@pytest.mark.parametrize(("voltage", "payload"), [(12, 0), (5, 0), (5, 0.1)])
def test_a_sagging_arm_with_zero_errors_stays_off_the_table(voltage, payload):
    guard = Guard(ARM, voltage=voltage, payload=payload)
    units = [random_params(typical_params(ARM, voltage=voltage), seed).changed("payload", payload) for seed in range(8)]
    plants = Plants(scene_spec(ARM, "free"), units)
    start = np.array([0, -0.5, -0.5, 0, 0, 0])
    plants.reset(start)
    lowest = np.inf
    for target in chased(guard, start, np.array([0, 1.7, -0.9, 0, 0, 0]), ticks=110, step=0.03):
        plants.servos["goal"] = target
        plants.step(10)
        lowest = min(lowest, tip_height(plants.angles).min())
    assert 0.005 < lowest < 0.08


def test_a_blocked_target_slides_along_the_table():
    guard = Guard(ARM)
    down = chased(guard, ARM.home, INTO_THE_TABLE)[-1]
    assert "would hit the table" in guard.obstacle(INTO_THE_TABLE)
    assert guard.clearance(down)[0] == pytest.approx(0, abs=0.005)
    assert chased(guard, down, INTO_THE_TABLE + np.eye(6)[0])[-1][0] == pytest.approx(1)


def test_the_table_can_be_moved_or_touched():
    def lowest_tip(**options):
        return tip_height(chased(Guard(ARM, **options), ARM.home, INTO_THE_TABLE)).min()

    assert lowest_tip(table_height=0.06) - lowest_tip() == pytest.approx(0.06, abs=0.01)
    assert -0.03 < lowest_tip(allow_table=True) < 0
    with pytest.raises(InputError, match="metres"):
        Guard(ARM, table_height=float("nan"))


def test_the_starting_overlap_only_shrinks():
    guard, folded = Guard(ARM), np.array([0, -1.75, 1.745, 1.25, 0, 0])
    assert guard.clearance(folded)[0] < -0.037
    for wanted in (ARM.home, *random_poses(6)):
        overlap = np.maximum(-guard.clearance(chased(guard, folded, wanted, ticks=40)), 0)
        assert np.diff(overlap, axis=0).max() < 1e-6


def test_a_route_leads_from_any_clear_pose_to_a_folded_rest_and_back():
    guard, rng = Guard(ARM, voltage=5), np.random.default_rng(0)
    poses = random_poses(40)
    for pose in poses[guard.is_clear(poses)]:
        rest = ARM.rest + rng.uniform(-0.15, 0.15, 6)
        for start, goal in ((pose, rest), (rest, pose)):
            path = poses_along(np.array([start, *guard.route(start, goal)]))
            assert np.allclose(path[-1], goal)
            assert (guard.clearance(path) >= np.minimum(guard.clearance(rest), 0) - 0.003).all()


def test_most_goals_of_a_real_arm_that_never_met_its_table_pass(data):
    goals = np.vstack([log.goal[::10] for log in load_logs([data / "so101-lerobot/train"])])
    assert Guard(ARM).is_clear(goals).mean() > 0.7
    assert Guard(ARM, table_height=-0.04).is_clear(goals).all()  # Where that arm's other logs show its table to be.
