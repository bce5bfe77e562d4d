"""One stretch of motion in SI units, whichever tool recorded it."""

from dataclasses import dataclass

from robot_bridge.robot.description import Robot
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.types import Array


@dataclass(frozen=True)
class PendulumLoad:
    inertia: float  # kg m^2 about the shaft
    gravity_torque: float  # N m, held level
    mass: float = 0.0  # kg on the bearing, where known


@dataclass(frozen=True, eq=False)
class Log:
    """Row k holds what was read at `t[k]` and the goal that was sent at `goal_t[k]`.

    Times are seconds from the first row. Signals have shape (rows, joints), with every joint of `robot` in its
    order, and NaN for a lost reading. A signal that the source lacks is None.
    """

    name: str
    source: str
    robot: Robot
    t: Array
    goal_t: Array
    goal: Array
    position: Array
    settings: tuple[ServoSettings, ...]
    acceleration_recorded: bool = False  # If not, `settings[j].acceleration` is only the robot's default.
    powered: Array | None = None  # False where torque was off.
    setpoint: Array | None = None
    duty: Array | None = None  # -1 to 1, positive towards larger angles.
    current: Array | None = None  # Supply amperes, unsigned.
    voltage: Array | None = None
    supply_voltage: float | None = None
    variant: str | None = None  # Servo type, where the source tells.
    loop_latency: float | None = None  # Seconds from a reading to the arrival of the goal that answers it.
    payload: float | None = None  # kg at the robot's payload site.
    load: PendulumLoad | None = None
    held_out: Array | None = None  # Shape (rows,): motion that the plan set aside for scoring.
    in_transit: Array | None = None  # Shape (rows,): leaving or returning to rest, and so perhaps touching something.
    on_its_feet: bool = False  # A foot switch closed, so the floor took part.
    loses_readings: bool = False  # Whether NaN is how this source marks a lost reply.
    notes: tuple[str, ...] = ()  # Assumptions that a reader of the results must know.
