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
from robot_bridge.motion.kinematics import Kinematics, kinematics_of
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
NEXT, LAST = [1, 2, 0], [2, 0, 1]


class Measurement(NamedTuple):
    """A batch of poses, measured.

    Attributes:
        clearances: (poses, checks), in m.
        before_touch: Those of the table's checks as if it could not be touched, (poses, table checks).
        sag: The most that each joint hangs below its target, (poses, joints), in rad.
        boxes: Where the shapes are.
        shafts: Each joint's direction and a point on it, (2, joints, xyz, poses).
        face_clearances: Each pair's clearance across each of its faces, (pairs, 6, poses).
        face_normals: Those faces' normals.
    """

    clearances: Array
    before_touch: Array
    sag: Array
    boxes: Boxes
    shafts: Array
    face_clearances: Array
    face_normals: Array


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
        steepness: The most that each clearance can change for each radian, (checks, joints), in m.
    """

    def __init__(self, calibration: Calibration, safety: SafetyConfig, offsets: Array | None = None) -> None:
        robot = calibration.robot
        self._kinematics = kinematics = kinematics_of(robot)
        self._safety, self._offsets = safety, np.zeros(len(robot.joints)) if offsets is None else offsets
        self._table, self.may_touch = safety.table_height, safety.allow_table
        upright = np.abs(kinematics.frames(robot.home)[1:, 2, 2]) >= UPRIGHT
        self.turntables = turntables = upright & (kinematics.moved_by[1:].sum(axis=1) == 1)
        spun, bounds = _doubts(kinematics, calibration.zero_bounds, turntables)
        self._shapes = shapes = shapes_of(kinematics, spun)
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
        self.steepness = 1.5 * np.vstack([shapes.reach[self._dipping] * ~turntables, pair_reach])

        self._rest = robot.rest
        self._folding = (robot.rest != robot.home) & ~np.array([joint.gripper for joint in robot.joints])
        self._bounds = bounds.astype(np.float32)
        self._doubted = np.flatnonzero(bounds)
        # A link that points straight away from an obstacle has no slope, yet a lean of a takes 1 - cos a of its length.
        own_lean = np.abs(self._turns) * bounds * ~upright
        lean = (own_lean @ kinematics.moved_by[1:].T).clip(0, np.pi)
        self._length_loss = (np.cos(lean - own_lean) - np.cos(lean)).astype(np.float32)
        # The home pose is sound by definition, however closely its shapes are drawn.
        kept = np.minimum(GAP_PER_JOINT * shapes.between.sum(axis=1), shapes.gaps(robot.home[None])[0] - GAP_PER_JOINT)
        self._kept_gaps = kept.astype(np.float32)[:, None, None]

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
        frames = self._kinematics.frames(poses)
        sag = (self._kinematics.gravity_torque_in(frames, self._safety.payload) / stiffness).clip(-MAX_SAG, MAX_SAG)
        boxes = self._shapes.boxes(frames, poses)
        shafts = frames[:, 1:, :3, 2:].transpose(3, 1, 2, 0).astype(np.float32, order="C")
        # The metres that each shape's centre moves for a radian of each joint: (shapes, joints, xyz, poses).
        levers = _cross(shafts[0], boxes.centres[:, None] - shafts[1])
        sagged = sag.T.astype(np.float32)
        as_sent, before_touch = self._above_table(boxes, shafts, levers, sagged)
        heights = as_sent + np.float32(PRESS_DEPTH) if self.may_touch else before_touch
        gaps, normals = self._between_pairs(boxes, shafts, levers, sagged)
        clearances = np.concatenate([heights, gaps.max(axis=1)])
        return Measurement(clearances.T, before_touch.T, sag, boxes, shafts, gaps, normals)

    def slopes(self, measured: Measurement, checks: Array) -> Array:
        """The metres by which `checks` (poses, some) gain for a radian of each joint: (poses, some, joints)."""
        turns, checks = self._turns[checks], checks.T
        boxes, moving = measured.boxes, self._moving[checks]
        normal, on_own_face = self._normals(measured, checks)

        # Contact comes at the nearest point of the shape that does not own the face.
        pointed = np.where(on_own_face, self._facing[checks], moving)
        axes = _picked(boxes.axes, pointed)
        along = np.einsum("cixn,cxn->cin", axes, normal) * np.where(on_own_face, np.float32(1), np.float32(-1))[:, None]
        extent = along / np.sqrt(along * along + np.float32(ROUNDED_EDGE**2)) * _picked(boxes.half_sizes, pointed)
        point = _picked(boxes.centres, pointed) + np.einsum("cin,cixn->cxn", extent, axes)

        # A joint's slope is the moment about its shaft of a unit force along the normal at that point.
        directions, origins = measured.shafts
        forces = np.concatenate([_cross(point, normal), normal], axis=1).transpose(2, 0, 1).copy()
        shafts = np.concatenate([directions, _cross(origins, directions)], axis=1).transpose(2, 1, 0).copy()
        slopes = forces @ shafts * turns

        if (jaw := self._shapes.jaw) is not None:
            along = np.einsum("cixn,cxn->cin", _picked(boxes.axes, moving), normal)
            growth = _picked(boxes.growth, moving)
            slopes[..., jaw] = (along[:, 2] * growth[:, 3] - (np.abs(along) * growth[:, :3]).sum(axis=1)).T
        return np.asarray(slopes)

    def _normals(self, measured: Measurement, checks: Array) -> tuple[Array, Array]:
        """Of the face across which each of `checks` (some, poses) is measured, and whether its moving shape owns it."""
        normal, on_own_face = np.zeros((len(checks), 3, checks.shape[1]), np.float32), np.zeros(checks.shape, bool)
        normal[:, 2] = 1
        rows, poses = np.nonzero(checks >= self.table_checks)
        pairs = checks[rows, poses] - self.table_checks
        faces = measured.face_clearances[pairs, :, poses].argmax(axis=1)
        normal[rows, :, poses] = measured.face_normals[pairs, faces, :, poses]
        on_own_face[rows, poses] = faces >= 3
        return normal, on_own_face

    def _above_table(self, boxes: Boxes, shafts: Array, levers: Array, sag: Array) -> tuple[Array, Array]:
        """Each shape's height as the targets have it, and the least that it could really be."""
        directions, origins = shafts
        dipping, turns = self._dipping, self._turns[: self.table_checks]
        axes, half_sizes = boxes.axes[dipping], boxes.half_sizes[dipping]
        centres = boxes.centres[dipping, 2] - (self._shapes.skin[dipping, None] + self._table).astype(np.float32)
        as_sent = centres - (np.abs(axes[:, :, 2]) * half_sizes).sum(axis=1)
        rises = levers[dipping, :, 2] * turns[..., None]
        tilt = np.einsum("sj,jxn->sxn", turns, directions[:, :2] * sag[:, None])
        sagged_axes = axes[:, :, 2] - tilt[:, :1] * axes[:, :, 1] + tilt[:, 1:] * axes[:, :, 0]
        sagged = centres - (rises * sag).sum(axis=1) - (np.abs(sagged_axes) * half_sizes).sum(axis=1)
        heights = np.minimum(as_sent, sagged) - np.float32(ZERO_SCATTER) * np.sqrt((rises * rises).sum(axis=1))
        for joint in self._doubted:  # Unlike the scatter, short sweeps could all err the same way.
            tipping = np.abs(axes[:, :, 1] * directions[joint, 0] - axes[:, :, 0] * directions[joint, 1])
            corner_rises = np.abs(rises[:, joint]) + (tipping * half_sizes).sum(axis=1)
            above_shaft = np.maximum(boxes.centres[dipping, 2] - origins[joint, 2], 0)
            drop = (
                self._bounds[joint] * corner_rises + self._length_loss[: self.table_checks, joint, None] * above_shaft
            )
            heights -= drop * turns[:, joint, None]
        return as_sent, heights

    def _between_pairs(self, boxes: Boxes, shafts: Array, levers: Array, sag: Array) -> tuple[Array, Array]:
        gaps, normals = self._shapes.face_gaps(boxes)
        second, turns = self._shapes.second, self._turns[self.table_checks :, :, None, None]
        levers = levers[second] * turns
        gaps -= np.maximum(np.einsum("pfxn,pxn->pfn", normals, np.einsum("pjxn,jn->pxn", levers, sag)), 0)
        for joint in self._doubted:
            gaps -= self._bounds[joint] * np.abs(np.einsum("pfxn,pxn->pfn", normals, levers[:, joint]))
            from_shaft = (boxes.centres[second] - shafts[1, joint]) * turns[:, joint]
            length_loss = self._length_loss[self.table_checks :, joint, None, None]
            gaps -= length_loss * np.maximum(np.einsum("pfxn,pxn->pfn", normals, from_shaft), 0)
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


def _cross(a: Array, b: Array) -> Array:
    """Of vectors (..., xyz, poses). NumPy's own takes several times as long."""
    return a[..., NEXT, :] * b[..., LAST, :] - a[..., LAST, :] * b[..., NEXT, :]


def _picked(values: Array, shapes: Array) -> Array:
    """From `values` (shapes, ..., poses), those of each pose's own `shapes` (some, poses)."""
    within_shape = np.arange(values[0].size).reshape(-1, shapes.shape[1])
    return values.take(shapes[:, None] * values[0].size + within_shape).reshape(len(shapes), *values.shape[1:])
