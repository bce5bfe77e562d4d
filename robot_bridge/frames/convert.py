"""Turns somebody else's MjSpec into our frame, so that nothing further in has to know of theirs."""

import logging

import mujoco
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.frames.frame import Frame
from robot_bridge.frames.match import ModelMatch, match_model
from robot_bridge.robot.description import Robot
from robot_bridge.robot.mjcf import compile_spec

logger = logging.getLogger(__name__)

OBJECT = mujoco.mjtObj


def to_our_frame(spec: mujoco.MjSpec, robot: Robot) -> Frame:
    """Change `spec`, a model of `robot`, so that it has our frame. Returns the frame that it had.

    Its angles, controls, ranges and keyframes get our zeros and directions. An arm's whole scene moves so that the base
    is where ours is. Joints and links answer to our names, and sites that the robot's description names are added.
    The mechanism stays as it was. A joint's `qpos0` is the angle at which it is drawn, which need not be 0 afterwards.

    Raises:
        InputError: The model has other geometry, or a zero that nothing in it shows.
    """
    model = compile_spec(spec)
    match = match_model(model, robot)
    frame = match.frame
    if robot.kind == "legged" and any(frame.base_quaternion[1:]):
        raise InputError(
            f"the model's trunk does not face as the {robot.title}'s does: {frame.summary()}.\n"
            "Give the body with the free joint x forward, y left and z up."
        )
    moves = robot.kind == "arm" and not frame.has_our_base
    # Adding anything to a spec clears its ids.
    joints, bodies = ({element.id: element for element in elements} for elements in (spec.joints, spec.bodies))
    convert_joints(spec, model, match, robot)
    for name in filter(None, (robot.tip_site, robot.payload_site)):
        if spec.site(name) is None:
            body, position, quaternion = match.site(name)
            bodies[body].add_site(name=name, pos=position, quat=quaternion, group=3)
    if moves:
        move_scene(spec, model, frame)
    for index, (name, joint) in enumerate(zip(robot.joint_names, match.joints, strict=True)):
        if robot.find_joint(joints[joint].name) != index:
            _rename(spec, OBJECT.mjOBJ_JOINT, joints[joint], name)
    for name, body in match.bodies.items():
        if name and spec.body(name) is None:
            _rename(spec, OBJECT.mjOBJ_BODY, bodies[body], name)
    if moves or not frame.has_our_joints:
        logger.info("The model was converted to our frame: %s.", frame.summary())
    return frame


def convert_joints(spec: mujoco.MjSpec, model: mujoco.MjModel, match: ModelMatch, robot: Robot) -> None:
    """Give our zeros and directions to the joints, actuators and keyframes of `spec`, which compiled to `model`."""
    require_convertible(model, match, robot)
    angle_unit = np.degrees(1.0) if spec.compiler.degree else 1.0
    joints = {joint.id: joint for joint in spec.joints}
    for name in match.frame.changed_joints:
        index = match.joints[robot.joint_names.index(name)]
        sign, zero = match.frame.directions.get(name, 1), match.frame.zeros.get(name, 0.0)
        joint = joints[index]
        position, speed = model.jnt_qposadr[index], model.jnt_dofadr[index]
        joint.axis = sign * joint.axis
        joint.ref = (sign * model.qpos0[position] + zero) * angle_unit
        joint.springref = (sign * model.qpos_spring[position] + zero) * angle_unit
        joint.actfrcrange = np.sort(sign * joint.actfrcrange)
        if model.jnt_limited[index]:
            joint.range = np.sort(sign * model.jnt_range[index] + zero) * angle_unit
        for key in spec.keys:
            key.qpos, key.qvel = _changed(key.qpos, position, sign, zero), _changed(key.qvel, speed, sign, 0.0)
        on_joints = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT
        for driver in np.flatnonzero(on_joints & (model.actuator_trnid[:, 0] == index)):
            actuator = spec.actuators[driver]
            takes_angle = model.actuator_biasprm[driver, 1] < 0
            shift = zero * model.actuator_gear[driver, 0] if takes_angle else 0.0
            actuator.forcerange = np.sort(sign * actuator.forcerange)
            if not actuator.inheritrange and actuator.ctrlrange.any():
                actuator.ctrlrange = np.sort(sign * actuator.ctrlrange + shift)
            for key in spec.keys:
                key.ctrl = _changed(key.ctrl, model.actuator_ctrladr[driver], sign, shift, size=model.nu)
                if model.actuator_actnum[driver]:
                    key.act = _changed(key.act, model.actuator_actadr[driver], sign, shift, size=model.na)


def _changed(values: mujoco.MjDoubleVec, place: int, sign: int, shift: float, size: int = 0) -> list[float]:
    """A keyframe may leave values out. MuJoCo then takes zeros, which are written out up to `size`, or the model's."""
    changed = [*values] + [0.0] * (size - len(values))
    if place < len(changed):
        changed[place] = sign * changed[place] + shift
    return changed


def require_convertible(model: mujoco.MjModel, match: ModelMatch, robot: Robot) -> None:
    """Raise InputError if a tendon or an equality would change its meaning with the angles of the joints."""
    in_tendons = model.wrap_objid[model.wrap_type == mujoco.mjtWrap.mjWRAP_JOINT]
    of_joints = model.eq_type == mujoco.mjtEq.mjEQ_JOINT
    in_equalities = np.r_[model.eq_obj1id[of_joints], model.eq_obj2id[of_joints]]
    for name in match.frame.changed_joints:
        joint = match.joints[robot.joint_names.index(name)]
        # An equality counts from where the joint is drawn, so only a reversal upsets it.
        if joint in in_tendons or (joint in in_equalities and match.frame.directions.get(name) == -1):
            raise InputError(
                f"the model's joint {model.joint(joint).name} does not have our zero and direction, and a tendon or "
                "an equality depends on its angle.\nUse a copy of the model without that."
            )


def move_scene(spec: mujoco.MjSpec, model: mujoco.MjModel, frame: Frame) -> None:
    """Move all that is in `spec`, which compiled to `model`, from the coordinates of `frame` into ours."""
    world = spec.worldbody
    parts = [*world.frames, *world.bodies, *world.geoms, *world.sites, *world.cameras, *world.lights]
    outermost = [part for part in parts if part.frame is None]
    mover = world.add_frame(pos=frame.base_position, quat=frame.base_quaternion)
    for part in outermost:
        part.set_frame(mover)
    spec.option.gravity = (frame.rotation @ spec.option.gravity).round(4)
    for key in spec.keys:
        qpos, qvel = np.array(key.qpos), np.array(key.qvel)
        for joint in np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_FREE):
            position, speed = model.jnt_qposadr[joint], model.jnt_dofadr[joint]
            if position + 7 <= len(qpos):
                place, turn = qpos[position : position + 3], qpos[position + 3 : position + 7]
                place[:] = frame.point_to_ours(place)
                mujoco.mju_mulQuat(turn, np.array(frame.base_quaternion), turn.copy())
            if speed + 3 <= len(qvel):
                qvel[speed : speed + 3] = frame.rotation @ qvel[speed : speed + 3]
        key.qpos, key.qvel = qpos, qvel
        key.mpos, key.mquat = [], []  # Mocap bodies then start where they are drawn, which has moved.


def _rename(spec: mujoco.MjSpec, kind: mujoco.mjtObj, element: mujoco.MjsJoint | mujoco.MjsBody, name: str) -> None:
    """MjSpec refers to elements by name, and does not follow a change of name."""
    old, element.name = element.name, name
    is_joint = kind == OBJECT.mjOBJ_JOINT
    kinds = (kind,) if is_joint else (kind, OBJECT.mjOBJ_XBODY)
    transmission = mujoco.mjtTrn.mjTRN_JOINT if is_joint else mujoco.mjtTrn.mjTRN_BODY
    references = [(actuator, "target") for actuator in spec.actuators if actuator.trntype == transmission]
    references += [(sensor, "objname") for sensor in spec.sensors if sensor.objtype in kinds]
    references += [(sensor, "refname") for sensor in spec.sensors if sensor.reftype in kinds]
    for equality in spec.equalities:
        if (equality.type == mujoco.mjtEq.mjEQ_JOINT) if is_joint else equality.objtype in kinds:
            references += [(equality, "name1"), (equality, "name2")]
    if not is_joint:
        references += [(exclude, side) for exclude in spec.excludes for side in ("bodyname1", "bodyname2")]
        references += [(viewer, "targetbody") for viewer in (*spec.cameras, *spec.lights)]
    for owner, attribute in references:
        if old and getattr(owner, attribute) == old:
            setattr(owner, attribute, name)
