"""Lays our skeleton over somebody else's, link by link, to find each joint's direction and zero.

A link's pose is the 4 x 4 transform that takes it from where our model has it at zero to where theirs has it at zero.
Given the pose of a link, the next shaft shows its direction at once. Its zero is the turn that brings the shaft after
that into place. Shafts often fit in two ways, such as upside down, and then the masses and ranges decide.

No shaft shows the zero of a chain's last joint, nor of a base's only joint. Those come from masses and ranges.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations, product

import numpy as np

from robot_bridge.frames.skeleton import BASE, Shaft, Skeleton
from robot_bridge.types import Array

SHAFT_DISTANCE = 0.003  # m. Published models of one robot agree within 1 mm.
SHAFT_ANGLE = np.radians(2)
NEARLY_PARALLEL = np.sin(np.radians(10))
SHORTEST_LEVER = 0.005  # m from a shaft. A point that is nearer shows no angle.
SAME_CENTRE = 0.0001  # m. Centres of mass that agree so well come from the same drawing.
SAME_ANGLE = np.radians(1)  # Neither a centre of mass nor a rounded range shows less.
FULL_SPAN = 0.9  # A range that is this share of ours still reaches from stop to stop.
ROUGH_ANGLE, ROUGH_CENTRE = np.radians(10), 0.025  # How far another estimate may move a centre of mass: rad, or m.

# The costs that choose between fits. They add to the distances between centres of mass, so they are in m.
FARTHEST_CENTRE = 0.05
UPSIDE_DOWN_COST = 0.05
RANGE_COST = 0.005  # For each rad between the middles of the ranges.
CHANGE_COST = 1e-6
CLEAR_LEAD = 0.001

UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True)
class Alignment:
    """One way in which the skeletons fit. The keys are joints' indices, and `poses` also has `BASE`."""

    directions: dict[int, int] = field(default_factory=dict)
    zeros: dict[int, float] = field(default_factory=dict)
    poses: dict[int, Array] = field(default_factory=dict)

    def __or__(self, other: "Alignment") -> "Alignment":
        return Alignment(self.directions | other.directions, self.zeros | other.zeros, self.poses | other.poses)

    @property
    def changes(self) -> int:
        """How many directions and zeros are not ours."""
        reversed_joints = sum(direction < 0 for direction in self.directions.values())
        return reversed_joints + sum(abs(zero) > SHAFT_ANGLE for zero in self.zeros.values())


class AlignmentError(Exception):
    """The skeletons do not fit at `joint`, or fit in several ways. The text continues a sentence about that joint."""

    def __init__(self, joint: int, reason: str) -> None:
        super().__init__(reason)
        self.joint = joint


def align(ours: Skeleton, theirs: Skeleton) -> Alignment:
    """The one way in which `ours` fits `theirs`. Raises AlignmentError if there is none, or no telling."""
    for joint, (our_parent, their_parent) in enumerate(zip(ours.parents, theirs.parents, strict=True)):
        if our_parent != their_parent:
            raise AlignmentError(joint, "is on another link")
    search = _Search(ours, theirs)
    fits = sorted(search.from_base(), key=search.cost)
    if not fits:
        raise search.furthest_failure()
    best = fits[0]
    for rival in fits[1:]:
        if best.changes and search.cost(rival) - search.cost(best) < CLEAR_LEAD:
            for joint, zero in best.zeros.items():
                same_zero = abs(_wrapped(rival.zeros[joint] - zero)) < SHAFT_ANGLE
                # One joint alone is the same robot whichever way it turns, seen from behind.
                if not same_zero or (rival.directions[joint] != best.directions[joint] and len(best.zeros) > 1):
                    raise AlignmentError(joint, "fits in two ways, and neither masses nor ranges show which")
    return best


class _Search:
    def __init__(self, ours: Skeleton, theirs: Skeleton) -> None:
        self.ours, self.theirs = ours, theirs
        self._failures: list[tuple[float, AlignmentError]] = []  # With how badly each missed, in m.
        self._unknown_zero: AlignmentError | None = None

    def cost(self, fit: Alignment) -> float:
        cost = UPSIDE_DOWN_COST * (1 - fit.poses[BASE][2, 2]) / 2 + CHANGE_COST * fit.changes
        for link, pose in fit.poses.items():
            ours, theirs = self.ours.centres[link], self.theirs.centres[link]
            if link != BASE and ours is not None and theirs is not None:
                cost += min(np.linalg.norm(_moved(pose, ours) - theirs), FARTHEST_CENTRE)
        for joint, zero in fit.zeros.items():
            our_range, their_range = self.ours.ranges[joint], self.theirs.ranges[joint]
            if our_range is not None and their_range is not None:
                cost += RANGE_COST * abs(_wrapped(fit.directions[joint] * their_range.mean() + zero - our_range.mean()))
        return float(cost)

    def furthest_failure(self) -> AlignmentError:
        """Wrong guesses fail early and badly, so the nearest miss at the last joint reached names the real fault."""
        if self._unknown_zero:
            return self._unknown_zero
        return min(self._failures, key=lambda failure: (-self._depth(failure[1].joint), failure[0]))[1]

    def from_base(self) -> Iterator[Alignment]:
        roots = self.ours.children(BASE)
        if len(roots) > 1:
            pairs = combinations(roots, 2)
            first, second = max(pairs, key=lambda pair: _sine(*(self.ours.shafts[joint].axis for joint in pair)))
            for pose in self._poses(BASE, first, second):
                yield from self._beyond(BASE, pose)
            return
        (root,) = roots
        for pose in self._poses(root, root, next(iter(self.ours.children(root)), None)):
            direction = self._direction(root, pose)
            onward = list(self._beyond(root, pose))
            if direction and onward and (zero := self._first_zero(root, pose, direction)) is not None:
                base = Alignment({root: direction}, {root: zero}, {BASE: pose @ _turn(self.ours.shafts[root], -zero)})
                yield from (base | fit for fit in onward)

    def _poses(self, link: int, first: int, second: int | None) -> Iterator[Array]:
        """The poses of `link` that put our shaft `first` on theirs, with `second` on the right side of it."""
        ours, theirs = _landmark(self.ours, link, first, second), _landmark(self.theirs, link, first, second)
        for along, across in product((1, -1), repeat=2):
            flip = np.diag([across, along * across, along, 1.0])
            if second is not None or across == 1:
                yield theirs @ flip @ np.linalg.inv(ours)

    def _beyond(self, link: int, pose: Array) -> Iterator[Alignment]:
        """Every fit of all that `link` carries."""
        branches = [list(self._from_joint(child, pose)) for child in self.ours.children(link)]
        for choice in product(*branches):
            fit = Alignment(poses={link: pose})
            for branch in choice:
                fit |= branch
            yield fit

    def _from_joint(self, joint: int, parent: Array) -> Iterator[Alignment]:
        if direction := self._direction(joint, parent):
            for zero in self._zeros(joint, parent, direction):
                own = Alignment({joint: direction}, {joint: zero})
                yield from (own | fit for fit in self._beyond(joint, parent @ _turn(self.ours.shafts[joint], zero)))

    def _direction(self, joint: int, parent: Array) -> int:
        """1 or -1 if their shaft is where `parent` puts ours, and else 0."""
        ours, theirs = self.ours.shafts[joint], self.theirs.shafts[joint]
        axis = parent[:3, :3] @ ours.axis
        distance = float(np.linalg.norm(theirs.offset_of(_moved(parent, ours.point))))
        angle = np.arcsin(min(_sine(axis, theirs.axis), 1))
        if angle > SHAFT_ANGLE:
            self._fail(joint, f"has its shaft {np.degrees(angle):.0f}° askew", distance + angle)
        elif distance > SHAFT_DISTANCE:
            self._fail(joint, f"has its shaft {1000 * distance:.0f} mm out of place", distance)
        else:
            return 1 if axis @ theirs.axis > 0 else -1
        return 0

    def _zeros(self, joint: int, parent: Array, direction: int) -> list[float]:
        """The angles of our joint at which its link may lie as theirs does at zero."""
        for child in self.ours.children(joint):
            ours, theirs = (_across(side.shafts[joint], side.shafts[child]) for side in (self.ours, self.theirs))
            if ours is not None and theirs is not None:
                zero = _angle(self.ours.shafts[joint].axis, ours, parent[:3, :3].T @ theirs)
                return [zero, _wrapped(zero + np.pi)]
        last = self._last_zero(joint, parent, direction)
        return [] if last is None else [last]

    def _last_zero(self, joint: int, parent: Array, direction: int) -> float | None:
        """Owners weigh their links anew and add cameras, so a centre of mass unlike ours only confirms a zero."""
        shaft, centre = self.ours.shafts[joint], self.ours.centres[joint]
        by_mass, miss = self._turn_to_centre(joint, joint, parent)
        by_range = self._zero_by_range(joint, direction)
        if by_mass is not None and miss < SAME_CENTRE:
            range_agrees = by_range is not None and abs(_wrapped(by_range - by_mass)) < SHAFT_ANGLE
            return by_range if range_agrees and self._has_our_span(joint) else by_mass
        lever = 0.0 if centre is None else float(np.linalg.norm(shaft.offset_of(centre)))
        if by_mass is None:
            # If the link is balanced, one zero is as good as another.
            return 0.0 if by_range is None and lever < SHORTEST_LEVER else self._known(joint, by_range)
        likely = [by_range] if self._has_our_span(joint) else [0.0, by_range]
        for zero in likely:
            if zero is not None and abs(_wrapped(zero - by_mass)) < max(ROUGH_ANGLE, ROUGH_CENTRE / lever):
                return zero
        return self._known(joint, by_mass if miss < SAME_ANGLE * lever else None)

    def _first_zero(self, joint: int, link: Array, direction: int) -> float | None:
        """A turned base and a shifted first joint move the arm alike. Only the base itself tells them apart."""
        by_mass, miss = self._turn_to_centre(joint, BASE, link)
        if miss < SAME_CENTRE and by_mass is not None:
            return -by_mass
        axis, their_up = self.ours.shafts[joint].axis, link[:3, :3].T @ UP
        if min(_sine(axis, UP), _sine(axis, their_up)) > NEARLY_PARALLEL:
            return -_angle(axis, UP, their_up)
        by_range = self._zero_by_range(joint, direction)
        faces_our_way = np.allclose(link[:3, :3], np.eye(3), atol=SHAFT_ANGLE)
        return 0.0 if by_range is None and faces_our_way else self._known(joint, by_range)

    def _turn_to_centre(self, joint: int, link: int, pose: Array) -> tuple[float | None, float]:
        """The turn of `joint` that takes our `link`'s centre of mass towards theirs, and the gap left, in m."""
        shaft, ours, theirs = self.ours.shafts[joint], self.ours.centres[link], self.theirs.centres[link]
        if ours is None or theirs is None:
            return None, np.inf
        theirs = _moved(np.linalg.inv(pose), theirs)
        our_lever, their_lever = _lever(shaft, ours), _lever(shaft, theirs)
        if our_lever is None or their_lever is None:
            return None, np.inf
        turn = _angle(shaft.axis, our_lever, their_lever)
        miss = float(np.linalg.norm(_moved(_turn(shaft, turn), ours) - theirs))
        return (0.0 if abs(turn) < SAME_ANGLE else turn), miss

    def _zero_by_range(self, joint: int, direction: int) -> float | None:
        """As calibration does it: the middle of their range is the middle of ours. A cut range shows nothing."""
        ours, theirs = self.ours.ranges[joint], self.theirs.ranges[joint]
        if ours is None or theirs is None:
            return None
        both_centred = max(abs(ours.sum()), abs(theirs.sum())) < SAME_ANGLE
        from_stop_to_stop = FULL_SPAN < np.ptp(theirs) / np.ptp(ours) < 1 / FULL_SPAN
        return float(ours.mean() - direction * theirs.mean()) if both_centred or from_stop_to_stop else None

    def _has_our_span(self, joint: int) -> bool:
        ours, theirs = self.ours.ranges[joint], self.theirs.ranges[joint]
        return ours is not None and theirs is not None and abs(np.ptp(ours) - np.ptp(theirs)) < SAME_ANGLE

    def _known(self, joint: int, zero: float | None) -> float | None:
        if zero is None:
            self._unknown_zero = AlignmentError(joint, "has a zero that neither its range nor a mass shows")
        return zero

    def _fail(self, joint: int, reason: str, miss: float) -> None:
        self._failures.append((miss, AlignmentError(joint, reason)))

    def _depth(self, joint: int) -> int:
        return 0 if joint == BASE else 1 + self._depth(self.ours.parents[joint])


def _landmark(skeleton: Skeleton, link: int, first: int, second: int | None) -> Array:
    """A pose that is fixed to `link` in the same place in any model, but for its signs: z lies along shaft `first`."""
    shaft, centre = skeleton.shafts[first], skeleton.centres[link]
    other = None if second is None else skeleton.shafts[second]
    across = None if other is None else _across(shaft, other)
    if across is None and centre is not None:
        across = _lever(shaft, centre)
    if across is None:
        across = np.cross(shaft.axis, np.eye(3)[np.abs(shaft.axis).argmin()])
    across = across / np.linalg.norm(across)
    if other is not None and _sine(shaft.axis, other.axis) > NEARLY_PARALLEL:
        normal = np.cross(other.axis, across)  # Of the plane through the other shaft and their common normal.
        along = (other.point - shaft.point) @ normal / (shaft.axis @ normal)
    else:
        along = 0.0 if centre is None else (centre - shaft.point) @ shaft.axis
    pose = np.eye(4)
    pose[:3] = np.column_stack([across, np.cross(shaft.axis, across), shaft.axis, shaft.point + along * shaft.axis])
    return pose


def _across(shaft: Shaft, other: Shaft) -> Array | None:
    """The direction of two shafts' common normal, or None if they are one line."""
    if _sine(shaft.axis, other.axis) > NEARLY_PARALLEL:
        return np.cross(shaft.axis, other.axis)
    return _lever(shaft, other.point)


def _lever(shaft: Shaft, point: Array) -> Array | None:
    offset = shaft.offset_of(point)
    return offset if np.linalg.norm(offset) > SHORTEST_LEVER else None


def _angle(axis: Array, start: Array, end: Array) -> float:
    """The turn about `axis` that takes `start` towards `end`."""
    return float(np.arctan2(axis @ np.cross(start, end), start @ end - (start @ axis) * (end @ axis)))


def _turn(shaft: Shaft, angle: float) -> Array:
    """The 4 x 4 transform of a turn about `shaft`, by Rodrigues' formula."""
    cross, pose = np.cross(np.eye(3), shaft.axis), np.eye(4)
    pose[:3, :3] += np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross
    pose[:3, 3] = shaft.point - pose[:3, :3] @ shaft.point
    return pose


def _moved(pose: Array, point: Array) -> Array:
    return np.asarray(pose[:3, :3] @ point + pose[:3, 3])


def _sine(first: Array, second: Array) -> float:
    return float(np.linalg.norm(np.cross(first, second)))


def _wrapped(angle: float) -> float:
    return float((angle + np.pi) % (2 * np.pi) - np.pi)
