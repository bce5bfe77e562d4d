"""Keeps joint targets out of the table, and out of the robot itself.

A real arm is not quite where its targets say. It sags by gravity's torque over the servo's stiffness, and each joint's
zero is a little off. Clearances here are what remains after allowing for both, in metres; a negative one is overlap.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.motion.kinematics import kinematics_of, lift_rates
from robot_bridge.motion.shapes import Shapes
from robot_bridge.robot.description import Robot
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.types import Array

WEAK_STIFFNESS = 0.06  # N m/rad for each volt and unit of P: a fifth below a typical STS3215.
MAX_SAG = 0.5  # rad
ZERO_ERROR = 0.035  # rad, on each joint independently
GAP_PER_JOINT = 0.002  # Kept between two shapes, for each joint that lies between them.
PRESS_DEPTH = 0.03  # How far below the table a target may lie when touching is allowed.
PATH_STEP = 0.04  # rad between the poses that are checked along a move
ROUTE_SLACK = 0.002  # The shapes are too coarse to tell smaller changes of overlap.
ROUNDING = 1e-9
CHUNK = 256


class Guard:
    """Only an arm has a table. `table_height` is measured from the underside of its base."""

    def __init__(
        self,
        robot: Robot,
        *,
        table_height: float = 0.0,
        allow_table: bool = False,
        voltage: float | None = None,
        settings: Sequence[ServoSettings] | None = None,
        payload: float = 0.0,
    ) -> None:
        if not abs(table_height) <= 2:
            raise InputError(
                f"the table cannot be {table_height} m high.\nGive metres above the underside of the base."
            )
        self.robot, self.payload = robot, payload
        self._kinematics = kinematics_of(robot)
        self._shapes = shapes = Shapes(self._kinematics)
        if robot.kind == "arm" and not shapes.moved_by.any():
            raise InputError(f"{robot.mjcf} has no collision shapes to guard.\nGive each link a box or a capsule.")
        gains = np.array([joint.p for joint in settings or robot.settings])
        self._stiffness = WEAK_STIFFNESS * (voltage or robot.supply_voltage) * gains
        self._allow_table = allow_table
        self._table = table_height - PRESS_DEPTH * allow_table

        home = self._kinematics.frames(robot.home[None])
        tilting = np.abs(home[0, 1:, 2, 2]) < 0.999
        self._can_dip = np.flatnonzero((shapes.moved_by & tilting).any(axis=1) & (robot.kind == "arm"))
        # The home pose is sound by definition, however closely its shapes are drawn.
        self._kept_gaps = np.minimum(
            GAP_PER_JOINT * shapes.between.sum(axis=1), shapes.gaps(shapes.placed(home))[0] - GAP_PER_JOINT
        )
        pair_reach = np.maximum(shapes.reach[shapes.first], shapes.reach[shapes.second]) * shapes.between
        # The most that each clearance can change for each radian; the half again is for the allowances' own change.
        self._steepness = 1.5 * np.vstack([shapes.reach[self._can_dip], pair_reach])
        self._checked = robot.home
        self._room = self._clearances(robot.home[None])[0]

    def clearance(self, poses: Array) -> Array:
        """Shape (..., 2): to the table, and to the robot itself. Infinite where there is nothing to hit."""
        flat = np.reshape(poses, (-1, len(self.robot.joints)))
        each = np.vstack([self._clearances(flat[start : start + CHUNK]) for start in range(0, len(flat), CHUNK)])
        nearest = [part.min(axis=1, initial=np.inf) for part in np.hsplit(each, [len(self._can_dip)])]
        return np.column_stack(nearest).reshape(*np.shape(poses)[:-1], 2)

    def is_clear(self, poses: Array) -> Array:
        return np.asarray((self.clearance(poses) >= 0).all(axis=-1))

    def obstacle(self, pose: Array) -> str | None:
        """What would hit what at `pose`, in words."""
        clearances, shapes = self._clearances(pose[None])[0], self._shapes
        if (clearances >= 0).all():
            return None
        worst = int(clearances.argmin())
        if worst < len(self._can_dip):
            return f"{shapes.names[self._can_dip[worst]]} would hit the table"
        pair = worst - len(self._can_dip)
        return f"{shapes.names[shapes.second[pair]]} would hit {shapes.names[shapes.first[pair]]}"

    def limit(self, previous: Array, wanted: Array) -> Array:
        """`wanted` if the way is clear, or else the nearest target that is. Overlap at `previous` may only shrink."""
        strayed = np.maximum(np.abs(wanted - self._checked), np.abs(previous - self._checked))
        if (self._steepness @ strayed <= self._room).all():
            return wanted
        path = _line(previous, wanted)
        clearances = self._clearances(path)
        floor = np.minimum(clearances[0], 0) - ROUNDING
        blocked = ~(clearances >= floor).all(axis=1)
        if not blocked.any():
            self._checked, self._room = wanted.copy(), clearances[-1]
            return wanted
        first = max(int(blocked.argmax()), 1)
        return self._slide(path[first - 1], path[first], floor, clearances[first] < floor)

    def _slide(self, reached: Array, refused: Array, floor: Array, hit: Array) -> Array:
        """Take as much of one short step as is clear: part of it, or all of it on the joints that do no harm."""
        step = refused - reached
        singly = self._clearances(reached + np.diag(step))[:, hit]
        harmless = step * (singly >= floor[hit]).all(axis=1)
        shares = np.array([0.75, 0.5, 0.25, 0.1, 0.0])[:, None]
        options = reached + np.vstack([harmless + shares * (step - harmless), harmless / 2])
        clear = (self._clearances(options) >= floor).all(axis=1)
        return options[clear.argmax()] if clear.any() else reached

    def route(self, start: Array, goal: Array) -> list[Array] | None:
        """Waypoints that end at `goal`, or None. Overlap only shrinks from `start`, and only grows into `goal`'s."""
        if self._passable([start, goal]):
            return [goal]
        out, back = self._way_home(start), self._way_home(goal)
        return None if out is None or back is None else [*out, self.robot.home, *back, goal]

    def _way_home(self, pose: Array) -> list[Array] | None:
        return next((via for via in self._detours(pose) if self._passable([pose, *via, self.robot.home])), None)

    def _detours(self, pose: Array) -> Iterator[list[Array]]:
        """None; then one joint home first, or last; then seeded random sidesteps."""
        yield []
        home, joints = self.robot.home, np.eye(len(pose), dtype=bool)
        yield from ([np.where(chosen, home, pose)] for chosen in (*joints, *~joints))
        low, high = np.minimum(self.robot.limits[:, 0], pose), np.maximum(self.robot.limits[:, 1], pose)
        for sidestep in np.random.default_rng(0).normal(0, 0.6, (60, len(pose))):
            yield [np.clip(pose + sidestep, low, high)]

    def _passable(self, waypoints: list[Array]) -> bool:
        overlap = np.maximum(-self.clearance(poses_along(np.array(waypoints))), 0)
        least_before, least_after = np.minimum.accumulate(overlap), np.minimum.accumulate(overlap[::-1])[::-1]
        return bool((overlap <= np.maximum(least_before, least_after) + ROUTE_SLACK).all())

    def _clearances(self, poses: Array) -> Array:
        """Shape (poses, checks): each shape's to the table, then each pair's. The worse of upright and sagging."""
        sag = np.clip(self._kinematics.gravity_torque(poses, self.payload) / self._stiffness, -MAX_SAG, MAX_SAG)
        frames = self._kinematics.frames(np.concatenate([poses, poses - sag]))
        placed, count = self._shapes.placed(frames), len(poses)
        gaps = self._shapes.gaps(placed) - self._kept_gaps
        heights = self._shapes.bottoms(placed) - self._table
        if self._allow_table:
            heights = heights[:count]
        else:
            rises = placed[:count, :, :, 3] @ lift_rates(frames[:count]).swapaxes(-1, -2) * self._shapes.moved_by
            heights = np.minimum(heights[:count], heights[count:]) - ZERO_ERROR * np.sqrt((rises * rises).sum(axis=-1))
        return np.hstack([heights[:, self._can_dip], np.minimum(gaps[:count], gaps[count:])])


def poses_along(waypoints: Array) -> Array:
    """Evenly spaced poses on the straight legs between `waypoints`, close enough for nothing to hide between them."""
    travelled = np.append(0, np.abs(np.diff(waypoints, axis=0)).max(axis=1).cumsum())
    stops = np.linspace(0, travelled[-1], math.ceil(travelled[-1] / PATH_STEP) + 1)
    return np.column_stack([np.interp(stops, travelled, angles) for angles in waypoints.T])


def _line(start: Array, end: Array) -> Array:
    steps = max(math.ceil(np.abs(end - start).max() / PATH_STEP), 1)
    return start + (end - start) * (np.arange(steps + 1) / steps)[:, None]
