"""A body that floats: a walker's trunk, or an object in the scene."""

from typing import NamedTuple, Self

import mujoco
from mujoco.batch import Batch

from robot_bridge.types import Array


class FreeBody(NamedTuple):
    """Live views of one body in every simulation, of shape (robots, width). What is written acts from the next step.

    Attributes:
        pose: `position` and `orientation` together.
        position: In the world, in m.
        orientation: A quaternion: w, x, y, z.
        velocity: In the world's frame, in m/s.
        spin: In the body's own frame, in rad/s.
        torque: What is applied from outside, in the body's own frame, in N m.
        spin_dofs: Where `spin` lies among the model's degrees of freedom.
    """

    pose: Array
    position: Array
    orientation: Array
    velocity: Array
    spin: Array
    torque: Array
    spin_dofs: slice

    @classmethod
    def find(cls, batch: Batch, body: int) -> Self | None:
        """The body that has this ID, or None if it has no free joint."""
        model = batch.model
        joint = model.body_jntadr[body]
        if joint < 0 or model.jnt_type[joint] != mujoco.mjtJoint.mjJNT_FREE:
            return None
        first, dof = model.jnt_qposadr[joint], model.jnt_dofadr[joint]
        pose, qvel, spin = batch.bind("qpos")[:, first : first + 7], batch.bind("qvel"), slice(dof + 3, dof + 6)
        torque = batch.bind("qfrc_applied")[:, spin]
        return cls(pose, pose[:, :3], pose[:, 3:], qvel[:, dof : dof + 3], qvel[:, spin], torque, spin)
