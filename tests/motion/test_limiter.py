import numpy as np
import pytest
from pytest import approx

from robot_bridge.calibration.model import Calibration
from robot_bridge.errors import InputError
from robot_bridge.motion.config import SafetyConfig
from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.motion.limiter import Limiter
from robot_bridge.motion.servo_batch import ServoBatch
from robot_bridge.physics.scene import scene_spec
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.profile.robot_params import random_params, typical_params
from robot_bridge.robot.description import load_robot

ARM = load_robot("so101")
INTO_THE_TABLE = np.array([0, 1.2, 0, 0.5, 0, 0])


def limiter_for(robots=1, voltage=None, settings=None, **safety):
    return Limiter(Calibration.typical(ARM), SafetyConfig(**safety), ServoBatch(ARM, robots, voltage, settings))


def random_poses(count, seed=0):
    return np.random.default_rng(seed).uniform(*ARM.limits.T, (count, 6))


def chased(limiter, start, wanted, ticks=60, period=0.02):
    """The targets, (ticks, robots, joints), of arms that follow them perfectly."""
    targets = [np.broadcast_to(start, limiter.servos.shape)]
    for _ in range(ticks):
        now = targets[-1]
        targets.append(limiter.limit(np.broadcast_to(wanted, now.shape), now, now, 0 * now, period))
    return np.array(targets)


def tip_height(pose):
    return kinematics_of(ARM).tip_pose(pose)[0][..., 2]


@pytest.mark.parametrize("period", [0.005, 0.02, 0.2])
def test_targets_stay_clear_whatever_is_wanted_and_do_not_tremble(period):
    limiter, target = limiter_for(24), ARM.home
    for seed in range(2):
        ticks = round(1.6 / period) + 10  # Sliding round an obstacle takes some ticks, however long they are.
        targets = chased(limiter, target, random_poses(24, seed), ticks, period)
        assert limiter.guard.clearance(targets).min() > -0.002
        assert np.abs(np.diff(targets, axis=0)).max() <= 5.24 * period + 1e-9
        before_last, last = np.diff(targets[-3:], axis=0)
        to_and_fro = np.minimum(np.abs(before_last), np.abs(last)) * (before_last * last < 0)
        assert to_and_fro.max() < 0.002  # About one count.
        target = targets[-1]


def test_a_robots_targets_do_not_depend_on_its_batch():
    wanted, voltages = random_poses(4, seed=2), [5, 12, 7.4, 5]
    together = chased(limiter_for(4, voltages), ARM.home, wanted, ticks=30)
    for robot, voltage in enumerate(voltages):
        alone = chased(limiter_for(1, voltage), ARM.home, wanted[robot], ticks=30)
        assert alone[:, 0] == approx(together[:, robot], abs=1e-3)


def test_no_clearance_changes_faster_with_the_jaw_than_the_guard_allows_for_between_measurements():
    model, poses, stiffness = limiter_for().guard.model, random_poses(300), np.full(6, 10.0)
    opened = poses + 0.1 * np.eye(6)[5]
    change = model.measure(opened, stiffness).clearances - model.measure(poses, stiffness).clearances
    with_jaw = model.steepness[:, 5] > 0
    assert 0.3 < (np.abs(change[:, with_jaw]) / (0.1 * model.steepness[with_jaw, 5])).max() <= 1


def test_targets_in_the_open_pass_unchanged():
    limiter, wanted = limiter_for(), ARM.home[None]
    for t in np.arange(1, 100) / 50:
        previous, wanted = wanted, -0.4 * (1 - np.cos(3 * t * np.arange(1, 7) / 6))[None]
        wanted[0, 5] *= -1
        assert np.array_equal(limiter.limit(wanted, previous, previous, 0 * previous, 0.02), wanted)
        assert not limiter.guarded.any() and not limiter.paced.any()


def test_weak_and_sluggish_arms_with_an_unstated_camera_never_touch_the_table():
    voltages, accelerations = [5, 7.4, 12] * 6, [50] * 9 + [254] * 9
    settings = [[joint.model_copy(update={"acceleration": a}) for joint in ARM.settings] for a in accelerations]
    arms = [
        random_params(typical_params(ARM, voltage=voltage), seed)
        .changed("payload", 0.04)
        .changed("acceleration_limit", own[0].acceleration_limit)
        for seed, (voltage, own) in enumerate(zip(voltages, settings, strict=True))
    ]
    sim, limiter = VectorSim(scene_spec(ARM, "free"), arms), limiter_for(len(arms), voltages, settings)
    target, lowest = np.zeros((len(arms), 6)), np.inf
    sim.reset(target)
    for tick in range(250):
        wanted, readings = random_poses(len(arms), seed=100 + tick // 20), sim.readings()
        target = limiter.limit(wanted, target, readings["position"], readings["speed"], 0.02)
        sim.send(target)
        sim.step(10)
        lowest = min(lowest, tip_height(sim.angles).min())
    assert 0.005 < lowest < 0.06


def test_a_target_in_the_table_slides_along_it_to_the_nearest_pose():
    limiter = limiter_for()
    down = chased(limiter, ARM.home, INTO_THE_TABLE)[-1, 0]
    assert limiter.guarded.tolist() == [[True, False]]
    assert limiter.guard.clearance(down)[0] == approx(0, abs=0.002)
    assert limiter.guard.clearance(limiter.nearest(INTO_THE_TABLE))[0, 0] == approx(0.001, abs=0.001)
    assert chased(limiter, down, INTO_THE_TABLE + np.eye(6)[0])[-1, 0, 0] == approx(1)


def test_the_table_can_be_moved_or_touched():
    def lowest_tip(**safety):
        return tip_height(chased(limiter_for(**safety), ARM.home, INTO_THE_TABLE)).min()

    assert lowest_tip(table_height=0.06) - lowest_tip() == approx(0.06, abs=0.01)
    assert -0.03 < lowest_tip(allow_table=True) < 0
    with pytest.raises(InputError, match="metres"):
        SafetyConfig(table_height=float("nan"))


def test_a_folded_arm_may_stay_or_leave_but_go_no_deeper():
    folded, wanted = np.array([0, -1.74, 1.68, 1.25, 0, 0]), random_poses(8)
    wanted[:2] = folded, ARM.home
    limiter = limiter_for(8)
    targets = chased(limiter, folded, wanted)
    assert limiter.guard.clearance(folded)[0] < -0.03
    assert (limiter.guard.clearance(targets) >= limiter.guard.clearance(folded) - 0.001).all()
    assert targets[-1, :2] == approx(wanted[:2])


def test_a_speed_limit_that_is_as_good_as_none_is_guarded_in_a_few_strides(monkeypatch):
    limiter, strides, stride = limiter_for(max_speed=1e9), [], Limiter._stride
    monkeypatch.setattr(Limiter, "_stride", lambda *arguments: strides.append(1) or stride(*arguments))
    targets = chased(limiter, ARM.home, INTO_THE_TABLE, ticks=40)
    assert limiter.guard.clearance(targets).min() > -0.002 and tip_height(targets[-1]) < 0.06
    assert len(strides) < 3 * 40
