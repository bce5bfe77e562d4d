import numpy as np
import pytest

import robot_bridge
from robot_bridge import Contract, InputError, Lift, Policy, Reach, load_robot
from robot_bridge.files import shipped
from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.tasks.walk import TRIALS

ARM, DUCK = load_robot("so101"), load_robot("open-duck")
GAIT = shipped("sim", "open-duck-gait.onnx")
BRIEF = {"sensitivity": False, "out": False, "jobs": 1}
CUBE = [{"kind": "external", "names": ["object_x", "object_y", "object_z"]}]


def zeros(contract, joints):
    return Policy(contract, lambda seen: np.zeros((len(seen), joints)), "zeros")


def pose_over(x, y, height):
    """The fixed finger's tip just short of (x, y), pointing straight down."""
    kinematics, out = kinematics_of(ARM), np.hypot(x - 0.0388, y) + 0.0388 - 0.022
    pose = np.array([0, 0, 0, 1.4, 0, 0.0])
    for _ in range(8):
        poses = pose + np.vstack([np.zeros(6), 1e-4 * np.eye(6)[1:4]])
        tips, rotations = kinematics.tip_pose(poses)
        errors = np.column_stack([tips[:, 0] - out, tips[:, 2] - height, rotations[:, 0, 0]])
        pose[1:4] -= np.linalg.solve((errors[1:] - errors[0]).T / 1e-4, errors[0])
    pose[0] = -np.arctan2(y, x - 0.0388)
    return pose


def picker():
    """Goes over the place that it is fed, comes down, closes and rises."""
    plans = {}

    def act(seen):
        targets = []
        for robot, (*place, tick) in enumerate(seen):
            if tick == 0:
                above, down = (pose_over(*place[:2], height) for height in (0.075, 0.014))
                plans[robot] = np.array([above, above, down, down, down, down, above])
                plans[robot][:, 5] = 0.7, 0.7, 0.7, 0.7, 0, 0, 0
            targets.append([np.interp(tick, [0, 35, 65, 75, 90, 110, 145], joint) for joint in plans[robot].T])
        return np.array(targets)

    start = [*pose_over(0.21, 0, 0.075)[:5], 0.7]
    contract = Contract(rate=50, start_pose=start, observations=[*CUBE, {"kind": "tick"}], action={"mode": "absolute"})
    return Policy(contract, act, "picker")


def test_a_walker_gets_the_spread_of_commands_unless_it_is_given_one():
    result = robot_bridge.evaluate(GAIT, robot=DUCK, plants=7, duration=2, **BRIEF)
    assert result.task == "walk" and len({str(row.commands) for row in result.rows}) == len(TRIALS)
    given = robot_bridge.evaluate(GAIT, robot=DUCK, plants=0, duration=1, commands={"vx": 0.1}, **BRIEF)
    assert (given.task, given.score, given.rows[0].commands) == (None, "distance_m", {"vx": 0.1})


def test_a_walker_that_stands_still_fails_every_real_command():
    statue = zeros(robot_bridge.Walk().contract(DUCK).model_copy(update={"default_pose": None}), 10)
    result = robot_bridge.evaluate(statue, task=robot_bridge.Walk(push=0), robot=DUCK, plants=7, duration=1, **BRIEF)
    assert [row.passed for row in result.rows] == [False, True, False, False, False, False, True]
    assert result.rows[0].task_error == pytest.approx(0.15, abs=0.02) and "vx=-0.1 (1)" in result.reason


def test_reach_is_scored_at_the_named_body():
    task = Reach(body="wrist", box=((0.2, 0.0, 0.1),) * 2)
    result = robot_bridge.evaluate(zeros(task.contract(ARM), 5), task=task, robot=ARM, plants=0, duration=0.2, **BRIEF)
    wrist, _ = kinematics_of(ARM).body_pose("wrist", ARM.home)
    assert result.rows[0].task_error == pytest.approx(np.linalg.norm(wrist - (0.2, 0, 0.1)), abs=0.015)
    with pytest.raises(InputError, match="takes no goal"):
        robot_bridge.evaluate(picker(), task="reach", robot=ARM, **BRIEF)


def test_a_policy_that_follows_the_live_cube_lifts_it_and_zeros_fail():
    policies = [picker(), zeros(Lift().contract(ARM), 6)]
    result = robot_bridge.evaluate(policies, task="lift", robot=ARM, plants=3, duration=4, allow_table=True, **BRIEF)
    assert [(entry.policy, entry.passes) for entry in result.ranking] == [("picker", 3), ("zeros", 0)], result.reason


def test_a_scenes_own_object_is_dropped_when_it_is_heavy_or_slippery(tmp_path):
    scene = tmp_path / "scene.xml"
    block = '<body name="{}" pos="0.22 {} 0.015"><freejoint/><geom size=".015 .015 .015" mass="0.03"/></body>'
    text = f'<mujoco><include file="{ARM.mjcf}"/><worldbody>{block.format("eraser", 0.1)}</worldbody></mujoco>'
    scene.write_text(text)
    profile = shipped("calibration", "so101-12v.json")
    options = {"task": "lift", "model": scene, "profile": profile, "plants": 0, "duration": 4, "allow_table": True}
    sweeps = {"object_mass": [0.04, 3.0], "object_friction": [0.005]}
    result = robot_bridge.evaluate(picker(), sweeps=sweeps, **options, **BRIEF)
    assert [row.passed for row in result.rows] == [True, False, False]
    scene.write_text(text.replace("</worldbody>", block.format("pen", -0.1) + "</worldbody>"))
    with pytest.raises(InputError, match="which is to be lifted"):
        robot_bridge.evaluate(picker(), **options, **BRIEF)


def test_isaac_labs_lift_policy_is_scored(data):
    policy = data / "policies" / "isaaclab_so101_lift" / "exported" / "policy.onnx"
    result = robot_bridge.evaluate(policy, task="lift", robot=ARM, plants=0, duration=1, allow_table=True, **BRIEF)
    assert result.verdict != "not-scored" and 0 < result.rows[0].task_error < 0.7


def test_the_emulator_feeds_its_cube_to_a_policy_that_lifts_it():
    heights = []
    policy = picker()
    watching = Policy(policy.contract, lambda seen: heights.append(seen[0, 2]) or policy.network(seen))
    ran = robot_bridge.run(watching, "sim://so101?task=lift", duration=3.5, allow_table=True, record=False)
    assert ran.exit_status == 0 and heights[0] == pytest.approx(0.015, abs=0.002) and heights[-1] > 0.055


def test_walk_gives_no_go_on_too_little_or_to_a_statue_that_takes_only_slow_commands():
    few = robot_bridge.evaluate(GAIT, task="walk", robot=DUCK, plants=0, duration=2, **BRIEF)
    assert few.rows[0].passed and few.verdict == "not-scored" and "7 or more" in few.reason
    usual = robot_bridge.evaluate(GAIT, robot=DUCK, plants=0, duration=0.5, **BRIEF)
    assert (usual.task, usual.commands) == (None, {"vx": 0.15})
    terms, slow = [{"kind": "command", "names": ["vx"]}], {"vx": {"low": 0, "high": 0.05}}
    statue = zeros(Contract(rate=50, observations=terms, action={"mode": "offset"}, commands=slow), 14)
    result = robot_bridge.evaluate(statue, task=robot_bridge.Walk(push=0), robot=DUCK, plants=7, duration=2, **BRIEF)
    assert result.verdict == "no-go" and not result.rows[0].passed


def test_lifts_demonstration_picks_up_most_cubes():
    pytest.importorskip("gymnasium")

    class OwnReward(Lift):
        def reward(self, step):
            return np.ones(len(step.sim))

    environment = robot_bridge.make_env(OwnReward(), robot="so101", num_envs=8, allow_table=True).environment
    environment.reset()
    for _ in range(120):
        environment.observe()
        environment.step(environment.demonstration())
    assert (environment.now.sensor("object_position")[:, 2] > 0.055).sum() >= 6
    assert environment.now.memory("resting_height") == pytest.approx(0.015, abs=0.002)


@pytest.mark.parametrize(("gain", "is_trimmed"), [(1.3, True), (0.3, False)])
def test_a_gait_that_is_a_little_too_fast_and_veers_is_trimmed_and_one_that_hardly_walks_is_left(gain, is_trimmed):
    from robot_bridge.evaluate.metrics import distance, turned
    from robot_bridge.evaluate.population import load_population
    from robot_bridge.evaluate.rollout import Episode, rollout

    gait, ducks = robot_bridge.load_policy(GAIT), load_population(robot=DUCK)
    faults = {"scale": (8 * gain, 8, 2 * gain), "offset": (0, 0, 0.1)}
    terms = [
        term.model_copy(update=faults) if term.kind == "command" and "vx" in term.names else term
        for term in gait.contract.observations
    ]
    hasty = Policy(gait.contract.model_copy(update={"observations": tuple(terms)}), gait.network)
    trimmed = Policy(robot_bridge.Walk().trimmed(hasty, ducks, 16), gait.network)
    assert (trimmed.contract != hasty.contract) == is_trimmed
    if is_trimmed:
        told = Episode(4, {"vx": [0.09, -0.09, 0, 0], "wz": [0, 0, 0.6, -0.6]})
        before, after = (rollout(own, [ducks.nominal] * 4, told) for own in (hasty, trimmed))
        assert distance(before)[:2].mean() > 0.39 and distance(after)[:2].mean() == pytest.approx(0.36, abs=0.025)
        assert turned(before)[0] - turned(after)[0] > 0.2 > abs(turned(after)[0])
        assert np.ptp(turned(before)) > 5.2 and np.ptp(turned(after)) == pytest.approx(4.8, abs=0.25)


@pytest.mark.parametrize(("low", "high"), [(-1, 1), (0, 1), (0.5, 1), (0, 0)])
def test_a_trim_asks_no_faster_turn_of_the_network_than_training_did(low, high):
    from robot_bridge.evaluate.population import load_population
    from robot_bridge.policy.contract import Command

    gait = robot_bridge.load_policy(GAIT)
    [steering] = [term for term in gait.contract.observations if term.kind == "command" and "vx" in term.names]
    untrimmed = steering.model_copy(update={"scale": (8, 8, 2), "offset": (0, 0, 0)})
    changes = {
        "observations": tuple(untrimmed if term is steering else term for term in gait.contract.observations),
        "commands": {**gait.contract.commands, "wz": Command(low=low, high=high)},
    }
    policy = Policy(gait.contract.model_copy(update=changes), gait.network)
    trimmed = robot_bridge.Walk().trimmed(policy, load_population(robot=DUCK), 16)
    term, turning = trimmed.observations[gait.contract.observations.index(steering)], trimmed.commands["wz"]
    assert turning.low <= max(low, 0) <= turning.high
    if high:
        assert 2.1 < term.scale[2] < 2.45
        assert term.scale[2] * (turning.high + term.offset[2]) == pytest.approx(2 * high, abs=0.002)
    else:
        assert term.scale[2] == 2
