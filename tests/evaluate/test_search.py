import mujoco
import numpy as np
import pytest

from robot_bridge.evaluate.search import Budget, cross_entropy
from robot_bridge.evaluate.widths import tune_task
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.profile.sampling import Range, covered, draw_units, sample
from robot_bridge.robot.description import load_robot
from robot_bridge.tune import torque_joint
from robot_bridge.tune.torque_joint import TorqueJoint


def test_luck_that_all_candidates_share_does_not_mislead_the_search():
    def cost(candidates, seed):
        luck = np.random.default_rng(seed).normal(0, 1000, 3)
        return ((candidates - [1, -2]) ** 2).sum(axis=1)[:, None] + luck

    assert cross_entropy(cost, np.zeros(2), 2.0, Budget(rounds=20)).mean == pytest.approx([1, -2], abs=0.05)


def test_each_group_finds_its_own_optimum_and_failures_rank_last():
    optima = np.array([[1.0], [-1.0], [0.5]])

    def cost(candidates, seed):
        errors = ((candidates - optima) ** 2).sum(axis=-1)
        return np.where(errors > 4, np.nan, errors)[:, None]

    assert cross_entropy(cost, np.zeros((3, 1)), 1.0).mean == pytest.approx(optima, abs=0.05)


def test_only_ranges_drawn_per_episode_change_between_rounds():
    met = []

    class Spy(TorqueJoint):
        def errors(self, candidates, robots, seed=0):
            met.append(robots)
            return np.zeros((len(candidates), len(robots)))

    bounds = {"centre": 1, "low": 0.5, "high": 2}
    ranges = [Range(parameter="mass", resample="environment", **bounds), Range(parameter="damping", **bounds)]
    tune_task(Spy(), ranges, Budget(rounds=2))
    assert np.array_equal(met[0][:, 0], met[1][:, 0])
    assert not np.isin(met[0][:, 1], met[1][:, 1]).any()


def test_draws_scale_add_and_replace_within_their_ranges():
    params = typical_params(load_robot("so101"))
    ranges = [
        Range(parameter="friction", centre=1, low=0.25, high=4, distribution="log_uniform", operation="scale"),
        Range(parameter="delay", target="elbow_flex", centre=0, low=0, high=0.02, operation="add"),
        Range(parameter="payload", centre=0.1, low=0.1, high=0.2),
        Range(parameter="mass", centre=1, low=1, high=2, operation="scale"),
    ]
    draws = sample(ranges, 2000)
    assert np.median(draws, axis=0) == pytest.approx([1, 0.01, 0.15, 1.5], rel=0.08)
    assert covered(ranges, draws).all()
    assert not covered(ranges, draws + np.array([0, 0, 0.11, 0])).any()
    for drawn, (friction, delay, payload, mass) in zip(draw_units(params, ranges, 3), draws, strict=False):
        assert drawn.servos["friction"] == pytest.approx(params.servos["friction"] * friction)
        assert drawn.servos["delay"] - params.servos["delay"] == pytest.approx([0, 0, delay, 0, 0, 0])
        assert (drawn.world["payload"], drawn.value("mass")) == (payload, mass)


def test_the_torque_joint_kernel_agrees_with_mujoco():
    (kp, kd, kg), (mass, damping, friction, lag) = (55.4, 3.244, 0.563), (1.3, 1.2, 2.0, 9)
    model = mujoco.MjModel.from_xml_string(f"""
        <mujoco><worldbody><body>
          <joint axis="0 -1 0" armature="0.028" damping="{0.6 * damping}" frictionloss="{0.052 * friction}"/>
          <inertial pos="0.15 0 0" mass="{0.5 * mass}" diaginertia="1e-9 1e-9 1e-9"/>
        </body></worldbody></mujoco>""")
    data, (wanted, wanted_speed), past = mujoco.MjData(model), torque_joint.reference(), []
    data.qpos, data.qvel = wanted[0], wanted_speed[0]
    for step, (angle, speed) in enumerate(zip(wanted, wanted_speed, strict=True)):
        past.append((data.qpos[0], data.qvel[0]))
        seen, seen_speed = past[max(step - lag, 0)]
        data.qfrc_applied = np.clip(kp * (angle - seen) + kd * (speed - seen_speed) + kg * np.cos(angle), -2.94, 2.94)
        mujoco.mj_step(model, data)
    ours = torque_joint.tracking_errors([[kp, kd, kg]], [[mass, damping, friction, lag * 0.002]])
    assert ours[0, 0] == pytest.approx(np.sqrt(np.mean((wanted - np.array(past)[:, 0]) ** 2)), rel=1e-4)
