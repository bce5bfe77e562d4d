"""A contract from an Isaac Lab run's `env.yaml`, with the `agent.yaml` beside it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from robot_bridge.errors import InputError
from robot_bridge.files import validated
from robot_bridge.policy.contract import OBJECT
from robot_bridge.policy.formats.draft import Draft, Known, ask_for
from robot_bridge.policy.formats.files import read_draft
from robot_bridge.policy.formats.isaaclab.actions import read_action
from robot_bridge.policy.formats.isaaclab.agent import Agent, read_agent, symmetric
from robot_bridge.policy.formats.isaaclab.articulation import Articulation, find_joints, find_model, model_path
from robot_bridge.policy.formats.isaaclab.observations import Observations
from robot_bridge.policy.formats.isaaclab.schema import ActionCfg, AssetCfg, EnvCfg
from robot_bridge.policy.formats.isaaclab.task import placement_notes, read_goal
from robot_bridge.policy.formats.mjlab import is_mjlab_env, read_mjlab_env
from robot_bridge.policy.formats.names import rate_of
from robot_bridge.policy.formats.trained_model import ASK_FOR_FRAME, TrainedModel, is_model_file, known_model
from robot_bridge.policy.formats.yaml_reader import require_written_order
from robot_bridge.policy.network import Network


def read(content: dict[str, Any], path: Path, known: Known) -> Draft:
    """What the two files say, with a gap for each thing that only the project's code or model could tell."""
    if is_mjlab_env(content):
        return read_mjlab_env(content, path)
    env = validated(EnvCfg, content, path, "Isaac Lab environment")
    draft = Draft(str(path), {"rate": rate_of(env.sim.dt * env.decimation)})
    actions = {label: term for label, term in (env.actions or {}).items() if term}
    if not env.observations or not actions:
        gap = (
            "its observations and actions, which only the code of a direct environment has: give `contract` a whole "
            "contract. robot-bridge inspect can write one to fill in"
        )
        draft.gaps = dict.fromkeys(("observations", "action"), gap)
        return draft

    require_written_order(content, path)
    name = next(iter(actions.values())).asset_name
    asset = validated(AssetCfg, env.scene.get(name), f"scene.{name} in {path}", "Isaac Lab articulation")
    patterns = _joint_patterns(asset, [term for term in actions.values() if term.asset_name == name])
    model = find_model(asset, patterns, path.parent, known)
    if model is None and not known.states("frame") and (frame := _described(path).get("frame")):
        model = known_model(frame)
    _add_frame(draft, asset, model, known)
    joints = find_joints(asset, patterns, model, known) or {name: name for name in _described(path).get("joints", ())}
    if not joints:
        draft.gaps |= dict.fromkeys(("joints", "observations", "action"), _ask_for_joints(patterns, known))
        return draft

    robot = Articulation(name, asset, joints, _limits(joints, model))
    agent = _agent(draft, path.with_name("agent.yaml"), env, known)
    observations = Observations(env, robot, agent, path)
    action, action_gaps = read_action(actions, robot, agent)
    draft.gaps |= observations.gaps | action_gaps
    draft.notes += placement_notes(env, asset, observations.objects, path)
    draft.parts |= {
        "joints": list(joints.values()),
        "default_pose": robot.default_pose(list(joints)),
        "observations": observations.terms,
        "history_layout": observations.layout,
        "action": action,
        "commands": observations.commands,
    }
    if agent.observation_clip:
        draft.parts["observation_clip"] = symmetric(agent.observation_clip)
    if observations.poses:
        _add_goal(draft, read_goal(env, observations.poses[0], bool(observations.objects), path), asset, known)
    if known.network:
        _fit_to_export(draft, agent, known.network)
    return draft


def _joint_patterns(asset: AssetCfg, actions: list[ActionCfg]) -> list[str]:
    actuators = [pattern for one in asset.actuators.values() if one for pattern in one.joint_names_expr]
    driven = [pattern for term in actions for pattern in term.joint_names]
    return list(dict.fromkeys([*asset.init_state.joint_pos, *actuators, *driven]))


def _add_frame(draft: Draft, asset: AssetCfg, model: TrainedModel | None, known: Known) -> None:
    if model:
        draft.parts["frame"] = model.frame
    else:
        what = f"the zeros and directions of {model_path(asset) or 'its model'}"
        is_published = known.robot is None or known.robot.name in ("so101", "so100")
        example = (
            ASK_FOR_FRAME if is_published else '{"frame": "MODEL.urdf"}, or {"frame": {}} if they are the robot\'s'
        )
        draft.gaps["frame"] = ask_for(what, example)


def _add_goal(draft: Draft, goal: dict[str, Any], asset: AssetCfg, known: Known) -> None:
    draft.parts["goal"] = goal
    if goal["body"] == OBJECT or known.states("goal.scored"):
        return
    if not goal.get("scored", True):
        draft.notes.append(
            "The run's rewards do not say which point was brought to the goal, so the goal is not scored. "
            'State it in the contract: {"goal": {"body": "NAME", "offset": [0, 0, 0], "scored": true}}.'
        )
    elif draft.parts.get("frame") == "so101" and not is_model_file(model_path(asset)):
        goal["scored"] = False
        draft.notes.append(
            "Some USD copies of the SO-101 stand a quarter turn round, so the goal is not scored. "
            'If straight ahead was +x in training, state {"goal": {"scored": true}} in the contract.'
        )


def _limits(joints: dict[str, str], model: TrainedModel | None) -> dict[str, tuple[float, float]]:
    """By the trainer's names, which need not be the model's if the user stated the frame."""
    by_our_name = {model.joints[name]: span for name, span in model.limits.items()} if model else {}
    return {theirs: by_our_name[ours] for theirs, ours in joints.items() if ours in by_our_name}


def _described(path: Path) -> dict[str, Any]:
    """What the run's IO descriptors say, if it has any. They have the joints' order, and limits that show a frame."""
    descriptors = path.parent.parent / "io_descriptors" / "IO_descriptors.yaml"
    with suppress(InputError):  # What they would have told is then asked for.
        return read_draft(descriptors).parts
    return {}


def _ask_for_joints(patterns: list[str], known: Known) -> str:
    robot = f"the {known.robot.title}" if known.robot else "the robot"
    return ask_for(
        f"which of {robot}'s joints are meant by {', '.join(patterns)}, and in what order",
        '{"joints": {"ITS NAME": "THE ROBOT\'S NAME", ...}}, in the order of robot.joint_names in Isaac Lab',
    )


def _agent(draft: Draft, path: Path, env: EnvCfg, known: Known) -> Agent:
    if path.is_file():
        return read_agent(path, env.is_version_3)
    if not known.states("action.clip"):
        draft.notes.append(
            f"There is no {path}, so the actions are not clipped. If training clipped them, put that file there."
        )
    return Agent()


def _fit_to_export(draft: Draft, agent: Agent, network: Network) -> None:
    """Only rsl_rl has an exporter, so other libraries' users export a network with or without what surrounds it."""
    if means := [name for name in agent.mean_outputs if name in network.outputs]:
        draft.parts["action"]["output"] = means[0]
    if agent.normalised_by:
        from robot_bridge.policy.writing import normalises_its_input

        if not normalises_its_input(network.model):
            example = {"normalisation": {"mean": ["..."], "std": ["..."], "clip": symmetric(agent.normalised_clip)}}
            draft.gaps["normalisation"] = ask_for(
                f"the normaliser of its observations, which agent.yaml turns on with {agent.normalised_by} and which "
                "the network does not start with",
                f"{json.dumps(example)}, or export the network with its normaliser. If that is folded into the first "
                "layer, give a mean of 0 and a std of 1",
            )
