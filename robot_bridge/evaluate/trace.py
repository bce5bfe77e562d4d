"""What a batch of simulated runs leaves behind."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

NO_JOINT = -1


@dataclass(frozen=True, eq=False)
class Trace:
    """The record of one policy's run on each robot of a batch, in SI units.

    Row k is tick k, and the last row is the end of the run. Signals have shape (robots, rows, width), and one that the
    robot or its model lacks is None. A robot that has stopped is still simulated, so cut its rows at `stopped_at`.
    Times of events and shares of ticks have shape (robots,). The time of an event that never came is infinite.

    Attributes:
        t: Each row's time, shape (rows,).
        position: As sensed, like `speed`, `duty`, `voltage`, the IMU and `contacts`.
        goal: What went to the servos in answer to the row.
        angles: The true joint angles.
        zero_offset: What each encoder reads at the true zero, shape (robots, joints).
        qpos: MuJoCo's whole pose, for drawing.
        timestep: The length of a physics step.
        torque: The motor's, before damping and friction, shape (robots, physics steps, joints).
        shaft_torque: What is left for the link, in the same shape.
        saturated: Whether the motor was at its limit, in the same shape.
        fell_at: When a walker fell.
        faulted_at: When a target was not finite, or the simulation diverged.
        blocked_at: When `run` would have stopped for a blocked joint.
        blocked_joint: That joint's index, or NO_JOINT.
        guarded: The share of ticks on which the guard changed the goal. `guarded_table` and `guarded_self` say why.
        paced: The share of ticks on which the goal waited for an arm that trailed it near an obstacle.
        start_shift: The most that the guard moved any joint of the start pose, in rad.
        table_contact: The share of ticks on which an arm really touched its table, and `self_contact` itself.
        trunk: x, y and z of a floating robot.
        heading: Its angle about the vertical, unwrapped, shape (robots, rows).
        feet: Each foot's height.
        tip: x, y and z of an arm's tip.
        extra: The MJCF's own sensors, by name.
    """

    robot: Robot
    t: Array
    position: Array
    speed: Array
    goal: Array
    angles: Array
    zero_offset: Array
    qpos: Array
    commands: Array
    command_names: tuple[str, ...]
    timestep: float
    torque: Array
    shaft_torque: Array
    saturated: Array
    fell_at: Array
    faulted_at: Array
    blocked_at: Array
    blocked_joint: Array
    guarded: Array
    guarded_table: Array
    guarded_self: Array
    paced: Array
    start_shift: float
    table_contact: Array | None = None
    self_contact: Array | None = None
    duty: Array | None = None
    voltage: Array | None = None
    gyro: Array | None = None
    accelerometer: Array | None = None
    gravity: Array | None = None
    contacts: Array | None = None
    trunk: Array | None = None
    heading: Array | None = None
    feet: Array | None = None
    tip: Array | None = None
    extra: Mapping[str, Array] = field(default_factory=dict)

    @property
    def stopped_at(self) -> Array:
        """When each robot fell, faulted or was blocked, or else the end of the run."""
        return np.min([self.fell_at, self.faulted_at, self.blocked_at], axis=0).clip(max=self.t[-1])

    @property
    def running(self) -> Array:
        """Shape (robots, rows): true up to and including the row at which each robot stopped."""
        return self.t <= self.stopped_at[:, None]
