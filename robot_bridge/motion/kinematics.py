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
TURNS, PHASES = np.array([0.0, 1, 1]), np.array([0, 0, np.pi / 2])  # 1, cos q and sin q, each as a cosine.
IDENTITY = np.eye(4)


class Kinematics:
    """Forward kinematics and gravity torques for one robot's design, over any batch of poses."""

    def __init__(self, robot: Robot) -> None:
        self.robot = robot
        self.tree = read_tree(robot)
        joints = len(robot.joints)
        mounts = np.array([self.tree.joints[joint].transform for joint in range(joints)])
        self._parts = (mounts[:, None] @ np.array([FIXED, COSINE, SINE])).reshape(joints, 3, 16)
        self._chain = [(joint + 1, place.frame) for joint, place in self.tree.joints.items()]

        self.moved_by = np.zeros((joints + 1, joints), bool)  # Which joints carry each frame.
        for frame, parent in self._chain:
            self.moved_by[frame] = self.moved_by[parent]
            self.moved_by[frame, frame - 1] = True
        self._carries = self.moved_by.T.astype(float)

        self._moments = np.zeros((joints + 1, 4, 1))  # Each frame's mass times its centre, and then its mass.
        for place, mass in self.tree.masses:
            self._moments[place.frame] += mass * place.transform[:, 3:]
        self._weights_with = lru_cache(maxsize=4)(self._weights)

    def frames(self, pose: Array) -> Array:
        """The world's frame and then each joint's, as transforms of shape (..., joints + 1, 4, 4)."""
        return self._frames(pose).swapaxes(0, 1).reshape(*np.shape(pose)[:-1], -1, 4, 4)

    def columns(self, poses: Array) -> Array:
        """Each frame's three axes and then its origin, as rows of shape (4 × frames, xyz, poses).

        A point or a direction that is fixed to the links is a sum of these, so `combined` places many at once.
        """
        frames = self._frames(poses)
        return frames[:, :, :3].transpose(0, 3, 2, 1).reshape(4 * len(frames), 3, -1)

    def _frames(self, pose: Array) -> Array:
        """Shape (joints + 1, poses, 4, 4)."""
        angles = np.asarray(pose).reshape(-1, len(self._parts)).T
        frames = np.empty((len(angles) + 1, angles.shape[1], 4, 4))
        frames[0] = IDENTITY
        shares = np.cos(angles[..., None] * TURNS - PHASES)
        np.matmul(shares, self._parts, out=frames[1:].reshape(len(angles), -1, 16))
        each, times = (frames[:, 0], np.dot) if frames.shape[1] == 1 else (frames, np.matmul)  # Twice as quick for one.
        for frame, parent in self._chain:
            if parent:
                each[frame] = times(each[parent], each[frame])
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
        return self.gravity_torque_in(self.columns(pose), payload).reshape(np.shape(pose))

    def gravity_torque_in(self, columns: Array, payload: float = 0.0) -> Array:
        """`gravity_torque` as (poses, joints), for a caller that has the poses' `columns` already."""
        axes, weights = columns[6::4], combined(self._weights_with(payload), columns)
        return np.asarray((axes[:, 0] * weights[:, 1] - axes[:, 1] * weights[:, 0]).T)

    def _weights(self, payload: float) -> Array:
        """The sums of `columns` that give the weight on each joint, times its centre's offset from the joint."""
        carried = self._carries[..., None] * self._loaded(payload)[..., 0]
        joints = np.arange(len(carried))
        carried[joints, joints + 1, 3] -= carried[..., 3].sum(axis=1)
        return GRAVITY * carried.reshape(len(carried), -1)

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


def combined(shares: Array, rows: Array) -> Array:
    """Sums of `rows` (rows, ...), one for each row of `shares` (sums, rows)."""
    return np.asarray(shares.dot(rows.reshape(len(rows), -1))).reshape(len(shares), *rows.shape[1:])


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
