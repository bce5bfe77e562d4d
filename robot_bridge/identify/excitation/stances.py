"""Where the motion takes place: a few poses with different gravity loads, each with room around it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.identify.excitation.duty import DutyEstimate
from robot_bridge.motion.guard import Guard
from robot_bridge.types import Array

FROM_HOME = {"arm": 1.15, "legged": 0.9, "bench": 1.9}  # rad. Cables and cameras are not in the model.
END_MARGIN = 0.15  # rad kept from each end of a range, for overshoot and a careless calibration.
TABLE_MARGIN = 0.02  # m above the guard's own allowance.
# Of the duty cap, in a stance and on the way. Lifting against friction takes half as much again; overload trips at 0.8.
MOST_HOLDING, MOST_LIFTING = 0.42, 0.5
HOLDING_VOLTS = 3.0  # Duty times supply, which is what heats a motor.
UNLOADED = 0.2  # N m: a joint that gravity never asks more of may be driven into saturation.
LEAST_ROOM, MOST_ROOM = 0.12, 0.31  # rad either way
STRIDE = 0.06  # rad
OVERLAP_WEIGHT = 10  # A metre of overlap counts as much as this many radians out of range.
LEAST_GAIN = 0.06  # Share of a joint's greatest load that a radian of travel must be worth.
CORNERS = 24
SEARCHED_POSES = 500


@dataclass(frozen=True, eq=False)
class Stance:
    """A pose around which signals are played.

    Attributes:
        name: What sets it apart, such as "heavy load".
        centre: Radians.
        room: How far each joint may go either way, whatever the others do, in rad.
        holding: The most duty that gravity asks of each joint in that room.
    """

    name: str
    centre: Array
    room: Array
    holding: Array


class Workspace:
    """The poses that the plan may use.

    Args:
        guard: Says which poses are clear, for every zero that the calibration leaves open.
        duty: Says which are light enough.
        limits: Shape (joints, 2): the goals that may be sent, in rad.

    Attributes:
        low: Each joint's least goal, in rad.
        high: Its greatest.
        unloaded: Whether gravity asks so little of a joint that it may be driven into saturation.
    """

    def __init__(self, guard: Guard, duty: DutyEstimate, limits: Array) -> None:
        self.guard, self.duty = guard, duty
        robot = guard.robot
        self._bearable = min(MOST_HOLDING, HOLDING_VOLTS / duty.voltage)
        margin = np.minimum(END_MARGIN, 0.2 * np.ptp(limits, axis=1))
        low, high = limits[:, 0] + margin, limits[:, 1] - margin
        self._least_room = np.minimum(LEAST_ROOM, (high - low) / 4)
        self._home = np.clip(robot.home + duty.offsets, low + self._least_room, high - self._least_room)
        self.low = np.maximum(low, self._home - FROM_HOME[robot.kind])
        self.high = np.minimum(high, self._home + FROM_HOME[robot.kind])
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (CORNERS // 2, len(low)))
        self._corners = np.vstack([signs, -signs])
        # One joint strides, or two in a row stride against each other, which keeps the links beyond them level.
        one, following = np.eye(len(low)), np.eye(len(low), k=1)
        strides = STRIDE * np.vstack([one, (one - following)[:-1], (one - 2 * following)[:-1]])
        self._strides = np.vstack([strides, -strides])
        samples = np.random.default_rng(0).uniform(self.low, self.high, (256, len(low)))
        self._most_holding = np.abs(duty.holding(samples)).max(axis=0)
        self.unloaded = np.abs(duty.gravity_torque(samples)).max(axis=0) <= UNLOADED

    def usable(self, poses: Array) -> Array:
        """For each of `poses` (poses, joints), whether it is in range, clear of everything and light enough."""
        return self._shortfalls(poses) == 0

    def is_usable(self, poses: Array) -> bool:
        """Whether all of `poses` are."""
        return not self._outside(poses).any() and not self._shortfall(poses)

    def _outside(self, poses: Array) -> Array:
        return np.maximum(np.maximum(self.low - poses, poses - self.high) - 1e-9, 0).sum(axis=1)

    def _shortfall(self, poses: Array) -> float:
        return float(self._shortfalls(poses).sum())

    def _shortfalls(self, poses: Array) -> Array:
        """0 for each pose that is usable, and otherwise more the further it is from that."""
        overlap = np.maximum([TABLE_MARGIN, 0] - self.guard.clearance(poses), 0).sum(axis=1)
        strain = np.maximum(self.duty.most_holding(poses) - self._bearable, 0).sum(axis=1)
        return OVERLAP_WEIGHT * overlap + strain + self._outside(poses)

    def stances(self) -> tuple[Stance, Stance, Stance, Stance]:
        """Near home; with the least load; with the most; and with the load most unlike that."""
        middle = self.near_home()
        # Each joint counts alike, unless gravity can hardly load it.
        scale = self._most_holding + 0.01

        def load(poses: Array) -> Array:
            return self.duty.holding(poses) / scale

        light = self._climb(middle, lambda poses: -np.abs(load(poses)))
        heavy = self._climb(middle, lambda poses: np.abs(load(poses)))
        reverse = self._climb(light, lambda poses: -np.sign(load(heavy)) * load(poses))
        return (
            self._with_room("near home", middle),
            self._with_room("light load", light),
            self._with_room("heavy load", heavy),
            self._with_room("reversed load", reverse),
        )

    def _around(self, centre: Array) -> Array:
        return centre + self._corners * self._least_room

    def near_home(self) -> Array:
        """A pose near home with the least room that a stance needs. Raises InputError if there is none."""
        pose, shortfall = self._home, self._shortfall(self._around(self._home))
        while shortfall:
            options = pose + self._strides
            shortfalls = [self._shortfall(self._around(option)) for option in options]
            if min(shortfalls) >= shortfall:
                return self._anywhere(pose)
            pose, shortfall = options[np.argmin(shortfalls)], min(shortfalls)
        return pose

    def _anywhere(self, stuck_at: Array) -> Array:
        """Where doubtful zeros leave little room, no stride from home may lead to it. Take the nearest that has it."""
        low, high = self.low + self._least_room, self.high - self._least_room
        poses = np.random.default_rng(0).uniform(low, high, (SEARCHED_POSES, len(low)))
        poses = np.where(self._most_holding > LEAST_GAIN * self._most_holding.max(), poses, self._home)
        poses = poses[self.usable(poses)]
        for pose in poses[np.abs(poses - self._home).sum(axis=1).argsort()]:
            if self.is_usable(self._around(pose)):
                return pose
        raise self._refusal(self._around(stuck_at))

    def require_bearable(self, poses: Array, most: float = MOST_LIFTING) -> None:
        """Raise InputError if holding one of `poses` takes more than `most` of a joint's duty cap."""
        holding = np.abs(self.duty.holding(poses)).max(axis=0)
        if holding.max() > most:
            raise InputError(
                f"{self.guard.robot.joint_names[holding.argmax()]} would need {holding.max():.0%} of its duty just to "
                "hold still, which leaves too little to move.\nLighten the load, check that it is in kilograms, "
                "and start from the rest pose."
            )

    def _refusal(self, poses: Array) -> InputError:
        self.require_bearable(poses, self._bearable)
        obstacle = next(filter(None, map(self.guard.obstacle, poses)), "it would come too near the table")
        return InputError(
            f"the {self.guard.robot.title} has no room to move near its home pose: {obstacle}.\n"
            "Check the table's height, which is in metres, and the joints' calibrated ranges."
        )

    def _climb(self, pose: Array, merit: Callable[[Array], Array]) -> Array:
        """Stride while that adds clearly to the joints' summed merit, and leaves room."""
        strides = self._strides
        while True:
            gains = (merit(pose + strides) - merit(pose)).sum(axis=1) / np.abs(strides).sum(axis=1)
            worthwhile = (index for index in np.argsort(-gains) if gains[index] > LEAST_GAIN)
            best = next((index for index in worthwhile if self.is_usable(self._around(pose + strides[index]))), None)
            if best is None:
                return pose
            pose, strides = pose + strides[best], strides[gains <= gains[best]]  # Checks are dear: drop what failed.

    def _with_room(self, name: str, pose: Array) -> Stance:
        """Push each face of the box around `pose` outwards in turn, as far as it is usable."""
        centre, room = pose, self._least_room
        faces = [(joint, side) for joint in np.eye(len(pose)) for side in (-1, 1)]
        while faces:
            joint, side = faces.pop(0)
            moved, wider = centre + side * joint * STRIDE / 2, room + joint * STRIDE / 2
            face = np.where(joint, side, self._corners)
            if wider @ joint <= MOST_ROOM and self.is_usable(moved + face * wider):
                centre, room = moved, wider
                faces.append((joint, side))
        return Stance(name, centre, room, self.duty.most_holding(centre + self._corners * room).max(axis=0))
