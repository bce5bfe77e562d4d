"""Isaac Lab's observations, actions and goals. The expected numbers follow its managers' and actions' source."""

import copy
import json
import logging
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose
from onnx.helper import make_node

from robot_bridge.errors import InputError
from robot_bridge.logs.load import load_logs
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.formats.draft import Known
from robot_bridge.policy.formats.isaaclab import env as env_reader
from robot_bridge.policy.loading import load_contract, load_policy
from robot_bridge.robot.state import State
from tests.policy.isaaclab.runs import (
    ANGLES,
    ARM,
    DEFAULT,
    RSL_RL,
    SPEEDS,
    STATE,
    action,
    entity,
    environment,
    term,
)


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (term("joint_pos_rel"), ANGLES - DEFAULT),
        (term("joint_vel_rel", clip=(-3.0, 3.0), scale=0.1), [0.1, 0.2, 0.3, 0.3, 0.3, 0.3]),
        (term("joint_pos", params=entity(joint_names=["wrist_.*", "elbow_flex"])), [0.3, 0.4, 0.5]),
        (
            term("joint_pos", params=entity(joint_names=["wrist_.*", "elbow_flex"], preserve_order=True)),
            [0.4, 0.5, 0.3],
        ),
        (term("joint_vel", params=entity(joint_names="gripper"), history_length=2), [6, 6]),
        (term("joint_vel", params=entity(joint_ids=[-1, 0]), scale=(1.0, 2.0)), [6, 2]),
        (term("joint_pos_limit_normalized", params=entity(joint_names=["gripper"])), [(0.6 - 0.7854) / (0.9 * 0.9599)]),
        (term("joint_pos_rel", module="omni.isaac.lab.envs.mdp.observations"), ANGLES - DEFAULT),
    ],
)
def test_observation_is_what_the_environment_gave(running, entry, expected):
    assert_allclose(running(environment({"a": entry, "unused": None})).observe(STATE), expected, atol=1e-4)


@pytest.mark.parametrize(("order", "expected"), [("term", [0, 0.1, 0, 1]), ("time", [0, 0, 0.1, 1])])
def test_history_of_a_group_replaces_that_of_its_terms(running, order, expected):
    pan = entity(joint_names="shoulder_pan")
    terms = {"q": term("joint_pos", params=pan, history_length=5), "v": term("joint_vel", params=pan)}
    controller = running(environment(terms, group={"history_length": 2, "history_order": order}))
    controller.observe(State(0.0, np.zeros(6), np.zeros(6)))
    controller.act(np.zeros(6), STATE)
    assert_allclose(controller.observe(STATE), expected)


BINARY = {"open_command_expr": {"grip.*": 0.8}, "close_command_expr": {"gripper": 0.1}}
ARM_JOINTS = ["wrist_.*", "shoulder_.*", "elbow_flex"]


@pytest.mark.parametrize(
    ("actions", "expected"),
    [
        ([action(scale=0.5, offset=9.0)], DEFAULT + 0.5 * ANGLES),
        (
            [action(scale={"wrist.*": 0.5}, offset={"gripper": 1}, use_default_offset=False)],
            [0.1, 0.2, 0.3, 0.2, 0.25, 1.6],
        ),
        ([action(joints=ARM_JOINTS)], DEFAULT + np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0])),
        ([action(joints=ARM_JOINTS, preserve_order=True)], DEFAULT + np.array([0.3, 0.4, 0.5, 0.1, 0.2, 0])),
        ([action(clip={"wrist_.*": (0.0, 1.2)})], [0.1, -0.3, 0.3, 1.2, 1.2, 0.6]),
        ([action("RelativeJointPositionAction", scale=0.1, offset=9.0)], 1.1 * ANGLES),
        (
            [action(joints=["gripper"], use_default_offset=False), action(joints=["wrist_.*"], clip={".*": (0, 1.25)})],
            [0, -0.5, 0, 1.2, 1.25, 0.1],
        ),
        (
            [action("BinaryJointPositionAction", ["gripper"], **BINARY), action(joints=["elbow.*"])],
            [0, -0.5, 0.2, 1, 1, 0.8],
        ),
        ([action("AbsBinaryJointPositionAction", ["gripper"], threshold=0.5, **BINARY)], [0, -0.5, 0, 1, 1, 0.1]),
        (
            [action("JointPositionToLimitsAction", ["elbow_flex", "gripper"], scale=6.0)],
            [0, -0.5, 0.9126, 1, 1, 1.6493],
        ),
        ([action("EMAJointPositionToLimitsAction", ["elbow_flex"], alpha=0.25)], [0, -0.5, 0.038, 1, 1, 0]),
    ],
)
def test_targets_are_what_the_environment_set(running, actions, expected):
    controller = running(environment(actions={f"action{index}": one for index, one in enumerate(actions)}))
    assert controller.rate == 30
    assert_allclose(controller.act(ANGLES[: len(controller.action)], STATE), expected, atol=1e-4)


def test_each_joint_keeps_its_speed_cap_and_a_term_may_see_part_of_the_last_action(running):
    actions = {"arm": action(joints=ARM_JOINTS), "hand": action(joints=["gripper"])}
    env = environment({"a": term("last_action", params={"action_name": "hand"})}, actions)
    env["scene"]["robot"]["actuators"]["all"]["velocity_limit_sim"] = {"shoulder_.*": 1.5, "gripper": 3.0}
    controller = running(env)
    assert_allclose(controller.act(ANGLES, STATE) - DEFAULT, [0.05, 0.05, 0.3, 0.4, 0.5, 0.1])
    assert_allclose(controller.observe(STATE), [0.6])


def rl_games(**config):
    return {"params": {"env": {"clip_actions": 2.0, "clip_observations": 4.0}, "config": config}}


@pytest.mark.parametrize(
    ("agent", "sim", "seen", "fastest"),
    [
        (RSL_RL, "physx", [0.25, 3], 6),
        (RSL_RL | {"clip_actions": 1.5}, "physx", [0.25, 1.5], 6),
        (rl_games(), "physx", [0.5, 2], 4),
        (rl_games(clip_actions=False), "physx", [0.25, 2], 4),
        ({"models": {"policy": {"clip_actions": True}}, "agent": {}}, "physx", [0.25, 3], 6),
        ({"n_timesteps": 1e6, "policy": "MlpPolicy"}, "physx", [0.25, 3], 6),
        ({"n_timesteps": 1e6, "policy": "MlpPolicy"}, "physics", [0.25, 1], 6),
    ],
)
def test_each_library_clips_as_it_did_in_training(running, agent, sim, seen, fastest):
    terms = {"a": term("last_action"), "v": term("joint_vel", params=entity(joint_names="gripper"))}
    actions = {"arm": action(joints=["shoulder_pan", "elbow_flex"], scale=0.1)}
    controller = running(environment(terms, actions, sim={"dt": 0.01, sim: None}), agent)
    assert_allclose(controller.act([0.25, 3], STATE)[[0, 2]], 0.1 * np.array(seen))
    assert_allclose(controller.observe(STATE), [*seen, fastest])


def test_agent_chooses_the_observation_groups_and_its_absence_is_noted(running, run_folder, linear, caplog):
    env = environment()
    env["observations"]["speeds"] = {"v": term("joint_vel")}
    linear(6, 6)
    with caplog.at_level(logging.INFO, "robot_bridge"):
        load_policy(run_folder(env, None))
    assert "agent.yaml, so the actions are not clipped" in caplog.text
    agent = RSL_RL | {"obs_groups": {"actor": ["speeds", "policy"], "critic": ["critic"]}}
    assert_allclose(running(env, agent).observe(STATE), [*SPEEDS, *ANGLES], atol=1e-6)


def test_normaliser_that_an_export_left_out_is_asked_for(run_folder, linear, save_graph):
    agent = {"n_timesteps": 1e6, "normalize_input": True, "clip_obs": 10.0}
    linear(6, 6, name="exported/policy.onnx")
    with pytest.raises(InputError, match=r'normalize_input.*"clip": \[-10.0, 10.0\]'):
        load_policy(run_folder(environment(), agent))
    nodes = [make_node("Sub", ["obs", "mean"], ["actions"])]
    inside = save_graph(nodes, {"obs": [1, 6]}, {"actions": [1, 6]}, {"mean": ANGLES}, name="exported/inside.onnx")
    assert load_policy(inside).contract.normalisation is None
    folder = run_folder(environment(), agent, {"normalisation": {"mean": 0.1, "std": 2}})
    controller = Controller(load_policy(folder / "exported/policy.onnx"), ARM)
    assert_allclose(controller.observe(STATE), (ANGLES - 0.1) / 2, atol=1e-6)


@pytest.mark.parametrize(("sim", "aim"), [("physx", [0, 0, 1, 0]), ("physics", [0, 1, 0, 0])])
def test_goal_keeps_its_trained_range_and_orientation_in_the_versions_order(running, sim, aim):
    terms = {"pose": term("generated_commands", params={"command_name": "ee"})}
    reward = term("position_command_error_tanh", params=entity(body_names=["wrist_link"]) | {"command_name": "ee"})
    controller = running(environment(terms, sim={"dt": 0.01, sim: {}}, rewards={"near": reward}))
    assert controller.contract.goal.body == "wrist_link"
    with pytest.raises(InputError, match="goal=X,Y,Z"):
        controller.observe(STATE)
    assert "0.1 to 0.3" in controller.commands.set({"goal": [0.5, 0, 0.2]})[0]
    assert_allclose(controller.observe(STATE), [0.3, 0, 0.2, *aim], atol=1e-6)
    controller.commands.set({"pose": [0.2, 0, 0.2, 1, 0, 0, 0]})
    assert_allclose(controller.observe(STATE), [0.2, 0, 0.2, 1, 0, 0, 0], atol=1e-6)


def test_lift_run_moves_an_emulated_arm_with_only_its_cube_and_goal(cli, run_folder, linear):
    terms = {
        "cube": term("object_position_in_robot_root_frame", "lifter.mdp"),
        "target": term("generated_commands", params={"command_name": "ee"}),
    }
    env = environment(terms, {"arm": action(joints=["shoulder_pan"], scale=2.0)})
    env["scene"]["robot"]["init_state"]["rot"] = (0.707, 0, 0, 0.707)
    folder = run_folder(env)
    linear(10, 1, name="exported/policy.onnx")
    shown = cli("inspect", folder, "--json").json
    assert (shown["contract"]["goal"]["body"], shown["missing"]) == ("object", {})
    assert "started at x 0.2, y 0, z 0.02" in shown["notes"][0]
    run = "run", folder, "--port", "sim://so101", "--duration", 1
    assert "--command object=X,Y,Z --command goal=X,Y,Z" in cli(*run, status=2).stderr
    cli(*run, "--command", "cube=0.2,0,0.02", "--command", "goal=0.2,0,0.2", "--record", folder / "run.mcap")
    assert max(log.position[:, 0].max() for log in load_logs([folder / "run.mcap"])) == pytest.approx(0.4, abs=0.03)


@pytest.mark.parametrize(
    "entry",
    [
        term("joint_pos_rel", "project.mdp"),
        term("joint_speed", "project.mdp"),
        term("joint_pos", modifiers=[{"func": "isaaclab.utils.modifiers:bias"}]),
        term("joint_pos", params=entity(name="cabinet")),
        term("joint_pos", params=entity(joint_ids=slice(0, 6))),
        term("joint_effort"),
    ],
)
def test_unknown_term_is_named_and_can_be_stated_alone(run_folder, linear, entry):
    linear(12, 6, name="exported/policy.onnx")
    env = environment({"q": term("joint_pos"), "mine": entry | {"scale": 2.0}})
    with pytest.raises(InputError, match=rf"observation mine \({entry['func']}"):
        load_policy(run_folder(env))
    policy = load_policy(run_folder(env, RSL_RL, {"observations": {"mine": {"kind": "joint_speed"}}}))
    assert_allclose(Controller(policy, ARM).observe(STATE), [*ANGLES, *2 * SPEEDS], atol=1e-6)


def test_unknown_action_class_is_named_and_asked_for(cli, run_folder, linear):
    linear(6, 6, name="exported/policy.onnx")
    env = environment(actions={"arm": action("JointPositionAction", module="project.mdp", scale=0.3)})
    with pytest.raises(InputError, match=r'arm \(project.mdp:JointPositionAction\).*"scale": 0.3'):
        load_policy(folder := run_folder(env))
    assert cli("inspect", folder, "--write", folder / "c.json", "--json").json["contract"]["action"]["mode"] is None
    with pytest.raises(InputError, match=r"action\.mode"):
        load_policy(folder, folder / "c.json")
    policy = load_policy(run_folder(env, RSL_RL, {"action": {"mode": "relative", "scale": 0.3}}))
    assert_allclose(Controller(policy, ARM).step(STATE), 1.3 * ANGLES, atol=1e-6)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (environment(actions={"ik": action("DifferentialInverseKinematicsAction")}), "only joint positions"),
        (environment(actions={"torque": action("JointEffortAction")}), "only joint positions"),
        (environment(actions={"arm": action(joints=["("])}), "pattern"),
        (environment(pose={"panda_joint1": 0.0}), "meant by panda_joint1"),
        ({"sim": {"dt": 0.01}, "decimation": 2, "observation_space": 25, "action_space": 6}, "direct environment"),
        (environment(decimation=0), "decimation"),
    ],
)
def test_run_that_cannot_be_read_never_falls_back_on_a_shape(run_folder, linear, env, message):
    linear(25, 6)
    with pytest.raises(InputError, match=message):
        load_policy(run_folder(env), robot=ARM, by_shape=True)


def test_damaged_file_gives_a_draft_or_an_input_error(tmp_path):
    terms = {"q": term("joint_pos_rel", params=entity(joint_names=["wrist.*"])), "a": term("last_action")}
    terms |= {"g": term("generated_commands", params={"command_name": "ee"})}
    terms |= {"o": term("object_position_in_robot_root_frame"), "n": term("joint_pos_limit_normalized")}
    actions = {"arm": action(joints=ARM_JOINTS), "hand": action("BinaryJointPositionAction", ["gripper"], **BINARY)}
    whole = json.loads(json.dumps(environment(terms, actions), default=lambda value: None))
    rng, outcomes = random.Random(0), set()
    for _ in range(400):
        env = table = copy.deepcopy(whole)
        key = rng.choice(list(table))
        while isinstance(table[key], dict) and table[key] and rng.random() < 0.85:
            table, key = table[key], rng.choice(list(table[key]))
        table[key] = rng.choice([None, 0, -1, "x", [], {}, [1, 2], {"x": None}, float("inf"), float("nan")])
        try:
            outcomes.add(type(env_reader.read(env, tmp_path / "env.yaml", Known())).__name__)
        except InputError:
            outcomes.add("refusal")
    assert outcomes == {"Draft", "refusal"}


def test_real_lift_run_needs_only_its_cube_and_goal(cli, data, tmp_path):
    folder = data / "policies/isaaclab_so101_lift"
    controller = Controller(load_policy(folder, robot=ARM), ARM)
    controller.commands.set({"object": [0.2, 0, 0.015], "goal": [0, -0.2, 0.25]})
    default = np.array([0, 0, 0, 1.57, 0, 0])
    expected = [*ANGLES - default, *SPEEDS, 0.2, 0, 0.015, 0, -0.2, 0.25, 1, 0, 0, 0, *np.zeros(6)]
    assert_allclose(controller.observe(STATE), expected, atol=1e-6)
    action = controller.contract.action
    assert (controller.rate, action.mode, action.scale, action.speed_limit) == (50, "offset", 0.25, 1.5)
    assert (action.binary, controller.start_pose.tolist()) == ({"gripper": (0, 0.5)}, default.tolist())
    shutil.copy(folder / "exported/policy.onnx", tmp_path)
    assert load_policy(tmp_path, folder / "params/env.yaml").contract == controller.contract


def test_rl_games_run_names_the_mean_among_its_outputs(run_folder):
    agent = rl_games(normalize_input=True)
    agent["params"]["algo"] = {"name": "a2c_continuous"}
    folder = run_folder(environment({"q": term("joint_pos"), "v": term("joint_vel")}), agent)
    shutil.copytree(Path(__file__).parents[1] / "exports", folder / "nn")
    assert load_policy(folder / "nn/rl_games.onnx", robot=ARM).contract.action.output == "mu"


@pytest.mark.parametrize(
    ("params", "model", "scored"),
    [
        (entity(body_names="gripper_link"), "so_arm101.urdf", True),
        (entity(body_names="gripper_link"), "so101_new_calib.usda", False),
        (entity(body_names="gripper_link") | {"tip_offset": [0, 0, 0.1]}, "so_arm101.urdf", False),
        ({"ee_frame_cfg": {"name": "ee_frame"}}, "so_arm101.urdf", False),
    ],
)
def test_goal_is_scored_only_where_its_point_is_certain(running, params, model, scored):
    terms = {"pose": term("generated_commands", params={"command_name": "ee"})}
    rewards = {"near": term("distance", "project.mdp", params | {"command_name": "ee"})}
    assert running(environment(terms, model=model, rewards=rewards)).contract.goal.scored == scored


def test_a_file_that_was_saved_again_with_sorted_keys_has_lost_its_order(run_folder):
    env = environment({"q": term("joint_pos"), "last": term("last_action")})
    folder = run_folder(env)
    (folder / "params/env.yaml").write_text(yaml.dump(env))
    with pytest.raises(InputError, match="alphabetical order"):
        load_contract(folder, ARM)


def test_an_object_position_with_further_arguments_is_asked_for(run_folder):
    shifted = term("object_position_in_robot_root_frame", "mine.mdp", params={"offset": [0, 0, 0.02]})
    with pytest.raises(InputError, match="what the observation cube"):
        load_contract(run_folder(environment({"cube": shifted})), ARM)
