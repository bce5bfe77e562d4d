"""Each kind of observation term: how wide it is, what it needs, and how it is read."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robot_bridge.errors import InputError
from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.policy.contract import GOAL, IMAGE, Contract, Term, plain_word
from robot_bridge.policy.goal import goal_point, goal_title
from robot_bridge.policy.joints import JointMap
from robot_bridge.policy.rotations import quaternion_of
from robot_bridge.robot.description import Robot
from robot_bridge.robot.state import State
from robot_bridge.types import Array


@dataclass(slots=True)
class Tick:
    """All that a term may read. In a batch, arrays have a leading axis of robots: index them with `[..., i]`.

    Attributes:
        state: The robot's readings.
        count: Ticks since the reset. It has the shape (robots, 1) once only part of a batch has been reset.
        commands: Commands and outside values, in the order of `Contract.command_names`.
        action: The last action, after the contract's clip.
        target: The last target of each of the robot's joints, in rad.
    """

    state: State
    count: int | Array
    commands: Array
    action: Array
    target: Array


TermReader = Callable[[Tick], ArrayLike | None]


class TermSignal(NamedTuple):
    """A term on one robot. Its reading is `gain * read(tick)[columns] + bias`, where `read` gives `width` values."""

    read: TermReader
    width: int
    columns: Array | None = None
    gain: Array | float = 1.0
    bias: Array | float = 0.0


class TermKind(NamedTuple):
    """What a term's `kind` stands for.

    Attributes:
        signal: Sets the term up for a robot.
        width: How many values it has; None where the term or the robot decides.
        needs: The keys of `PARTS`, and the names of the user's own sensors, that it reads.
        cameras: Those whose pictures it reads.
    """

    signal: Callable[[Term, JointMap], TermSignal]
    width: int | None = None
    needs: tuple[str, ...] = ()
    cameras: tuple[str, ...] = ()


PARTS = {
    "gyro": "IMU",
    "accelerometer": "IMU",
    "gravity": "IMU",
    "contacts": "foot switches",
    "tip": "tip site",
    "gripper": "gripper",
    "duty": "servos",
}
"""Each built-in reading that not every robot has, and the part that gives it."""


def lacking_parts(term: Term, robot: Robot) -> list[str]:
    """The built-in parts that the term reads and the robot does not have."""
    fitted = {"IMU": robot.imu_site, "foot switches": robot.foot_geoms, "tip site": robot.tip_site, "servos": True}
    fitted["gripper"] = bool(robot.is_gripper.any())
    return sorted({PARTS[need] for need in KINDS[term.kind].needs if need in PARTS and not fitted[PARTS[need]]})


def sensors_read(contract: Contract) -> set[str]:
    """The fields of `State`, and the keys of `State.extra`, that the contract's terms read besides the joints."""
    named = {term.sensor for term in contract.observations if term.sensor}
    return named | {need for term in contract.observations for need in KINDS[term.kind].needs} - {"tip", "gripper"}


def cameras_read(contract: Contract) -> list[str]:
    """The cameras that the user's own terms read, apart from image terms."""
    return [camera for term in contract.observations for camera in KINDS[term.kind].cameras]


def _per_joint(read: TermReader, *, is_speed: bool = False) -> TermKind:
    def signal(term: Term, joints: JointMap) -> TermSignal:
        names = term.joints or (joints.contract.action.joints if term.kind == "last_target" else None) or ()
        # A null among the joints stands for a passive one, which has no encoder and reads 0.
        columns = joints.indices([0 if name is None else name for name in names])
        measured = np.array([name is not None for name in names] or [True])
        bias = -joints.gain * joints.default_pose if term.relative else joints.bias
        gains, biases = joints.gain[columns] * measured, bias[columns] * measured
        return TermSignal(read, len(joints.gain), columns, gains, 0.0 if is_speed else biases)

    return TermKind(signal)


def _joint_load(term: Term, joints: JointMap) -> TermSignal:
    columns = joints.indices(term.joints)
    return TermSignal(lambda tick: tick.state.duty, len(joints.gain), columns, np.sign(joints.gain[columns]))


def _gripper_load(term: Term, joints: JointMap) -> TermSignal:
    jaw = next(index for index, joint in enumerate(joints.robot.joints) if joint.gripper)
    return TermSignal(lambda tick: tick.state.duty, len(joints.gain), np.array([jaw]), gain=-1.0)  # Closing is down.


def _past_action(term: Term, joints: JointMap) -> TermSignal:
    driven = joints.driven.tolist()
    columns = np.array([driven.index(joint) for joint in joints.indices(term.joints)]) if term.joints else None
    return TermSignal(lambda tick: tick.action, len(driven), columns)


def _named(term: Term, joints: JointMap) -> TermSignal:
    names = joints.contract.command_names
    return TermSignal(lambda tick: tick.commands, len(names), np.array([names.index(name) for name in term.names]))


def _contacts(term: Term, joints: JointMap) -> TermSignal:
    return TermSignal(lambda tick: tick.state.contacts, len(joints.robot.foot_geoms))


def _constant(term: Term, joints: JointMap) -> TermSignal:
    return TermSignal(lambda tick: 0.0, term_width(term, joints.contract) or 1)


def _own_sensor(term: Term, joints: JointMap) -> TermSignal:
    name = str(term.sensor)
    return TermSignal(lambda tick: tick.state.extra[name], term.width or 1)


def _phase(term: Term, joints: JointMap) -> TermSignal:
    step, start = 2 * math.pi / ((term.period or 1) * joints.contract.rate), 2 * math.pi * term.shift
    drivers = [joints.contract.command_names.index(name) for name in term.names]

    def read(tick: Tick) -> ArrayLike:
        angle = step * tick.count + start
        running = tick.count > 0 if term.starts_at_zero else True
        if drivers:
            is_driven = tick.commands[..., drivers].any(axis=-1, keepdims=True)
            return (running & is_driven) * np.hstack([np.cos(angle), np.sin(angle)])
        if isinstance(angle, float):  # Several times quicker than NumPy, on the path of every real tick.
            return (math.cos(angle), math.sin(angle)) if running else (0.0, 0.0)
        return np.where(running, np.hstack([np.cos(angle), np.sin(angle)]), 0.0)

    return TermSignal(read, 2, np.array([1, 0] if term.sine_first else [0, 1]))


def _tip(term: Term, joints: JointMap) -> TermSignal:
    kinematics, frame = kinematics_of(joints.robot), joints.frame
    base_rotation, base_position = frame.rotation, np.array(frame.base_position)

    def read(tick: Tick) -> Array:
        place, rotation = kinematics.tip_pose(tick.state.position)
        place = (place - base_position) @ base_rotation
        if term.kind == "tip_position":
            return place
        return np.concatenate([place, quaternion_of(base_rotation.T @ rotation)], axis=-1)

    if term.kind == "tip_position":
        return TermSignal(read, 3)
    return TermSignal(read, 7, np.array([0, 1, 2, *(3 + "wxyz".index(part) for part in term.quaternion)]))


def _object_from_tip(term: Term, joints: JointMap) -> TermSignal:
    kinematics, frame = kinematics_of(joints.robot), joints.frame
    base_rotation, base_position = frame.rotation, np.array(frame.base_position)
    columns = [joints.contract.command_names.index(name) for name in term.names]

    def read(tick: Tick) -> Array:
        place, rotation = kinematics.tip_pose(tick.state.position)
        offset = tick.commands[..., columns] - (place - base_position) @ base_rotation
        return offset if term.axes == "base" else np.einsum("...i,...ij->...j", offset, base_rotation.T @ rotation)

    return TermSignal(read, 3)


def _goal_error(term: Term, joints: JointMap) -> TermSignal:
    contract, robot = joints.contract, joints.robot
    if goal_point(contract, robot, robot.home) is None:
        raise InputError(
            f"a goal_error term cannot place {goal_title(contract)} on the {robot.title}.\n"
            "Name one of its bodies or sites as the goal's body."
        )
    goal = [contract.command_names.index(name) for name in GOAL]
    return TermSignal(lambda tick: tick.commands[..., goal] - goal_point(contract, robot, tick.state.position), 3)


def _image(term: Term, joints: JointMap) -> TermSignal:
    raise TypeError("an image is no row of numbers: ImageObserver builds it")


def _fixed(read: TermReader, width: int, needs: Sequence[str] = ()) -> TermKind:
    return TermKind(lambda term, joints: TermSignal(read, width), width, tuple(needs))


KINDS = {
    "joint_position": _per_joint(lambda tick: tick.state.position),
    "joint_speed": _per_joint(lambda tick: tick.state.speed, is_speed=True),
    "joint_load": TermKind(_joint_load, needs=("duty",)),
    "gripper_load": TermKind(_gripper_load, 1, ("duty", "gripper")),
    "last_target": _per_joint(lambda tick: tick.target),
    "gyro": _fixed(lambda tick: tick.state.gyro, 3, ["gyro"]),
    "accelerometer": _fixed(lambda tick: tick.state.accelerometer, 3, ["accelerometer"]),
    "gravity": _fixed(lambda tick: tick.state.gravity, 3, ["gravity"]),
    "contacts": TermKind(_contacts, needs=("contacts",)),
    "sensor": TermKind(_own_sensor),
    "command": TermKind(_named),
    "external": TermKind(_named),
    "past_action": TermKind(_past_action),
    "phase": TermKind(_phase, 2),
    "tip_position": TermKind(_tip, 3, ("tip",)),
    "tip_pose": TermKind(_tip, 7, ("tip",)),
    "object_from_tip": TermKind(_object_from_tip, 3, ("tip",)),
    IMAGE: TermKind(_image),
    "goal_error": TermKind(_goal_error, 3),
    "tick": _fixed(lambda tick: tick.count, 1),
    "constant": TermKind(_constant),
}
BUILT_IN_KINDS = frozenset(KINDS)


def register_term(
    kind: str, read: TermReader, *, width: int, needs: Sequence[str] = (), cameras: Sequence[str] = ()
) -> None:
    """Add a kind of observation term, which contracts can then use like a built-in one.

    Args:
        kind: Its name in a contract.
        read: Gives its values from a `Tick`, with the shape (width,), or (robots, width) in a batch.
        width: How many values it has.
        needs: What it reads besides the joints: `gyro`, `accelerometer`, `gravity`, `contacts`, `duty`, or the name of
            one of your own sensors in `State.extra`. A robot that lacks one is refused.
        cameras: The names of those whose pictures it reads from `State.images`.
    """
    kind = plain_word(kind)
    if kind in BUILT_IN_KINDS:
        raise InputError(f"{kind} is a built-in term.\nChoose another name.")
    if width < 1:
        raise InputError(f"a term cannot have {width} values.\nGive a `width` of 1 or more.")
    seen = (cameras,) if isinstance(cameras, str) else tuple(cameras)
    KINDS[kind] = _fixed(read, width, [needs] if isinstance(needs, str) else needs)._replace(cameras=seen)


def term_width(term: Term, contract: Contract, robot: Robot | None = None) -> int | None:
    """Values in one tick of the term; None if that depends on a robot that is not given."""
    every_joint = robot.joint_names if robot else ()
    match term.kind:
        case "joint_position" | "joint_speed" | "joint_load":
            return len(term.joints or contract.joints or every_joint) or None
        case "last_target" | "past_action":
            return len(term.joints or contract.action_joints or every_joint) or None
        case "command" | "external":
            return len(term.names)
        case "contacts":
            return (len(robot.foot_geoms) if robot else 0) or term.width
        case "constant":
            return term.width or int(np.size(term.offset)) or 1
    return (KINDS[term.kind].width if term.kind in KINDS else None) or term.width
