"""Where a robot's links are, and what gravity asks of its joints.

Poses are radians of shape (..., joints). Lengths are metres in the model's world frame, with the root held still.
"""

from functools import lru_cache

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.motion.link_tree import Place, read_tree
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

GRAVITY = 9.81

# A turn by q about z is FIXED + COSINE cos q + SINE sin q.
FIXED, COSINE = np.diag([0.0, 0, 1, 1]), np.diag([1.0, 1, 0, 0])
SINE = np.array([[0.0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]])


class Kinematics:
    """Forward kinematics and gravity torques for one robot's design, over any batch of poses."""

    def __init__(self, robot: Robot) -> None:
        self.robot = robot
        self.tree = read_tree(robot)
        joints = len(robot.joints)
        mounts = np.array([self.tree.joints[joint].transform for joint in range(joints)])
        self._fixed, self._cosine, self._sine = mounts @ FIXED, mounts @ COSINE, mounts @ SINE
        self._chain = [(joint + 1, place.frame) for joint, place in self.tree.joints.items()]

        self.moved_by = np.zeros((joints + 1, joints), bool)  # Which joints carry each frame.
        for frame, parent in self._chain:
            self.moved_by[frame] = self.moved_by[parent]
            self.moved_by[frame, frame - 1] = True
        self._carries = self.moved_by.T.astype(float)

        self._moments = np.zeros((joints + 1, 4, 1))  # Each frame's mass times its centre, and then its mass.
        for place, mass in self.tree.masses:
            self._moments[place.frame] += mass * place.transform[:, 3:]

    def frames(self, pose: Array) -> Array:
        """The world's frame and then each joint's, as transforms of shape (..., joints + 1, 4, 4)."""
        angles = np.asarray(pose)[..., None, None]
        frames = np.empty((*angles.shape[:-3], len(self.moved_by), 4, 4))
        frames[..., 0, :, :] = FIXED + COSINE
        frames[..., 1:, :, :] = self._fixed + self._cosine * np.cos(angles) + self._sine * np.sin(angles)
        by_frame = frames.swapaxes(0, -3)
        for frame, parent in self._chain:
            if parent:
                by_frame[frame] = by_frame[parent] @ by_frame[frame]
        return frames

    def site_pose(self, name: str | None, pose: Array) -> tuple[Array, Array]:
        """A site's position (..., 3) and rotation (..., 3, 3)."""
        return self._pose_of(self._site(name, "a pose"), pose)

    def body_pose(self, name: str, pose: Array) -> tuple[Array, Array]:
        """A body's position (..., 3) and rotation (..., 3, 3)."""
        if name not in self.tree.bodies:
            raise InputError(f"the {self.robot.title} has no body {name!r}.\nUse one of {', '.join(self.tree.bodies)}.")
        return self._pose_of(self.tree.bodies[name], pose)

    def tip_pose(self, pose: Array) -> tuple[Array, Array]:
        """The position and rotation of the description's `tip_site`."""
        return self.site_pose(self.robot.tip_site, pose)

    def _pose_of(self, place: Place, pose: Array) -> tuple[Array, Array]:
        transform = self.frames(pose)[..., place.frame, :, :] @ place.transform
        return transform[..., :3, 3], transform[..., :3, :3]

    def gravity_torque(self, pose: Array, payload: float = 0.0) -> Array:
        """N m that each joint must give to hold `pose`, with `payload` kg at the payload site."""
        return self.gravity_torque_in(self.frames(pose), payload)

    def gravity_torque_in(self, frames: Array, payload: float = 0.0) -> Array:
        """`gravity_torque`, for a caller that has the pose's `frames` already."""
        carried = self._carries @ (frames @ self._loaded(payload))[..., 0]
        return GRAVITY * np.einsum("...jk,...jk->...j", lift_rates(frames), carried)

    def inertia(self, pose: Array, payload: float = 0.0) -> Array:
        """kg m² that each joint swings at one pose, taking each link as a point."""
        frames, moments = self.frames(pose), self._loaded(payload)
        mass = moments[:, 3, 0]
        centres = (frames @ moments)[:, :3, 0] / np.maximum(mass, 1e-12)[:, None]
        levers = np.cross(frames[1:, None, :3, 2], centres - frames[1:, None, :3, 3])
        return (self._carries * (levers**2).sum(axis=-1)) @ mass

    def _loaded(self, payload: float) -> Array:
        if not payload:
            return self._moments
        site, moments = self._site(self.robot.payload_site, "a payload"), self._moments.copy()
        moments[site.frame] += payload * site.transform[:, 3:]
        return moments

    def _site(self, name: str | None, purpose: str) -> Place:
        if not name or name not in self.tree.sites:
            raise InputError(
                f"the {self.robot.title} has no site for {purpose}.\n"
                "Add a site to its model, and name it in the description as tip_site or payload_site."
            )
        return self.tree.sites[name]


def lift_rates(frames: Array) -> Array:
    """Shape (..., joints, 4). Times a point (x, y, z, 1), it gives the metres that the point rises for each radian."""
    axis, origin = frames[..., 1:, :, 2], frames[..., 1:, :, 3]
    rates = axis @ SINE.T
    rates[..., 3] = -(rates * origin).sum(axis=-1)
    return rates


@lru_cache(maxsize=16)
def kinematics_of(robot: Robot) -> Kinematics:
    """The robot's kinematics, built once."""
    return Kinematics(robot)
