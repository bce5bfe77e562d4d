"""A robot's collision shapes, and where they are at a batch of poses.

Every shape is a box with a rounded skin: exact for boxes, spheres and capsules, and roomy for the other primitives.
"""

from functools import lru_cache
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.motion.kinematics import Kinematics, combined
from robot_bridge.motion.link_tree import Geom
from robot_bridge.robot.model_faults import MAX_SHAPES
from robot_bridge.types import Array

CORNERS = np.array(list(product((-1, 1), repeat=3))).T
JAW_ANGLES = np.linspace(-np.pi, np.pi, 2048, endpoint=False)
JAW_STEP = float(JAW_ANGLES[1] - JAW_ANGLES[0])
GROWTH_SPAN = 50  # Of those angles, each way.
SAMPLED_POSES = 1024
POSES_AT_ONCE = 128  # More would add tens of megabytes to the memory that `run` needs.
PAST_RANGE = 0.2  # rad: a real robot's stops lie beyond its model's range.


class Boxes(NamedTuple):
    """The shapes in the world, in single precision and with the poses last, so that NumPy's inner loops are long.

    Attributes:
        axes: Each box's own three directions, (shapes, 3, xyz, poses).
        centres: (shapes, xyz, poses), in m.
        half_sizes: (shapes, 3, poses), in m.
        jaw_samples: Each pose's place among the angles of `Shapes.growth`.
    """

    axes: Array
    centres: Array
    half_sizes: Array
    jaw_samples: Array


class Shapes:
    """The boxes of one design of robot, and the pairs of them that could meet.

    Args:
        kinematics: The robot's.
        spun: A joint whose angle is unknown, and which carries one more joint at most: a wrist roll with its jaw.
            Each shape on it becomes a box around all that it could sweep.
        jaw_doubt: How far the zero of that jaw may be off, in rad.

    Attributes:
        turned_by: Which joints turn each shape as a whole, (shapes, joints).
        reach: The furthest that any point of a shape can be from each joint that moves it, (shapes, joints), in m.
        growth: How a spun box changes for each radian of the jaw: its three half-sizes, and then its centre along
            its last axis. (shapes, 4, angles), in m/rad.
        fastest_growth: The most that the jaw makes each spun box grow in any direction, in m/rad.
        first: One shape of each pair.
        second: The other.
    """

    def __init__(self, kinematics: Kinematics, spun: int | None = None, jaw_doubt: float = 0.0) -> None:
        geoms = _usable_geoms(kinematics)
        self.kinematics, self.names = kinematics, [geom.name for geom in geoms]
        self._frame = np.array([geom.place.frame for geom in geoms], int)
        self._local = np.array([geom.place.transform for geom in geoms]).reshape(-1, 4, 4)
        self.skin = np.array([geom.half_size[0] if geom.type in ("sphere", "capsule") else 0.0 for geom in geoms])
        self._half_sizes = np.array([geom.half_size for geom in geoms]).reshape(-1, 3) - self.skin[:, None]
        moved_by = kinematics.moved_by[self._frame]
        self.turned_by = moved_by.copy()
        self.reach = self._reach()
        self.jaw: int | None = None
        self.fastest_growth = np.zeros(len(geoms))
        self._sizes = np.pad(self._half_sizes, ((0, 0), (0, 1)))[..., None].astype(np.float32)
        self.growth = np.zeros_like(self._sizes)
        if spun is not None:
            self._spin(spun, jaw_doubt)
        places = np.zeros((4, len(geoms), len(kinematics.moved_by), 4), np.float32)
        places[:, np.arange(len(geoms)), self._frame] = self._local.transpose(2, 0, 1)
        # The sums of the kinematics' columns that give each shape's three axes, and then those that give the centres.
        by_column = places.reshape(4, len(geoms), 4 * len(kinematics.moved_by))
        self._places = np.vstack([*by_column[:3].swapaxes(0, 1), by_column[3]])

        # Neighbouring links nest in each other by design, and only the joint's range keeps them apart.
        pairs = [
            (a, b)
            for a, b in combinations(np.argsort(moved_by.sum(axis=1), kind="stable"), 2)
            if np.count_nonzero(moved_by[a] != moved_by[b]) > 1
            and frozenset((geoms[a].body, geoms[b].body)) not in kinematics.tree.excluded
        ]
        self._choose_pairs(*np.array(pairs, int).reshape(-1, 2).T)
        could_meet = self._could_meet()
        self._choose_pairs(self.first[could_meet], self.second[could_meet])
        self.between = moved_by[self.first] != moved_by[self.second]

    def _choose_pairs(self, first: Array, second: Array) -> None:
        self.first, self.second = first, second
        # Where each pair's two shapes lie among flattened vectors and axes. Pairs come last, for long inner loops.
        self._vector_rows = 3 * np.array([first, second])[:, None] + np.arange(3)[:, None]
        self._axis_rows = 3 * self._vector_rows[:, :, None] + np.arange(3)[:, None]
        self._skins = (self.skin[first] + self.skin[second]).astype(np.float32)[:, None]

    def boxes(self, columns: Array, poses: Array) -> Boxes:
        """Where the shapes are at `poses` (poses, joints), whose `Kinematics.columns` these are."""
        placed, count = combined(self._places, columns.astype(np.float32, copy=False)), len(self.names)
        axes, centres = placed[: 3 * count].reshape(count, 3, 3, len(poses)), placed[3 * count :]
        jaw_angles = np.zeros(len(poses)) if self.jaw is None else poses[:, self.jaw]
        sample = JAW_ANGLES[: self._sizes.shape[2] - 1].searchsorted(jaw_angles)
        sizes = self._sizes.take(sample, axis=2)
        centres += axes[:, 2] * sizes[:, 3:]
        return Boxes(axes, centres, sizes[:, :3], sample)

    def face_gaps(self, boxes: Boxes) -> tuple[Array, Array]:
        """Each pair's gap across each of its six faces, (6, pairs, poses), and their normals, (6, xyz, pairs, poses).

        This is the separating-axis test: the distance is at least the widest gap. Normals point at the second shape.
        """
        poses = boxes.centres.shape[-1]
        axes = boxes.axes.reshape(-1, poses).take(self._axis_rows, axis=0)
        centres, halves = (part.reshape(-1, poses).take(self._vector_rows, axis=0) for part in boxes[1:3])
        normals = axes.reshape(6, *axes.shape[2:])
        apart = np.einsum("fxpn,xpn->fpn", normals, centres[1] - centres[0])
        tilt = np.einsum("ixpn,jxpn->ijpn", axes[0], axes[1])
        np.abs(tilt, out=tilt)
        across = np.empty_like(halves)
        np.einsum("ijpn,jpn->ipn", tilt, halves[1], out=across[0])
        np.einsum("ijpn,ipn->jpn", tilt, halves[0], out=across[1])
        across += halves
        gaps = np.abs(apart)
        gaps -= across.reshape(gaps.shape)
        gaps -= self._skins
        normals *= np.copysign(np.float32(1), apart)[:, None]
        return gaps, normals

    def gaps(self, poses: Array) -> Array:
        """At most the distance within each pair, and negative where they overlap: (poses, pairs), in m."""
        return self.face_gaps(self.boxes(self.kinematics.columns(poses), poses))[0].max(axis=0).T

    def _reach(self) -> Array:
        reach = np.zeros(self.turned_by.shape)
        lengths = np.linalg.norm(self._local[:, :3, 3], axis=1) + np.linalg.norm(self._half_sizes, axis=1) + self.skin
        for shape, (frame, length) in enumerate(zip(self._frame, lengths, strict=True)):
            while frame:
                reach[shape, frame - 1] = length
                frame, mount = self.kinematics.tree.joints[frame - 1]
                length += np.linalg.norm(mount[:3, 3])
        return reach

    def _spin(self, joint: int, jaw_doubt: float) -> None:
        """Fix each shape that `joint` carries to its shaft, and tabulate the shape's size against the jaw's angle."""
        kinematics, spun = self.kinematics, np.flatnonzero(self.turned_by[:, joint])
        self.jaw = next(iter(joints_carried_by(kinematics, joint)), None)
        poses = np.zeros((len(JAW_ANGLES), len(kinematics.robot.joints)))
        if self.jaw is not None:
            poses[:, self.jaw] = JAW_ANGLES
            self.turned_by[:, self.jaw] = False
        frames = kinematics.frames(poses)
        on_shaft = np.linalg.inv(frames[:, [joint + 1]]) @ frames[:, self._frame[spun]] @ self._local[spun]
        corners = on_shaft[..., :3, :3] @ (self._half_sizes[spun, :, None] * CORNERS) + on_shaft[..., :3, 3:]
        steps = round(jaw_doubt / JAW_STEP)
        corners = np.concatenate([np.roll(corners, shift, axis=0) for shift in {-steps, 0, steps}], axis=-1)
        radius = np.hypot(corners[:, :, 0], corners[:, :, 1]).max(axis=-1)
        near, far = corners[:, :, 2].min(axis=-1), corners[:, :, 2].max(axis=-1)
        sizes = np.stack([radius, radius, (far - near) / 2, (far + near) / 2]).transpose(2, 0, 1)
        self._sizes = self._sizes.repeat(len(JAW_ANGLES), axis=2)
        self._sizes[spun] = sizes
        # Taken over a span, since a sudden change of slope would make a guarded jaw tremble.
        ahead, behind = (np.roll(self._sizes, shift, axis=-1) for shift in (-GROWTH_SPAN, GROWTH_SPAN))
        self.growth = (ahead - behind) / np.float32(2 * GROWTH_SPAN * JAW_STEP)
        changes = np.abs(np.diff(sizes)) / JAW_STEP
        self.fastest_growth[spun] = np.linalg.norm(
            [changes[:, 0], changes[:, 1], changes[:, 2:].sum(axis=1)], axis=0
        ).max(axis=1)
        self._frame[spun], self._local[spun] = kinematics.tree.joints[joint]
        self.turned_by[:, joint], self.reach[:, joint] = False, 0.0

    def _could_meet(self) -> Array:
        """A pair cannot if its least gap over many poses is wide, against how much the narrowest tenth of gaps vary."""
        low, high = self.kinematics.robot.limits.T
        poses = np.random.default_rng(0).uniform(low - PAST_RANGE, high + PAST_RANGE, (SAMPLED_POSES, len(low)))
        gaps = np.vstack([self.gaps(some) for some in np.split(poses, SAMPLED_POSES // POSES_AT_ONCE)])
        least, tenth = np.percentile(gaps, [0, 10], axis=0).reshape(2, -1)
        return np.asarray(least <= 2 * (tenth - least))


@lru_cache(maxsize=16)
def shapes_of(kinematics: Kinematics, spun: int | None = None, jaw_doubt: float = 0.0) -> Shapes:
    """`Shapes`, built once."""
    return Shapes(kinematics, spun, jaw_doubt)


def joints_carried_by(kinematics: Kinematics, joint: int) -> list[int]:
    """The other joints that move when `joint` does."""
    return [other for other in np.flatnonzero(kinematics.moved_by[1:, joint]).tolist() if other != joint]


def _usable_geoms(kinematics: Kinematics) -> list[Geom]:
    model = kinematics.robot.mjcf
    geoms = [geom for geom in kinematics.tree.geoms if geom.type != "plane"]
    if unusable := [geom.name for geom in geoms if geom.type in ("mesh", "sdf", "hfield")]:
        raise InputError(
            f"the collision guard cannot use the meshes of {', '.join(dict.fromkeys(unusable))} in {model}.\n"
            'Give those links boxes or capsules, and give the meshes contype="0" conaffinity="0".'
        )
    if len(geoms) > MAX_SHAPES:
        raise InputError(f"{model} has {len(geoms)} collision shapes.\nMerge some: the limit is {MAX_SHAPES}.")
    return geoms
