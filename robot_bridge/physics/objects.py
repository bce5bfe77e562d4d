"""The object that an arm picks up: a scene's own, or else a cube."""

from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco.batch import Batch

from robot_bridge.errors import InputError
from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.physics.scene import find_root
from robot_bridge.policy.contract import OBJECT_SENSOR
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.robot.description import Robot
from robot_bridge.robot.mjcf import FLOOR
from robot_bridge.types import Array

CUBE = "robot_bridge_cube"
CUBE_SIDE, CUBE_MASS = 0.03, 0.02  # m, kg
CUBE_REACH = 0.55  # Of the way out to where the tip is at home.
USUAL_NAMES = ("object", "cube")
FIRM_FRICTION = 10  # MuJoCo's impratio.
WITH_TORSION = 4  # A contact's dimensions. Real fingertips have area, so a pinched object does not swivel.


def add_object(spec: mujoco.MjSpec, robot: Robot) -> None:
    """Give the scene a cube on its table, unless it has an object, and a sensor for that object's position."""
    if robot.kind != "arm" or not robot.is_gripper.any():
        raise InputError(f"the {robot.title} has no gripper to lift with.\nChoose another task.")
    # With MuJoCo's default contacts, a pinched object creeps out of the firmest grip within seconds.
    spec.option.cone, spec.option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, max(spec.option.impratio, FIRM_FRICTION)
    if spec.sensor(OBJECT_SENSOR) is not None:
        return
    body = _own_object(spec, robot) or _add_cube(spec, robot)
    spec.add_sensor(
        name=OBJECT_SENSOR, type=mujoco.mjtSensor.mjSENS_FRAMEPOS, objtype=mujoco.mjtObj.mjOBJ_BODY, objname=body.name
    )


def object_body(model: mujoco.MjModel) -> int | None:
    """The ID of the body that the scene's object sensor watches, if it has one."""
    sensor = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_SENSOR, OBJECT_SENSOR)
    if sensor < 0:
        return None
    watched = int(model.sensor_objid[sensor])
    owners = {mujoco.mjtObj.mjOBJ_SITE: model.site_bodyid, mujoco.mjtObj.mjOBJ_GEOM: model.geom_bodyid}
    kind = mujoco.mjtObj(model.sensor_objtype[sensor])
    return int(model.body_rootid[owners[kind][watched] if kind in owners else watched])


def apply_object(batch: Batch, robots: Array, params: Sequence[RobotParams]) -> None:
    """Give the object each robot's `object_mass` and `object_friction`, if set. Call after `apply_bodies`."""
    model = batch.model
    if (root := object_body(model)) is None:
        return
    bodies = np.flatnonzero(model.body_rootid == root)
    geoms = np.flatnonzero(np.isin(model.geom_bodyid, bodies))
    for index, own in zip(robots, params, strict=True):
        mass, friction = own.world["object_mass"], own.world["object_friction"]
        for name in ("body_mass", "body_inertia") if mass else ():
            batch.expand(name)[index, bodies] *= mass / model.body_subtreemass[root]
        batch.expand("geom_friction")[index, geoms, 0] = friction or model.geom_friction[geoms, 0]
        # Between equals MuJoCo takes the larger friction, so grippy fingers would hide a slippery object.
        priority = model.geom_priority.max() + 1 if friction else model.geom_priority[geoms]
        batch.expand("geom_priority")[index, geoms] = priority


def _own_object(spec: mujoco.MjSpec, robot: Robot) -> mujoco.MjsBody | None:
    free = [joint.parent for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE]
    free = [body for body in free if body != find_root(spec, robot)]
    chosen = free if len(free) < 2 else [body for body in free if body.name.casefold() in USUAL_NAMES]
    if free and len(chosen) != 1:
        raise InputError(
            f"the scene has {len(free)} free bodies, and does not say which is to be lifted.\n"
            f'Add this sensor: <framepos name="{OBJECT_SENSOR}" objtype="body" objname="NAME"/>'
        )
    if chosen and not chosen[0].name:
        chosen[0].name = USUAL_NAMES[0]
    return chosen[0] if chosen else None


def _add_cube(spec: mujoco.MjSpec, robot: Robot) -> mujoco.MjsBody:
    if (table := spec.geom(FLOOR)) is None:
        raise InputError("the model has no table for a cube.\nGive the scene file that includes the robot.")
    tip, _ = kinematics_of(robot).tip_pose(robot.home)
    cube = spec.worldbody.add_body(name=CUBE, pos=(*(CUBE_REACH * tip[:2]), table.pos[2] + CUBE_SIDE / 2))
    cube.add_freejoint()
    shape = {"type": mujoco.mjtGeom.mjGEOM_BOX, "size": np.full(3, CUBE_SIDE / 2), "mass": CUBE_MASS}
    cube.add_geom(name=CUBE, **shape, condim=WITH_TORSION, contype=1, conaffinity=1, rgba=(0.85, 0.2, 0.2, 1))
    return cube
