"""What the simulator needs of an actuator model."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import mujoco
import numpy as np
from mujoco.batch import Batch

from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.types import Array

AT_LIMIT = 0.99  # The share of its torque limit from which a motor counts as saturated.


class JointIndex(NamedTuple):
    """Where a compiled model keeps the robot's joints: their IDs, and their places in `qpos` and in `qvel`."""

    ids: Array
    qpos: Array
    dofs: Array

    @classmethod
    def of(cls, model: mujoco.MjModel, names: Sequence[str]) -> Self:
        ids = np.array([model.joint(name).id for name in names])
        return cls(ids, model.jnt_qposadr[ids], model.jnt_dofadr[ids])


class Efforts(NamedTuple):
    """What the motors did. Each array has shape (robots, physics steps, joints).

    Attributes:
        torque: The motor's, in N m, before damping and friction. It is what `forcerange` caps.
        shaft_torque: What is left for the link, in N m.
        saturated: Whether the motor was at its limit.
    """

    torque: Array
    shaft_torque: Array
    saturated: Array


class Steps(NamedTuple):
    """Some physics steps to take in one go.

    Attributes:
        number: How many.
        goals: Shape (steps, robots, joints), if they change on the way. The last ones stand afterwards.
        sensed: Shape (steps, robots, width), if it is to be filled with each step's `sensordata`.
    """

    number: int
    goals: Array | None = None
    sensed: Array | None = None


class Actuators(Protocol):
    """Turns goals into torques on a MuJoCo batch. `VectorSim` documents the calls; `robots` are sorted indices."""

    batch: Batch
    joints: JointIndex

    def set_params(self, robots: Array, params: Sequence[RobotParams], latency: Array) -> None:
        """`latency` is seconds to add to each robot's delay."""

    def configure(self, robot: int, params: RobotParams, settings: Sequence[ServoSettings]) -> None: ...

    def reset(self, robots: Array, position: Array, setpoint: Array, powered: bool) -> None: ...

    def send(self, goal: Array) -> None: ...

    def step(self, steps: Steps) -> None: ...

    def step_with_efforts(self, steps: Steps) -> Efforts: ...

    def follow(self, goals: Array, powered: Array) -> Array: ...

    def readings(self) -> dict[str, Array]: ...
