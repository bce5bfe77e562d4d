import warnings

import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers.vector import NormalizeObservation, RecordEpisodeStatistics
from numpy.testing import assert_allclose, assert_array_equal

from robot_bridge import InputError, Ranges, Reach, Walk, load_robot, make_env
from robot_bridge.physics.scene import scene_spec
from robot_bridge.physics.sensors import gravity_in_frame
from robot_bridge.profile.sampling import Range
from robot_bridge.tasks.mirror import Swap

DUCK = load_robot("open-duck")


class BriefReach(Reach):
    episode_seconds = 0.1


@pytest.mark.parametrize(("task", "robot"), [("walk", "open-duck"), ("reach", "so101"), ("lift", "so101")])
def test_each_task_passes_gymnasiums_checks_without_a_warning(task, robot):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(make_env(task, robot=robot).single(), skip_render_check=True)


def test_an_episode_ends_on_time_and_the_next_starts_on_a_new_robot():
    plain = make_env(BriefReach(), robot="so101", num_envs=3, vary={"payload": (0.05, 0.1)})
    env = RecordEpisodeStatistics(NormalizeObservation(plain))
    env.reset(seed=3)
    payloads = [params.world["payload"] for params in plain.environment.sim.params]
    steps = [env.step(np.zeros(env.action_space.shape)) for _ in range(6)]
    assert [truncated.tolist() for *_, truncated, _ in steps] == [[tick == 4] * 3 for tick in range(6)]
    assert_array_equal(steps[4][-1]["episode"]["l"], 5)
    assert (steps[4][1] > 0).all() and not steps[5][1].any()
    payloads += [params.world["payload"] for params in plain.environment.sim.params]
    assert len(set(payloads)) == 6 and min(payloads) >= 0.05 and max(payloads) <= 0.1


def test_one_episode_in_ten_has_the_best_estimate_robot():
    environment = make_env("reach", robot="so101", num_envs=200).environment
    environment.reset()
    nominal = environment.population.nominal.servos["friction"]
    assert 10 <= sum(np.array_equal(own.servos["friction"], nominal) for own in environment.sim.params) <= 32


def test_every_robot_is_within_the_users_ranges_though_the_datasheets_is_not():
    weak = Ranges(robot="so101", forms={"law": (Range(parameter="torque_limit", centre=1.5, low=1.4, high=1.6),)})
    environment = make_env("reach", robot="so101", num_envs=50, ranges=weak).environment
    environment.reset()
    assert max(own.servos["torque_limit"].max() for own in environment.sim.params) <= 1.6


def test_actions_pass_through_the_limiter_of_run():
    env = make_env("reach", robot="so101", max_speed=0.5)
    env.reset()
    for _ in range(10):
        env.step(np.array([[1.0, 0, 0, 0, 0]]))
    assert env.environment.now.targets[0, 0, 0] == pytest.approx(0.5 * 10 / 50)


def test_a_fall_ends_only_that_robots_episode():
    env = make_env("walk", robot=DUCK, num_envs=2)
    env.reset()
    trunk, still = env.environment.sim.trunk, np.zeros(env.action_space.shape)
    trunk.pose[1] = 0, 0, 0.3, 0.7071, 0.7071, 0, 0
    _, reward, terminated, _, _ = env.step(still)
    assert terminated.tolist() == [False, True] and reward[0] > reward[1] == 0
    env.step(still)
    assert env.environment.now.ticks.tolist() == [2, 0] and gravity_in_frame(trunk.orientation)[1, 2] < -0.99


def test_in_training_a_push_that_felled_a_walker_comes_again_at_the_same_moment_of_its_step():
    class Shoved(Walk):
        training_push, command_seconds = 3.0, float("inf")

    environment = make_env(Shoved(), robot=DUCK).environment
    now, trunk = environment.now, environment.sim.trunk
    environment.reset()
    now.until_push[:], told, pushes = 0.61, now.commands.values.copy(), []
    for _ in range(2):
        before, failed = len(pushes), [False]
        while not failed[0]:
            environment.observe()
            velocity, waited = trunk.velocity[0, :2].copy(), now.until_push[0]
            failed = environment.step(np.zeros((1, 10))).failed
            if now.until_push[0] > waited:
                pushes.append((now.ticks[0] % 24, complex(*trunk.velocity[0, :2] - velocity)))
        assert len(pushes) == before + 1
        environment.retry(failed)
        assert_array_equal(now.commands.values, told)
    (first_moment, first), (second_moment, second) = pushes
    assert first_moment == second_moment and abs(first) > 0.5 and abs(second / first - 0.95) < 0.1


@pytest.mark.parametrize(("tolerance", "most"), [(1e-5, 0.25), (Walk.solver_tolerance, 0.5)])
def test_mirrored_actions_give_mirrored_observations(tolerance, most):
    """Half a cycle later, since the mirror swaps the feet. Training's coarse solver treats the two a little unalike."""

    def mirrored(values, swap: Swap):
        return values[swap.columns] * swap.signs

    class Calm(Walk):
        training_push, command_seconds, solver_tolerance = 0.0, float("inf"), tolerance

    env = make_env(Calm(), robot=DUCK, num_envs=2, ranges=Ranges(robot="open-duck", forms={"law": ()}))
    mirror, commands = Calm().mirror(DUCK), env.environment.controller.commands
    env.reset()
    commands.values[:] = 0
    commands.set({"vy": [0.1, -0.1], "wz": [0.5, -0.5], "head_yaw": [0.4, -0.4], "neck_pitch": 0.1})
    action = np.array([0.3, 0.2, 0.2, 0.3, -0.2, 0, 0, 0, 0, 0])
    for _ in range(8):
        seen = env.step(np.stack([action, mirrored(action, mirror.action)]))[0]
    phase = np.flatnonzero(
        np.isclose(np.abs(seen[0]), np.abs([[np.cos(np.pi * 2 / 3)], [np.sin(np.pi * 2 / 3)]])).any(0)
    )
    seen[1, phase] *= -1
    assert len(phase) == 2 and np.abs(seen[0] - seen[1]).max() > 0.7
    assert_allclose(mirrored(seen[0], mirror.observation), seen[1], atol=most)


@pytest.mark.parametrize(
    ("task", "options", "cause"),
    [
        ("walk", {"robot": "so101"}, "lacks two legs"),
        ("lift", {"robot": "open-duck"}, "no gripper"),
        ("dance", {"robot": "so101"}, "Use one of walk, reach, lift"),
        ("reach", {}, "no robot to train for"),
        (Reach(body="nose"), {"robot": "so101"}, "its goal is for nose"),
        ("reach", {"robot": "so101", "num_envs": 0}, "cannot be 0"),
        ("reach", {"robot": "so101", "vary": "p=8..16"}, "is a register"),
        ("reach", {"robot": "so101", "vary": "push=0.5"}, "no effect"),
    ],
)
def test_bad_arguments_are_refused(task, options, cause):
    with pytest.raises(InputError, match=cause):
        make_env(task, **options)


@pytest.mark.parametrize(
    ("change", "solid"),
    [
        (lambda spec: None, 5),
        (lambda spec: spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=(0.1, 1, 1), pos=(1, 0, 0)), 15),
        (lambda spec: setattr(spec.geom("floor"), "type", mujoco.mjtGeom.mjGEOM_HFIELD), 14),
        (lambda spec: setattr(spec.geom("left_shin"), "contype", 1), 14),
        (lambda spec: spec.geom("left_foot").parent.add_body().add_geom(size=(0.01, 0, 0), contype=0), 6),
    ],
    ids=["bare floor", "wall", "terrain", "self-collision", "toe"],
)
def test_only_on_a_bare_floor_does_a_walker_train_with_nothing_solid_but_its_feet(change, solid):
    spec = scene_spec(DUCK, "ground")
    change(spec)
    Walk().simplify(spec, DUCK)
    assert sum(bool(geom.contype or geom.conaffinity) for geom in spec.geoms) == solid
