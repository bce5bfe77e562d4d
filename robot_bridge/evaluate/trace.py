"""What a batch of simulated runs leaves behind."""

from dataclasses import dataclass

from robot_bridge.robot.description import Robot
from robot_bridge.types import Array


@dataclass(frozen=True, eq=False)
class Trace:
    """Row k is tick k, and the last row is the end of the run. Signals have shape (robots, rows, width).

    A robot that has fallen or faulted is still simulated, so cut its rows at `stopped_at`.
    A signal that the robot or its model lacks is None.
    """

    robot: Robot
    t: Array  # Shape (rows,).
    position: Array  # As sensed, like the speed, the IMU and the contacts.
    speed: Array
    goal: Array  # Sent in answer to the row.
    angles: Array  # The true ones.
    zero_offset: Array  # Shape (robots, joints): what each encoder reads at the true zero.
    qpos: Array
    commands: Array
    command_names: tuple[str, ...]
    timestep: float
    torque: Array  # Shape (robots, physics steps, joints): the motor's, before damping and friction.
    shaft_torque: Array  # The same shape: what is left for the link.
    saturated: Array  # The same shape: whether the motor was at its limit.
    fell_at: Array  # Shape (robots,): seconds, or infinity.
    faulted_at: Array  # The same, for a target that was not finite or a simulation that diverged.
    guarded: Array  # The same shape: the share of ticks on which the collision guard changed the goal.
    duty: Array | None = None
    voltage: Array | None = None
    gyro: Array | None = None
    accelerometer: Array | None = None
    gravity: Array | None = None
    contacts: Array | None = None
    trunk: Array | None = None  # x, y and z of a floating robot.
    heading: Array | None = None  # Shape (robots, rows), unwrapped.
    feet: Array | None = None  # Each foot's height.
    tip: Array | None = None

    @property
    def stopped_at(self) -> Array:
        return self.fell_at.clip(max=self.faulted_at).clip(max=self.t[-1])

    @property
    def running(self) -> Array:
        """Shape (robots, rows): true up to and including the row at which each robot stopped."""
        return self.t <= self.stopped_at[:, None]
