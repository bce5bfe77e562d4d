"""How much room a pose leaves, to the table and to the robot itself.

A real arm is not quite where its targets say. It sags by gravity's torque over the servo's stiffness, and each joint's
zero is off. A clearance is what remains after allowing for both, in metres; a negative one is overlap. There is one
*check* for each shape that could reach the table, and then one for each pair of shapes that could meet.
"""

from typing import NamedTuple

import numpy as np

from robot_bridge.calibration.model import Calibration
from robot_bridge.errors import InputError
from robot_bridge.motion.config import SafetyConfig
from robot_bridge.motion.kinematics import Kinematics, combined, kinematics_of
from robot_bridge.motion.shapes import Boxes, joints_carried_by, shapes_of
from robot_bridge.types import Array

MAX_SAG = 0.5  # rad
ZERO_SCATTER = 0.035  # rad, on each joint independently, in even a good calibration
SPINNING_BOUND = 1.0  # rad. A zero that is less sure than this could be anywhere.
GAP_PER_JOINT = 0.002  # m kept between two shapes, for each joint that lies between them
PRESS_DEPTH = 0.03  # m below the table that a target may lie when touching is allowed
NEARLY_FOLDED = 0.75  # rad from the rest pose, on each joint that folds
ROUNDED_EDGE = 0.15  # rad of tilt over which a face's nearest point passes from one edge to the other
UPRIGHT = 0.999  # An axis's share along the vertical.
NEXT_THEN_LAST, LAST_THEN_NEXT = np.array([1, 2, 0, 2, 0, 1]), np.array([2, 0, 1, 1, 2, 0])
UP = np.array([0, 0, 1], np.float32)[:, None, None]


class Measurement(NamedTuple):
    """A batch of poses, measured.

    Attributes:
        clearances: (poses, checks), in m.
        before_touch: Those of the table's checks as if it could not be touched, (poses, table checks).
        sag: The most that each joint hangs below its target, (poses, joints), in rad.
        boxes: Where the shapes are.
        twists: Each joint's direction, and then how fast it would move a point at the origin: (joints, 6, poses).
        face_clearances: Each pair's clearance across each of its faces, (6, pairs, poses).
        face_normals: Those faces' normals.
    """

    clearances: Array
    before_touch: Array
    sag: Array
    boxes: Boxes
    twists: Array
    face_clearances: Array
    face_normals: Array


class _Moved(NamedTuple):
    """Each check's moving shape, (checks, xyz, poses), and the joints that move it, (joints, ..., poses).

    Attributes:
        tilts: The turn, in rad, that would undo its sag. `shifts` is what that does to its centre, in m.
        origins: A point on each joint's shaft.
    """

    centres: Array
    tilts: Array
    shifts: Array
    twists: Array
    origins: Array


class ClearanceModel:
    """Measures poses of one calibrated robot. Only an arm has a table.

    Args:
        calibration: The robot's, with the bounds on its zeros.
        safety: Where the table is, and what the wrist carries.
        offsets: What each joint reads at its true zero, in rad, if the calibration has not been corrected for that.

    Attributes:
        table_checks: How many of the checks, which come first, are of the table.
        may_touch: Whether the table may be touched.
        turntables: Which joints stand upright on the base, and so move nothing up or down.
        levers: How long each joint's lever on each check can be, with room for the allowances: (checks, joints), in m.
        shoulder: The joint with the longest lever on the table, which lifts all the rest.
        steepness: The most that each clearance can change for each radian, likewise.
    """

    def __init__(self, calibration: Calibration, safety: SafetyConfig, offsets: Array | None = None) -> None:
        robot = calibration.robot
        self._kinematics = kinematics = kinematics_of(robot)
        self._safety, self._offsets = safety, np.zeros(len(robot.joints)) if offsets is None else offsets
        self.may_touch = safety.allow_table
        upright = np.abs(kinematics.frames(robot.home)[1:, 2, 2]) >= UPRIGHT
        self.turntables = turntables = upright & (kinematics.moved_by[1:].sum(axis=1) == 1)
        spun, bounds = _doubts(kinematics, calibration.zero_bounds, turntables)
        jaw_doubt = 0.0 if spun is None else float(bounds[joints_carried_by(kinematics, spun)].max(initial=0))
        self._shapes = shapes = shapes_of(kinematics, spun, jaw_doubt)
        if robot.kind == "arm" and not shapes.reach.any():
            raise InputError(f"{robot.mjcf} has no collision shapes to guard.\nGive each link a box or a capsule.")

        self._dipping = np.flatnonzero(shapes.reach[:, ~upright].any(axis=1) & (robot.kind == "arm"))
        self.table_checks = len(self._dipping)
        self._moving = np.concatenate([self._dipping, shapes.second])
        self._facing = np.concatenate([self._dipping, shapes.first])
        # Whether each joint turns a check's moving shape (1), the one that it faces (-1), or both or neither (0).
        self._turns = shapes.turned_by[self._moving].astype(np.float32)
        self._turns[self.table_checks :] -= shapes.turned_by[shapes.first]
        pair_reach = np.maximum(shapes.reach[shapes.first], shapes.reach[shapes.second]) * shapes.between
        # The half again is for the allowances' own change.
        self.levers = 1.5 * np.vstack([shapes.reach[self._dipping] * ~turntables, pair_reach])
        self.shoulder = int(self.levers[: self.table_checks].max(axis=0, initial=0).argmax())
        self.steepness = self.levers.copy()
        if shapes.jaw is not None:  # It turns nothing, and only makes the spun boxes grow.
            growth = shapes.fastest_growth[self._moving]
            growth[self.table_checks :] += shapes.fastest_growth[shapes.first]
            self.steepness[:, shapes.jaw] = np.minimum(self.levers[:, shapes.jaw], 1.5 * growth)
        self._floor = (shapes.skin[self._dipping, None] + safety.table_height).astype(np.float32)

        self._rest = robot.rest
        self._folding = (robot.rest != robot.home) & ~robot.is_gripper
        self._bounds = bounds.astype(np.float32)
        self._doubted = np.flatnonzero(bounds)
        # A link that points straight away from an obstacle has no slope, yet a lean of a takes 1 - cos a of its length.
        own_lean = np.abs(self._turns) * bounds * ~upright
        lean = (own_lean @ kinematics.moved_by[1:].T).clip(0, np.pi)
        self._length_loss = (np.cos(lean - own_lean) - np.cos(lean)).astype(np.float32)
        # The home pose is sound by definition, however closely its shapes are drawn.
        kept = np.minimum(GAP_PER_JOINT * shapes.between.sum(axis=1), shapes.gaps(robot.home[None])[0] - GAP_PER_JOINT)
        self._kept_gaps = kept.astype(np.float32)[:, None]

    def is_nearly_folded(self, poses: Array) -> Array:
        """Whether each of `poses` (poses, joints) is near the rest pose, however its base and wrist are turned."""
        away = np.abs(poses - self._offsets - self._rest)[:, self._folding]
        return np.asarray((away <= NEARLY_FOLDED).all(axis=1) & self._folding.any())

    def describe(self, check: int) -> str:
        """What a check's overlap means, in words."""
        names = self._shapes.names
        other = "the table" if check < self.table_checks else names[self._facing[check]]
        return f"{names[self._moving[check]]} would hit {other}"

    def measure(self, poses: Array, stiffness: Array) -> Measurement:
        """Measure `poses` (poses, joints), held by servos of `stiffness` N m/rad."""
        poses = poses - self._offsets
        columns = self._kinematics.columns(poses)
        sag = self._kinematics.gravity_torque_in(columns, self._safety.payload) / stiffness
        sag = np.minimum(np.maximum(sag, -MAX_SAG), MAX_SAG)
        columns = columns.astype(np.float32)
        boxes, directions, origins = self._shapes.boxes(columns, poses), columns[6::4], columns[7::4]
        twists = np.concatenate([directions, _cross(origins, directions)], axis=1)
        centres = boxes.centres.take(self._moving, axis=0)
        lift = combined(self._turns, twists * sag.T.astype(np.float32)[:, None])
        moved = _Moved(centres, lift[:, :3], _cross(lift[:, :3], centres) + lift[:, 3:], twists, origins)
        as_sent, before_touch = self._above_table(boxes, moved)
        heights = as_sent + np.float32(PRESS_DEPTH) if self.may_touch else before_touch
        gaps, normals = self._between_pairs(boxes, moved)
        clearances = np.concatenate([heights, gaps.max(axis=0)])
        return Measurement(clearances.T, before_touch.T, sag, boxes, twists, gaps, normals)

    def slopes(self, measured: Measurement, poses: Array, checks: Array) -> Array:
        """The metres by which `checks` (poses, some) of these `poses` gain for a radian: (poses, some, joints)."""
        boxes, checks = measured.boxes, checks.T  # The poses come last, as in `Boxes`.
        normal, on_own_face = self._normals(measured, poses, checks)

        # Contact comes at the nearest point of the shape that does not own the face.
        moving = self._moving.take(checks)
        pointed = np.where(on_own_face, self._facing.take(checks), moving)
        axes = _picked(boxes.axes, pointed, poses)
        along = np.einsum("ixcn,xcn->icn", axes, np.where(on_own_face, normal, -normal))
        extent = along / np.sqrt(along * along + np.float32(ROUNDED_EDGE**2))
        extent *= _picked(boxes.half_sizes, pointed, poses)
        point = _picked(boxes.centres, pointed, poses) + np.einsum("icn,ixcn->xcn", extent, axes)

        # A joint's slope is the moment about its shaft of a unit force along the normal at that point.
        forces = np.concatenate([_cross(point, normal, axis=0), normal])
        slopes = np.einsum("fcn,jfn->jcn", forces, measured.twists.take(poses, axis=2))
        slopes *= self._turns.T.take(checks, axis=1)

        if (jaw := self._shapes.jaw) is not None:
            along = np.einsum("ixcn,xcn->icn", _picked(boxes.axes, moving, poses), normal)
            growth = _picked(self._shapes.growth, moving, boxes.jaw_samples.take(poses))
            slopes[jaw] = along[2] * growth[3] - np.einsum("icn,icn->cn", np.abs(along), growth[:3])
        return np.asarray(slopes.T)

    def _normals(self, measured: Measurement, poses: Array, checks: Array) -> tuple[Array, Array]:
        """Of the face across which each of `checks` (some, poses) is measured, and whether its moving shape owns it."""
        _, pairs, count = measured.face_clearances.shape
        if not pairs:
            return np.broadcast_to(UP, (3, *checks.shape)), np.zeros(checks.shape, bool)
        is_pair, places = checks >= self.table_checks, np.maximum(checks - self.table_checks, 0) * count + poses
        faces = measured.face_clearances.reshape(6, -1).take(places, axis=1).argmax(axis=0)
        normals = _picked(measured.face_normals.reshape(6, 3, -1), faces, places)
        return np.where(is_pair, normals, UP), is_pair & (faces >= 3)

    def _above_table(self, boxes: Boxes, moved: _Moved) -> tuple[Array, Array]:
        """Each shape's height as the targets have it, and the least that it could really be."""
        count, twists = self.table_checks, moved.twists
        centres, tilt, turns = moved.centres[:count], moved.tilts[:count], self._turns[:count]
        x, y, z = boxes.axes.take(self._dipping, axis=0).transpose(2, 0, 1, 3)
        half_sizes, middles = boxes.half_sizes.take(self._dipping, axis=0), centres[:, 2] - self._floor
        as_sent = middles - np.einsum("sin,sin->sn", np.abs(z), half_sizes)
        sagged_z = z - tilt[:, :1] * y + tilt[:, 1:2] * x
        sagged = middles - moved.shifts[:count, 2] - np.einsum("sin,sin->sn", np.abs(sagged_z), half_sizes)
        rises = (twists[:, 0] * centres[:, 1:2] - twists[:, 1] * centres[:, :1] + twists[:, 5]) * turns[..., None]
        scatter = np.float32(ZERO_SCATTER) * np.sqrt(np.einsum("sjn,sjn->sn", rises, rises))
        heights = np.minimum(as_sent, sagged) - scatter
        for joint in self._doubted:  # Unlike the scatter, short sweeps could all err the same way.
            tipping = np.abs(y * twists[joint, 0] - x * twists[joint, 1])
            corner_rises = np.abs(rises[:, joint]) + np.einsum("sin,sin->sn", tipping, half_sizes)
            above_shaft = np.maximum(centres[:, 2] - moved.origins[joint, 2], 0)
            drop = self._bounds[joint] * corner_rises + self._length_loss[:count, joint, None] * above_shaft
            heights -= drop * turns[:, joint, None]
        return as_sent, heights

    def _between_pairs(self, boxes: Boxes, moved: _Moved) -> tuple[Array, Array]:
        gaps, normals = self._shapes.face_gaps(boxes)
        pairs = slice(self.table_checks, None)
        gaps -= np.maximum(np.einsum("fxpn,pxn->fpn", normals, moved.shifts[pairs]), 0)
        for joint in self._doubted:
            from_shaft = (moved.centres[pairs] - moved.origins[joint]) * self._turns[pairs, joint, None, None]
            levers = _cross(moved.twists[joint, None, :3], from_shaft)
            gaps -= self._bounds[joint] * np.abs(np.einsum("fxpn,pxn->fpn", normals, levers))
            length_loss = self._length_loss[pairs, joint, None]
            gaps -= length_loss * np.maximum(np.einsum("fxpn,pxn->fpn", normals, from_shaft), 0)
        gaps -= self._kept_gaps
        return gaps, normals


def _doubts(kinematics: Kinematics, zero_bounds: Array, turntables: Array) -> tuple[int | None, Array]:
    """The wrist joint that could be at any angle, if there is one, and the bounds on the other joints' zeros."""
    spun, bounds = None, zero_bounds.copy()
    for joint in np.flatnonzero(zero_bounds >= SPINNING_BOUND).tolist():
        if spun is None and len(joints_carried_by(kinematics, joint)) <= 1:
            spun, bounds[joint] = joint, 0.0
        elif turntables[joint]:
            bounds[joint] = 0.0
    return spun, bounds


def _picked(values: Array, firsts: Array, lasts: Array) -> Array:
    """`values[firsts, ..., lasts]`, with the picks' axes last. Indexing it so takes several times as long."""
    within = np.arange(0, values[0].size, values.shape[-1]).reshape(*values.shape[1:-1], 1, 1)
    return values.take(within + (firsts * values[0].size + lasts))


def _cross(a: Array, b: Array, axis: int = 1) -> Array:
    """Of vectors whose x, y and z lie along the first or the second `axis`. NumPy's own takes several times as long."""
    products = a.take(NEXT_THEN_LAST, axis) * b.take(LAST_THEN_NEXT, axis)
    return products[:, :3] - products[:, 3:] if axis else products[:3] - products[3:]
