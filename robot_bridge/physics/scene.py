"""A robot's MJCF, placed in a scene."""

from typing import Literal

import mujoco

from robot_bridge.errors import InputError
from robot_bridge.frames.convert import to_our_frame
from robot_bridge.physics.sensors import add_body_sensors, add_contact_sensors, find_feet
from robot_bridge.robot.description import Robot
from robot_bridge.robot.mjcf import FLOOR, compile_spec, read_spec
from robot_bridge.types import StrPath

TIMESTEP = 0.002
COARSE_TIMESTEP = 0.004  # For a first guess, or for robots that are spread far wider than its error.
PAYLOAD = "payload_mass"
STAND_HEIGHT = 0.2
NO_MASS = 1e-9
SOLVER_ITERATIONS, LINE_SEARCH_ITERATIONS = 100, 50
NO_ISLANDS = mujoco.mjtDisableBit.mjDSBL_ISLAND  # With one robot, the search for them costs more than it saves.
TILE = 0.1  # m
VERTICAL = 0.999  # The least upward share of an axis that counts as vertical.

Scene = Literal["ground", "stand", "free"]
"""On its table or floor; with the trunk clamped clear of the floor; or clamped, with no contacts or joint stops."""


def scene_spec(
    robot: Robot, scene: Scene = "ground", mjcf: StrPath | None = None, visuals: bool = True
) -> mujoco.MjSpec:
    """The robot's own MJCF, or `mjcf` in our frame, with its actuators as written and an empty payload."""
    spec = read_spec(mjcf or robot.mjcf)
    spec.compiler.discardvisual |= not visuals
    if mjcf:
        to_our_frame(spec, robot)
    if scene != "ground" and (floating := find_trunk_joint(spec, robot)) is not None:
        floating.parent.pos[2] += STAND_HEIGHT
        for key in list(spec.keys):
            spec.delete(key)
        spec.delete(floating)
    if scene == "free":
        spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT | mujoco.mjtDisableBit.mjDSBL_LIMIT | NO_ISLANDS
    site = spec.site(robot.payload_site) if robot.payload_site else None
    if site is not None and spec.body(PAYLOAD) is None:
        point_mass = {"mass": NO_MASS, "ipos": (0, 0, 0), "inertia": (1e-13,) * 3, "explicitinertial": True}
        site.parent.add_body(name=PAYLOAD, pos=site.pos, **point_mass)
    return spec


def closed_loop_spec(
    robot: Robot, scene: Scene = "ground", mjcf: StrPath | None = None, table_height: float = 0.0, visuals: bool = True
) -> mujoco.MjSpec:
    """A scene in which a policy can run: with the robot's sensors, a converged solver and room for a payload.

    Args:
        robot: Whose joints the model has.
        scene: Where the robot is put.
        mjcf: A model to use in place of the robot's own. Its objects and sensors stay.
        table_height: How far an arm's table, and what lies on it, is raised, in m.
        visuals: Whether to keep what only a picture needs. Textures and meshes are slow to compile.
    """
    _keep_no_log_file()
    spec = scene_spec(robot, scene, mjcf, visuals)
    if robot.kind == "legged" and scene == "ground" and find_trunk_joint(spec, robot) is None:
        raise InputError("the robot cannot move about.\nGive its trunk a free joint.")
    spec.option.iterations = max(spec.option.iterations, SOLVER_ITERATIONS)
    spec.option.ls_iterations = max(spec.option.ls_iterations, LINE_SEARCH_ITERATIONS)
    spec.option.disableflags |= NO_ISLANDS
    add_sensors(spec, robot)
    if robot.foot_geoms:
        _let_floor_set_friction(spec, robot)
    if mjcf and spec.body(PAYLOAD) is None:
        _add_payload(spec, robot)
    raise_table(spec, robot, table_height)
    return spec


def add_sensors(spec: mujoco.MjSpec, robot: Robot) -> None:
    """Add what `BodySensors` reads: the IMU, the feet, the tip, and an arm's contacts with its table and itself."""
    add_body_sensors(spec, robot)
    if robot.kind == "arm":
        add_contact_sensors(spec, _named(spec, find_root(spec, robot)), _name_floor(spec))


def raise_table(spec: mujoco.MjSpec, robot: Robot, height: float) -> None:
    """Move an arm's table, and the free objects on it, up by `height` m. Other robots have no table."""
    if not height or robot.kind != "arm" or (floor := _name_floor(spec)) is None:
        return
    floor.pos[2] += height
    for joint in spec.joints:
        if joint.type == mujoco.mjtJoint.mjJNT_FREE:
            joint.parent.pos[2] += height
    joints = find_joints(spec, robot)
    model = compile_spec(spec)
    for key, compiled in zip(spec.keys, model.key_qpos.copy(), strict=True):
        compiled[model.jnt_qposadr[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE] + 2] += height
        key.qpos = compiled if len(key.qpos) else []
    # The table is an endless plane, so a high one would cut through a turret that no real table could touch.
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    for joint in joints:
        if abs(data.joint(joint.name).xaxis[2]) < VERTICAL:
            break
        spec.add_exclude(bodyname1=_named(spec, floor.parent).name, bodyname2=_named(spec, joint.parent).name)


def tile_floors(spec: mujoco.MjSpec) -> None:
    """Give plain floors a pattern. Without one, a robot that the camera follows seems to walk on the spot."""
    name, greys = "robot_bridge_tiles", {"rgb1": (0.8, 0.82, 0.85), "rgb2": (0.65, 0.68, 0.72)}
    checker = {"type": mujoco.mjtTexture.mjTEXTURE_2D, "builtin": mujoco.mjtBuiltin.mjBUILTIN_CHECKER}
    spec.add_texture(name=name, width=128, height=128, **checker, **greys)
    material = spec.add_material(name=name, texuniform=True, texrepeat=(1 / TILE, 1 / TILE))
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    for geom in spec.geoms:
        if geom.type == mujoco.mjtGeom.mjGEOM_PLANE and not geom.material:
            geom.material, geom.rgba = name, (1, 1, 1, 1)


def find_root(spec: mujoco.MjSpec, robot: Robot) -> mujoco.MjsBody:
    """The robot's outermost body: an arm's base, or a walker's trunk."""
    body = find_joints(spec, robot)[0].parent
    while body.parent.name != spec.worldbody.name:
        body = body.parent
    return body


def find_trunk_joint(spec: mujoco.MjSpec, robot: Robot) -> mujoco.MjsJoint | None:
    """The free joint on which the robot itself floats, if it does. Other free joints are objects'."""
    return next((joint for joint in find_root(spec, robot).joints if joint.type == mujoco.mjtJoint.mjJNT_FREE), None)


def find_joints(spec: mujoco.MjSpec, robot: Robot) -> list[mujoco.MjsJoint]:
    """The model's joint for each of the robot's, by name or alias."""
    found = {robot.find_joint(joint.name): joint for joint in spec.joints}
    if missing := [name for index, name in enumerate(robot.joint_names) if index not in found]:
        names = ", ".join(joint.name for joint in spec.joints) or "none"
        raise InputError(
            f"the model has no joint named {', '.join(missing)}; its joints are {names}.\n"
            f"Use a model of the {robot.title}, or rename its joints."
        )
    return [found[index] for index in range(len(robot.joints))]


def make_friction_stick(joint: mujoco.MjsJoint, timestep: float) -> None:
    """MuJoCo's default `frictionloss` creeps under load, while a real gearbox holds."""
    joint.solimp_friction = [0.9999, 0.9999, 0.001, 0.5, 2]
    joint.solref_friction = [2 * timestep, 1]


def _keep_no_log_file() -> None:
    """MuJoCo would note each run that diverges in the working folder, though the results list them as faults."""
    config = mujoco.MjLogConfig.get()
    if config.logto_file and config.logfile == "MUJOCO_LOG.TXT":
        config.logto_file = False
        config.set()


def _named(spec: mujoco.MjSpec, body: mujoco.MjsBody) -> mujoco.MjsBody:
    """Sensors and exclusions refer to bodies by name, which MJCF leaves optional."""
    if not body.name:
        body.name = f"robot_bridge_body_{sum(bool(other.name) for other in spec.bodies)}"
    return body


def _name_floor(spec: mujoco.MjSpec) -> mujoco.MjsGeom | None:
    """The geom that is called FLOOR, or else the first plane or height field, which takes that name."""
    grounds = (mujoco.mjtGeom.mjGEOM_PLANE, mujoco.mjtGeom.mjGEOM_HFIELD)
    floor = spec.geom(FLOOR) or next((geom for geom in spec.geoms if geom.type in grounds), None)
    if floor is None or floor.name == FLOOR:
        return floor
    for pair in spec.pairs:
        pair.geomname1, pair.geomname2 = (FLOOR if n == floor.name else n for n in (pair.geomname1, pair.geomname2))
    for sensor in spec.sensors:
        if (sensor.objtype, sensor.objname) == (mujoco.mjtObj.mjOBJ_GEOM, floor.name):
            sensor.objname = FLOOR
        if (sensor.reftype, sensor.refname) == (mujoco.mjtObj.mjOBJ_GEOM, floor.name):
            sensor.refname = FLOOR
    floor.name = FLOOR
    return floor


def _let_floor_set_friction(spec: mujoco.MjSpec, robot: Robot) -> None:
    """MuJoCo takes the larger of two equal geoms' frictions, so a grippy foot would hide a slippery floor."""
    if (floor := _name_floor(spec)) is None:
        raise InputError("the model has no floor.\nGive the scene file that includes the robot.")
    for foot in find_feet(spec, robot):
        if foot.priority >= floor.priority:
            floor.friction[0] = max(foot.friction[0], floor.friction[0] if foot.priority == floor.priority else 0)
            foot.priority, foot.friction[0] = floor.priority, 0


def _add_payload(spec: mujoco.MjSpec, robot: Robot) -> None:
    """Carry it where our own model does, if the model has that link."""
    own_spec = scene_spec(robot)
    own = own_spec.body(PAYLOAD)
    if own is not None and (link := spec.body(own.parent.name)) is not None:
        link.add_body(
            name=PAYLOAD, pos=own.pos, ipos=own.ipos, mass=own.mass, inertia=own.inertia, explicitinertial=True
        )
