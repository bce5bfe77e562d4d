"""A robot's collision shapes, and their distances from a level plane and from each other.

Every shape is a box with a rounded skin: exact for boxes, spheres and capsules, and roomy for the other primitives.
"""

from itertools import combinations

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.motion.kinematics import Kinematics
from robot_bridge.motion.link_tree import Geom
from robot_bridge.types import Array

MAX_SHAPES = 128
NEXT, LAST = [1, 2, 0], [2, 0, 1]


class Shapes:
    def __init__(self, kinematics: Kinematics) -> None:
        tree, model = kinematics.tree, kinematics.robot.mjcf
        geoms = [geom for geom in tree.geoms if geom.type != "plane"]
        if unusable := [geom.name for geom in geoms if geom.type in ("mesh", "sdf", "hfield")]:
            raise InputError(
                f"the collision guard cannot use the meshes of {', '.join(dict.fromkeys(unusable))} in {model}.\n"
                'Give those links boxes or capsules, and give the meshes contype="0" conaffinity="0".'
            )
        if len(geoms) > MAX_SHAPES:
            raise InputError(f"{model} has {len(geoms)} collision shapes.\nMerge some: the limit is {MAX_SHAPES}.")
        self.names = [geom.name for geom in geoms]
        self._frame = np.array([geom.place.frame for geom in geoms], int)
        self._local = np.array([geom.place.transform for geom in geoms]).reshape(-1, 4, 4)
        sizes = np.array([_rounded_box(geom) for geom in geoms]).reshape(-1, 4)
        self._half, self._skin = sizes[:, :3], sizes[:, 3]
        self.moved_by = kinematics.moved_by[self._frame]
        self.reach = self._reach(kinematics)

        # Neighbouring links nest in each other by design, and only the joint's range keeps them apart.
        pairs = [
            (a, b)
            for a, b in combinations(range(len(geoms)), 2)
            if (self.moved_by[a] ^ self.moved_by[b]).sum() > 1
            and frozenset((geoms[a].body, geoms[b].body)) not in tree.excluded
        ]
        self.first, self.second = np.array(pairs, int).reshape(-1, 2).T
        self.between = self.moved_by[self.first] ^ self.moved_by[self.second]  # Shape (pairs, joints).
        self._pair_skin = self._skin[self.first] + self._skin[self.second]

    def _reach(self, kinematics: Kinematics) -> Array:
        """Shape (shapes, joints): the furthest that any point of a shape can be from a joint that carries it."""
        reach = np.zeros(self.moved_by.shape)
        lengths = np.linalg.norm(self._local[:, :3, 3], axis=1) + np.linalg.norm(self._half, axis=1) + self._skin
        for shape, (frame, length) in enumerate(zip(self._frame, lengths, strict=True)):
            while frame:
                reach[shape, frame - 1] = length
                frame, mount = kinematics.tree.joints[frame - 1]
                length += np.linalg.norm(mount[:3, 3])
        return reach

    def placed(self, frames: Array) -> Array:
        """Each shape's transform, of shape (poses, shapes, 4, 4)."""
        return frames[:, self._frame] @ self._local

    def bottoms(self, placed: Array) -> Array:
        """The height of each shape's lowest point."""
        return placed[..., 2, 3] - (np.abs(placed[..., 2, :3]) * self._half).sum(axis=-1) - self._skin

    def gaps(self, placed: Array) -> Array:
        """Shape (poses, pairs): at most the distance within each pair, and minus the depth where two boxes overlap.

        This is the separating-axis test: the widest gap along the six face normals and nine pairs of edges.
        """
        first, second = placed[:, self.first, :3], placed[:, self.second, :3]
        second[..., 3] -= first[..., 3]
        # With the pairs on the last axis, NumPy's inner loops are long.
        relative = (first[..., :3].swapaxes(-1, -2) @ second).transpose(2, 3, 0, 1).copy()
        turn, offset = relative[:, :3], relative[:, 3:]
        a, b = self._half[self.first].T[:, None, None], self._half[self.second].T[None, :, None]
        tilt = np.abs(turn)

        off_first = np.abs(offset[:, 0]) - a[:, 0] - (tilt * b).sum(axis=1)
        off_second = np.abs((offset * turn).sum(axis=0)) - b[0] - (tilt * a).sum(axis=0)
        across = np.abs(offset[LAST] * turn[NEXT] - offset[NEXT] * turn[LAST]) - 1e-9
        across -= a[NEXT] * tilt[LAST] + a[LAST] * tilt[NEXT] + b[:, NEXT] * tilt[:, LAST] + b[:, LAST] * tilt[:, NEXT]
        off_edges = across / np.sqrt(np.maximum(1 - turn * turn, 1e-18))  # Parallel edges give -1.
        return np.maximum(np.maximum(off_first, off_second), off_edges.max(axis=0)).max(axis=0) - self._pair_skin


def _rounded_box(geom: Geom) -> tuple[float, ...]:
    """Three half-sizes and the skin's thickness."""
    skin = geom.half_size[0] if geom.type in ("sphere", "capsule") else 0.0
    return *(geom.half_size - skin), skin
