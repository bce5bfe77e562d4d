"""The difference between somebody's model of a robot and ours. It needs no MuJoCo, so a contract can hold one."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import field_validator

from robot_bridge.files import Document
from robot_bridge.types import Array

UNTURNED = (1.0, 0.0, 0.0, 0.0)


class Frame(Document):
    """Somebody's joint directions, joint zeros and coordinates, stated in ours. `Frame()` is our own.

        our angle = direction * their angle + zero
        our point = rotation @ their point + base_position

    Attributes:
        directions: -1 for each joint that turns the other way, under our name for it.
        zeros: Our angle where theirs is 0, in rad, for each joint where that is not 0.
        base_position: Where their origin is in our coordinates, in m.
        base_quaternion: How their axes lie in our coordinates: w, x, y, z.
    """

    directions: dict[str, Literal[1, -1]] = {}
    zeros: dict[str, float] = {}
    base_position: tuple[float, float, float] = (0.0, 0.0, 0.0)
    base_quaternion: tuple[float, float, float, float] = UNTURNED

    @field_validator("base_quaternion")
    @classmethod
    def _is_a_rotation(cls, quaternion: tuple[float, ...]) -> tuple[float, ...]:
        if not np.isclose(np.linalg.norm(quaternion), 1, atol=0.01):
            raise ValueError("a quaternion must have length 1")
        return quaternion

    @property
    def changed_joints(self) -> list[str]:
        """The joints whose direction or zero is not ours."""
        named = dict.fromkeys([*self.directions, *self.zeros])
        return [name for name in named if self.directions.get(name, 1) != 1 or self.zeros.get(name)]

    @property
    def has_our_joints(self) -> bool:
        """Whether their angles are ours."""
        return not self.changed_joints

    @property
    def has_our_base(self) -> bool:
        """Whether their points are ours."""
        return not any(self.base_position) and not any(self.base_quaternion[1:])

    @property
    def rotation(self) -> Array:
        """`base_quaternion` as a matrix."""
        w, *vector = np.array(self.base_quaternion) / np.linalg.norm(self.base_quaternion)
        cross = np.cross(np.eye(3), vector)
        return np.asarray(np.eye(3) + 2 * w * cross + 2 * cross @ cross)

    def signs(self, names: Sequence[str]) -> Array:
        """The direction of each of our joints `names`. Speeds, torques and changes of angle take only this."""
        return np.array([float(self.directions.get(name, 1)) for name in names])

    def offsets(self, names: Sequence[str]) -> Array:
        """The zero of each of our joints `names`, in rad."""
        return np.array([self.zeros.get(name, 0.0) for name in names])

    def to_ours(self, angles: Array, names: Sequence[str]) -> Array:
        """Their angles, of shape (..., len(names)) in rad, as ours."""
        return np.asarray(self.signs(names) * angles + self.offsets(names))

    def to_theirs(self, angles: Array, names: Sequence[str]) -> Array:
        """Our angles, of shape (..., len(names)) in rad, as theirs."""
        return np.asarray(self.signs(names) * (angles - self.offsets(names)))

    def point_to_ours(self, points: Array) -> Array:
        """Their points, of shape (..., 3) in m, as ours."""
        return np.asarray(points @ self.rotation.T + self.base_position)

    def point_to_theirs(self, points: Array) -> Array:
        """Our points, of shape (..., 3) in m, as theirs."""
        return np.asarray((np.asarray(points) - self.base_position) @ self.rotation)

    def summary(self) -> str:
        """How it differs from ours, in one line."""
        parts = []
        for name in self.changed_joints:
            reverse = ["is reversed"] if self.directions.get(name) == -1 else []
            shift = [f"has its zero at our {np.degrees(self.zeros[name]):.1f}°"] if self.zeros.get(name) else []
            parts.append(f"{name} {' and '.join(reverse + shift)}")
        if any(self.base_quaternion[1:]):
            parts.append(
                f"the base is turned by {np.degrees(2 * np.arccos(min(abs(self.base_quaternion[0]), 1))):.0f}°"
            )
        if any(self.base_position):
            parts.append(f"the origin is {1000 * np.linalg.norm(self.base_position):.0f} mm from ours")
        return "; ".join(parts) or "our own frame"
