"""What the links ask of each joint along the measured motion, so that each joint can be fitted alone.

This leans on the measurements, so it serves the fit and never a score.
"""

from collections.abc import Callable
from dataclasses import dataclass

import mujoco
import numpy as np
from mujoco.batch import Batch

from robot_bridge.motion.kinematics import GRAVITY
from robot_bridge.physics.scene import PAYLOAD, find_joints, scene_spec
from robot_bridge.profile.parameters import MASS
from robot_bridge.robot.description import Robot
from robot_bridge.robot.mjcf import compile_spec
from robot_bridge.types import Array

CHUNK = 2048
GRAVITY_TORQUE, GRAVITY_SLOPE, COUPLING, INERTIA = range(4)
"""A joint's four load terms: gravity's torque, its change with the joint's own angle, the other joints' inertial
torque, and the links' inertia."""


@dataclass(frozen=True)
class JointLoads:
    """The terms are `sum(value[cause] * basis[:, :, cause])`, with shape (rows, 4)."""

    causes: list[tuple[str, str]]  # (parameter, target): a link's mass factor, the payload, or a zero offset.
    basis: Array  # (rows, 4, causes)


class Linkage:
    """A robot's links in MuJoCo, for working out what they ask of each joint."""

    def __init__(self, robot: Robot) -> None:
        spec = scene_spec(robot, "free")
        names = [joint.name for joint in find_joints(spec, robot)]
        self.robot = robot
        self.model = model = compile_spec(spec)
        self._joints = [model.joint(name).id for name in names]
        self._batch = Batch(model, CHUNK, 1)
        self._fields = {name: self._batch.bind(name) for name in ("xipos", "ximat", "xaxis", "xanchor")}
        self._carried = [self._subtree(model.jnt_bodyid[joint]) for joint in self._joints]

    def _subtree(self, root: int) -> list[int]:
        bodies = [root]
        for body in range(root + 1, self.model.nbody):
            if self.model.body_parentid[body] in bodies:
                bodies.append(body)
        return bodies

    def _frames(self, angles: Array) -> dict[str, Array]:
        """Each field with shape (coordinates, objects, rows): rows come last, so that arithmetic runs along them."""
        frames = {name: np.empty((*field.T.shape[:2], len(angles)), np.float32) for name, field in self._fields.items()}
        for first in range(0, len(angles), CHUNK):
            chunk = angles[first : first + CHUNK]
            self._batch.bind("qpos")[: len(chunk), self.model.jnt_qposadr[self._joints]] = chunk
            self._batch.forward(np.arange(len(chunk)), mujoco.mjtStage.mjSTAGE_POS)
            for name, field in self._fields.items():
                frames[name][..., first : first + CHUNK] = field[: len(chunk)].T
        return frames

    def loads(self, angles: Array, second_derivative: Callable[[Array], Array]) -> list[JointLoads]:
        """Load terms for each row of `angles`. `second_derivative` works along the last axis."""
        frames = self._frames(angles)
        axes, anchors = frames["xaxis"][:, self._joints], frames["xanchor"][:, self._joints]
        masses, inertias = self.model.body_mass.astype(np.float32), self.model.body_inertia.astype(np.float32)
        # How each body's centre moves for a radian of each joint that carries it.
        levers = [
            np.cross(axes[:, j, None], frames["xipos"][:, bodies] - anchors[:, j, None], axis=0).copy()
            for j, bodies in enumerate(self._carried)
        ]
        moments = [masses[bodies] @ lever for bodies, lever in zip(self._carried, levers, strict=True)]
        shaken, accelerations = second_derivative(frames["xipos"]), second_derivative(angles.T).astype(np.float32)

        result = []
        for j, (bodies, lever) in enumerate(zip(self._carried, levers, strict=True)):
            names = [self.model.body(body).name for body in bodies]
            chain = [k for k, others in enumerate(self._carried) if others[0] in bodies or bodies[0] in others]
            basis = np.zeros((4, len(bodies) + len(chain), len(angles)), np.float32)
            by_mass, by_zero = basis[:, : len(bodies)], basis[GRAVITY_TORQUE, len(bodies) :]
            by_mass[GRAVITY_TORQUE] = GRAVITY * lever[2]
            by_mass[GRAVITY_SLOPE] = GRAVITY * _vertical_cross(axes[:, j], lever)
            by_mass[INERTIA] = np.square(lever).sum(axis=0)
            by_mass[COUPLING] = (lever * shaken[:, bodies]).sum(axis=0) - by_mass[INERTIA] * accelerations[j]
            by_mass *= np.where(np.array(names) == PAYLOAD, 1, masses[bodies])[:, None]
            own_axis = (frames["ximat"][:, bodies].reshape(3, 3, len(bodies), -1) * axes[:, j, None, None]).sum(axis=0)
            by_mass[INERTIA] += (np.square(own_axis) * inertias[bodies].T[..., None]).sum(axis=0)
            for row, k in zip(by_zero, chain, strict=True):
                inner, outer = (j, k) if self._carried[k][0] in bodies else (k, j)
                row[:] = -GRAVITY * _vertical_cross(axes[:, inner], moments[outer])
            causes = [("payload", "") if name == PAYLOAD else (MASS, name) for name in names]
            causes += [("zero_offset", self.robot.joint_names[k]) for k in chain]
            result.append(JointLoads(causes, np.ascontiguousarray(basis.transpose(2, 0, 1))))
        return result


def _vertical_cross(a: Array, b: Array) -> Array:
    return a[0] * b[1] - a[1] * b[0]
