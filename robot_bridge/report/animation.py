"""Runs of a simulated robot, as the shapes and poses that `templates/player.js` draws."""

from typing import Any, TypeAlias

import mujoco
import numpy as np

from robot_bridge.evaluate.clips import Clip
from robot_bridge.evaluate.evaluator import PolicyTest
from robot_bridge.evaluate.scored_runs import ScoredRun
from robot_bridge.evaluate.verdicts import commands_text
from robot_bridge.evaluate.worlds import UNCHANGED
from robot_bridge.physics.scene import find_root
from robot_bridge.policy.contract import GOAL
from robot_bridge.policy.joints import frame_of
from robot_bridge.report.shapes import shape_of, visible_geoms
from robot_bridge.robot.mjcf import FLOOR, compile_spec
from robot_bridge.types import Array

Animation: TypeAlias = dict[str, Any]
"""The `shapes` of a scene and the `clips` in which they move, for the page's `ui.player`."""

DECIMALS = 4  # A tenth of a millimetre.


def animation_of(test: PolicyTest, scene: mujoco.MjSpec) -> Animation | None:
    """A policy's clips in the `scene` that it was simulated in. None if there is nothing to draw."""
    robot, contract = test.runs.robot, test.runs.policy.contract
    model = compile_spec(scene)
    geoms = visible_geoms(model)
    if not (test.clips and len(geoms)):
        return None
    root, data = find_root(scene, robot).id, mujoco.MjData(model)
    own_geoms = geoms[model.body_rootid[model.geom_bodyid[geoms]] == root]
    bodies = np.unique(model.geom_bodyid[geoms])

    def played(clip: Clip) -> dict[str, Any]:
        poses, places = _poses(model, data, clip.qpos)
        has_goal = contract.goal.scored and set(GOAL) <= set(contract.command_names)
        goal = np.array([clip.run.commands.get(name, 0.0) for name in GOAL])
        follow = poses[:, root, :3] * (1, 1, 0) if robot.kind == "legged" else np.zeros((len(poses), 3))
        framed = own_geoms if len(own_geoms) else geoms
        centre, radius = _bounding_sphere(places[:, framed] - follow[:, None], model.geom_rbound[framed])
        return {
            "label": _label(clip.run),
            "caption": _caption(clip.run),
            "t": clip.t.round(DECIMALS).tolist(),
            "poses": poses[:, bodies].round(DECIMALS).tolist(),
            "look_at": (follow + centre).round(DECIMALS).tolist(),
            "radius": radius,
            "goal": frame_of(contract, robot).point_to_ours(goal).tolist() if has_goal else None,
        }

    floor = scene.geom(FLOOR)
    return {
        "shapes": [shape_of(model, geom) for geom in geoms],
        "bodies": bodies.tolist(),
        "floor": None if floor is None else float(floor.pos[2]),
        "clips": [played(clip) for clip in test.clips],
    }


def _poses(model: mujoco.MjModel, data: mujoco.MjData, qpos: Array) -> tuple[Array, Array]:
    """For each frame, every body's position and quaternion, and every geom's position."""
    poses, places = np.empty((len(qpos), model.nbody, 7)), np.empty((len(qpos), model.ngeom, 3))
    for frame, pose in enumerate(np.where(np.isfinite(qpos), qpos, model.qpos0)):  # A run may have diverged.
        data.qpos = pose
        mujoco.mj_kinematics(model, data)
        poses[frame, :, :3], poses[frame, :, 3:], places[frame] = data.xpos, data.xquat, data.geom_xpos
    return poses, places


def _bounding_sphere(places: Array, radii: Array) -> tuple[Array, float]:
    """The centre and radius that hold spheres of `radii` at `places`, of shape (frames, spheres, 3)."""
    low, high = (places - radii[:, None]).min(axis=(0, 1)), (places + radii[:, None]).max(axis=(0, 1))
    centre = (low + high) / 2
    return centre, float((np.linalg.norm(places - centre, axis=2) + radii).max())


def _label(run: ScoredRun) -> str:
    outcome = {True: "passes", False: "falls" if run.fell else "fails", None: "is not scored"}[run.passed]
    return f"A run that {outcome}" if run.world == UNCHANGED.name else f"{run.world}: {outcome}"


def _caption(run: ScoredRun) -> str:
    robot = "The best-estimate robot" if run.plant is None else f"Simulated robot {run.plant}"
    rounded = {name: round(value, 3) for name, value in run.commands.items()}
    return f"{robot}, with {commands_text(rounded)}." if rounded else f"{robot}."
