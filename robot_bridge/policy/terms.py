"""Each kind of observation term: how wide it is, what it needs, and how it is read."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robot_bridge.errors import InputError
from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.policy.contract import Contract, Term, plain_word
from robot_bridge.policy.joints import JointMap
from robot_bridge.policy.tip import tip_pose
from robot_bridge.robot.description import Robot
from robot_bridge.robot.state import State
from robot_bridge.types import Array


@dataclass(slots=True)
class Tick:
    """All that a term may read. Arrays have a leading robots axis in a batch; index them with `[..., i]`."""

    state: State
    count: int | Array  # Ticks since the reset. Shape (robots, 1) once only part of a batch has been reset.
    commands: Array  # In the order of `Contract.command_names`.
    action: Array  # The last one, as the network gave it.
    target: Array  # The last one: radians, for all of the robot's joints.


Reader = Callable[[Tick], ArrayLike | None]


class Signal(NamedTuple):
    """The term's reading is `gain * read(tick)[columns] + bias`, where `read` gives `width` values."""

    read: Reader
    width: int
    columns: Array | None = None
    gain: Array | float = 1.0
    bias: Array | float = 0.0


class Kind(NamedTuple):
    signal: Callable[[Term, JointMap], Signal]
    width: int | None = None  # None where the term or the robot sets it.
    needs: tuple[str, ...] = ()  # Of SENSORS.


SENSORS = {
    "gyro": "IMU",
    "accelerometer": "IMU",
    "gravity": "IMU",
    "contacts": "foot switches",
    "tip": "tip site",
}


def sensors_of(robot: Robot) -> set[str]:
    fitted = {"IMU": robot.imu_site, "foot switches": robot.foot_geoms, "tip site": robot.tip_site}
    return {sensor for sensor, part in SENSORS.items() if fitted[part]}


def _angles(read: Reader, *, is_speed: bool = False) -> Callable[[Term, JointMap], Signal]:
    def signal(term: Term, joints: JointMap) -> Signal:
        columns = joints.indices(term.joints or (joints.contract.action.joints if term.kind == "last_target" else None))
        bias = -joints.gain * joints.default_pose if term.relative else joints.bias
        return Signal(read, len(joints.gain), columns, joints.gain[columns], 0.0 if is_speed else bias[columns])

    return signal


def _named(term: Term, joints: JointMap) -> Signal:
    names = joints.contract.command_names
    return Signal(lambda tick: tick.commands, len(names), np.array([names.index(name) for name in term.names]))


def _phase(term: Term, joints: JointMap) -> Signal:
    step = 2 * math.pi / ((term.period or 1) * joints.contract.rate)

    start = 2 * math.pi * term.shift - np.array([0, math.pi / 2])  # A sine is a cosine, a quarter turn late.

    def read(tick: Tick) -> Array:
        phase = np.cos(step * tick.count + start)
        return phase * (tick.count > 0) if term.starts_at_zero else phase

    return Signal(read, 2, np.array([1, 0] if term.sine_first else [0, 1]))


def _tip(term: Term, joints: JointMap) -> Signal:
    kinematics = kinematics_of(joints.robot)
    if term.kind == "tip_position":
        return Signal(lambda tick: kinematics.tip_pose(tick.state.position)[0], 3)
    order = [0, 1, 2, *(3 + "wxyz".index(part) for part in term.quaternion)]
    return Signal(lambda tick: tip_pose(kinematics, tick.state.position), 7, np.array(order))


def _plain(read: Reader, width: int, needs: Sequence[str] = ()) -> Kind:
    return Kind(lambda term, joints: Signal(read, width), width, tuple(needs))


KINDS = {
    "joint_position": Kind(_angles(lambda tick: tick.state.position)),
    "joint_speed": Kind(_angles(lambda tick: tick.state.speed, is_speed=True)),
    "last_target": Kind(_angles(lambda tick: tick.target)),
    "gyro": _plain(lambda tick: tick.state.gyro, 3, ["gyro"]),
    "accelerometer": _plain(lambda tick: tick.state.accelerometer, 3, ["accelerometer"]),
    "gravity": _plain(lambda tick: tick.state.gravity, 3, ["gravity"]),
    "contacts": Kind(
        lambda term, joints: Signal(lambda tick: tick.state.contacts, len(joints.robot.foot_geoms)), needs=("contacts",)
    ),
    "command": Kind(_named),
    "external": Kind(_named),
    "past_action": Kind(lambda term, joints: Signal(lambda tick: tick.action, len(joints.driven))),
    "phase": Kind(_phase, 2),
    "tip_position": Kind(_tip, 3, ("tip",)),
    "tip_pose": Kind(_tip, 7, ("tip",)),
    "tick": _plain(lambda tick: tick.count, 1),
    "constant": Kind(lambda term, joints: Signal(lambda tick: 0.0, term_width(term, joints.contract) or 1)),
}
BUILT_IN_KINDS = frozenset(KINDS)


def register_term(kind: str, read: Reader, *, width: int, needs: Sequence[str] = ()) -> None:
    """Let contracts use `kind`. `read(tick)` gives `width` values; `needs` names the sensors that it reads."""
    kind = plain_word(kind)
    if kind in BUILT_IN_KINDS:
        raise InputError(f"{kind} is a built-in term.\nChoose another name.")
    if unknown := set(needs) - SENSORS.keys():
        raise InputError(f"unknown sensor {', '.join(sorted(unknown))}.\nUse some of {', '.join(SENSORS)}.")
    KINDS[kind] = _plain(read, width, needs)


def term_width(term: Term, contract: Contract, robot: Robot | None = None) -> int | None:
    """Values in one frame of the term; None if that depends on a robot that is not given."""
    every_joint = robot.joint_names if robot else ()
    match term.kind:
        case "joint_position" | "joint_speed":
            return len(term.joints or contract.joints or every_joint) or None
        case "last_target" | "past_action":
            return len(term.joints or contract.action_joints or every_joint) or None
        case "command" | "external":
            return len(term.names)
        case "contacts":
            return (len(robot.foot_geoms) if robot else 0) or term.width
        case "constant":
            return term.width or int(np.size(term.offset)) or 1
    return KINDS[term.kind].width if term.kind in KINDS else term.width
