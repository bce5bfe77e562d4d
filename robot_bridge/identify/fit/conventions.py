"""Finds the zeros, directions and order of joints under which gravity explains how a log's joints droop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from robot_bridge.calibration.model import stop_span, turns_freely
from robot_bridge.frames.frame import Frame
from robot_bridge.frames.known import KNOWN_FRAMES
from robot_bridge.identify.fit.balance import COMPLIANCES, ERROR_CAP, Moments
from robot_bridge.logs.lerobot_units import OLD_FRAME
from robot_bridge.logs.log import Doubt, Log
from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

SHIFTS = np.radians(np.arange(-180, 180, 3))
LEAST_SHIFT = np.radians(31)  # The fit itself finds smaller ones, and a camera can imitate them.
LOADED = 0.05  # N m. A joint whose zero changes no torque by this much can have any zero.
PAST_THE_STOPS = np.radians(8)  # More than a poor calibration puts a reading beyond them.
STRAY_SHARE = 0.01  # Of the readings at either end of a joint's travel.
# Shares to which a convention must cut the unexplained error: to be taken, and to be worth a fit of its own.
# On real arms most of that error is friction, which stays.
EVIDENT, WORTH_A_FIT = 0.5, 0.95
RIVAL = 1.5  # It must also explain nearly as much as a free scale and offset on every joint do.
UNDONE = 1.3  # The `Doubt` factor of a fault that was taken out.
PUBLISHED = {
    "so101_old_calib": KNOWN_FRAMES["so101-old"].frame,
    "the SO-100's URDF": KNOWN_FRAMES["so100-urdf"].frame,
    "LeRobot before June 2025": OLD_FRAME,
}


@dataclass(frozen=True)
class Convention:
    """A way to read a log's angles.

    Attributes:
        text: How it differs from ours, as the start of a sentence.
        order: For each joint, the column that holds it.
        frame: Those columns' directions and zeros.
    """

    text: str
    order: list[int]
    frame: Frame

    def angles(self, logged: Array, robot: Robot) -> Array:
        """Logged angles, of shape (rows, joints), as ours."""
        return self.frame.to_ours(logged[:, self.order], robot.joint_names)

    def undone(self, log: Log) -> Log:
        """`log` with our order, directions and zeros."""

        def ordered(signal: Array | None) -> Array | None:
            return None if signal is None else signal[:, self.order]

        robot = log.robot
        return replace(
            log,
            goal=self.angles(log.goal, robot),
            position=self.angles(log.position, robot),
            setpoint=None if log.setpoint is None else self.angles(log.setpoint, robot),
            duty=None if log.duty is None else log.duty[:, self.order] * self.frame.signs(robot.joint_names),
            powered=ordered(log.powered),
            current=ordered(log.current),
            voltage=ordered(log.voltage),
        )


class SuspectedConvention(NamedTuple):
    """A convention, and the share of the unexplained droop that is left under it."""

    convention: Convention
    share: float


def in_our_convention(logs: Sequence[Log], convention: Convention) -> list[Log]:
    """`logs` read under `convention`, each with a `Doubt` that says so."""
    doubt = Doubt(
        f"{convention.text} in {names_of(logs)}, to judge by how gravity pulls. A fit takes that out. Check the "
        "columns, and the calibration that the log was made with.",
        UNDONE,
    )
    return [replace(convention.undone(log), doubts=(*log.doubts, doubt)) for log in logs]


def names_of(logs: Sequence[Log]) -> str:
    """These logs, in a sentence."""
    return logs[0].name if len(logs) == 1 else f"{logs[0].name} and the {len(logs) - 1} logs beside it"


def shifted_zero(robot: Robot, joint: int, shift: float) -> Convention:
    """The convention in which `joint` reads `shift` rad more than its angle."""
    name = robot.joint_names[joint]
    text = f"The zero of {name} is shifted by about {np.degrees(shift):.0f}°"
    return Convention(text, list(range(len(robot.joints))), Frame(zeros={name: -shift}))


def travel_of(positions: Array) -> Array:
    """Each joint's lowest and highest reading, strays aside: shape (2, joints)."""
    return np.asarray(np.nanquantile(positions, [STRAY_SHARE, 1 - STRAY_SHARE], axis=0))


def past_the_stops(robot: Robot, travel: Array) -> Array:
    """Which joints of an arm cannot have this travel. Both have any leading axes."""
    has_stops = [robot.kind == "arm" and not (joint.gripper or turns_freely(joint)) for joint in robot.joints]
    reach = np.abs(travel - robot.limits.mean(axis=1)).max(axis=-2)
    return np.asarray(has_stops & (reach > np.array([stop_span(joint) for joint in robot.joints]) / 2 + PAST_THE_STOPS))


def bears_on_gravity(moments: Moments, joint: int) -> bool:
    """Whether this joint's zero changes any torque."""
    return bool(np.abs(_gravity_parts(moments, joint)[1:]).max(initial=0) > LOADED)


def suspects(moments: Moments) -> list[SuspectedConvention]:
    """The best shifted zero and the best other convention, if they explain more droop than ours. Best first."""
    robot = moments.robot
    if robot.kind == "legged" or not (droop := _Droop(moments)).shows_gravity:
        return []
    travel, best = travel_of(moments.position), []
    for candidates in (droop.best_shifts(travel), _rearrangements(robot) if robot.kind == "arm" else ()):
        possible = [one for one in candidates if not past_the_stops(robot, one.angles(travel, robot)).any()]
        best += sorted(possible, key=droop.total_error)[:1]
    found = [
        SuspectedConvention(convention, droop.share_left(convention))
        for convention in sorted(best, key=droop.total_error)
    ]
    return [suspect for suspect in found if suspect.share < WORTH_A_FIT]


def _rearrangements(robot: Robot) -> Iterator[Convention]:
    """One joint reversed, two swapped, or the angles of a published model."""
    names, in_order = robot.joint_names, list(range(len(robot.joints)))
    arm = [index for index in in_order if not robot.joints[index].gripper]
    for joint in arm:
        yield Convention(f"The direction of {names[joint]} is reversed", in_order, Frame(directions={names[joint]: -1}))
    for first, second in combinations(arm, 2):
        order = [{first: second, second: first}.get(joint, joint) for joint in in_order]
        yield Convention(f"The columns of {names[first]} and {names[second]} are swapped", order, Frame())
    for source, frame in PUBLISHED.items():
        if set(frame.changed_joints) <= set(names):
            yield Convention(f"The joints have the zeros and directions of {source}", in_order, frame)


class _Droop:
    """What drag and friction leave of each column's trail, at its calm moments."""

    def __init__(self, moments: Moments) -> None:
        self._moments, self._gravity = moments, moments.gravity()
        self._counted = np.zeros_like(moments.calm)
        self._droop, self._floor = np.zeros((2, *moments.trail.shape))
        self._loaded = np.abs(self._gravity).max(axis=0, initial=0) > LOADED
        self.shows_gravity = False  # With too few poses, its shape does not show.
        for column, joint in enumerate(moments.robot.joints):
            if not joint.gripper and (free := moments.explain(column, self._gravity, with_scale=True)):
                rows = self._counted[:, column] = moments.calm[:, column]
                self._droop[rows, column] = moments.trail[rows, column] - free.drag
                self._floor[rows, column] = np.abs(free.residual).clip(max=ERROR_CAP)
                self.shows_gravity |= bool(free.slope and self._loaded[column])

    def _torques(self, convention: Convention) -> Array:
        """Gravity under `convention`, in the log's own columns and directions."""
        moments, robot = self._moments, self._moments.robot
        true = kinematics_of(robot).gravity_torque(convention.angles(moments.position, robot))
        signed = true * moments.weight * moments.softness * convention.frame.signs(robot.joint_names)
        return np.asarray(signed[:, np.argsort(convention.order)])

    def _errors(self, torques: Array) -> Array:
        """What `torques` leave unexplained, shape (moments, joints), at the best compliance that all joints share."""
        errors = self._counted * np.abs(self._droop - COMPLIANCES[:, None, None] * torques).clip(max=ERROR_CAP)
        return np.asarray(errors[errors.sum(axis=(1, 2)).argmin()])

    def best_shifts(self, travel: Array) -> Iterator[Convention]:
        """For each loaded joint, the best shift of its zero that keeps it within its stops, if that is a large one."""
        robot = self._moments.robot
        for joint in np.flatnonzero(self._loaded).tolist():
            shifts = SHIFTS[~past_the_stops(robot, travel - SHIFTS[:, None, None])[:, joint]]
            factors = np.column_stack([np.ones(len(shifts)), np.cos(shifts), np.sin(shifts)])
            totals = [self._errors(one).sum() for one in np.tensordot(factors, _gravity_parts(self._moments, joint), 1)]
            if totals and abs(shift := float(shifts[np.argmin(totals)])) > LEAST_SHIFT:
                yield shifted_zero(robot, joint, shift)

    def total_error(self, convention: Convention) -> float:
        """All that `convention` leaves unexplained."""
        return float(self._errors(self._torques(convention)).sum())

    def share_left(self, convention: Convention) -> float:
        """Its error over ours, on the joints that either loads. inf if a goal in another scale explains far more."""
        torques = self._torques(convention)
        loaded = self._loaded | (np.abs(torques).max(axis=0) > LOADED)
        ours, theirs, floor = (
            errors[:, loaded].sum() for errors in (self._errors(self._gravity), self._errors(torques), self._floor)
        )
        return float(theirs / ours) if theirs < min(ours, RIVAL * floor) else np.inf


def _gravity_parts(moments: Moments, joint: int) -> Array:
    """Shape (3, moments, joints). With this joint's zero shifted by s, gravity is `(1, cos s, sin s)` times these."""
    at = np.arange(len(moments.robot.joints)) == joint
    level, quarter, half = (moments.gravity(at * shift) for shift in (0, np.pi / 2, np.pi))
    return np.array([(level + half) / 2, (level - half) / 2, quarter - (level + half) / 2])
