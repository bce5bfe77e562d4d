"""One stretch of motion in SI units, whichever tool recorded it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from robot_bridge.calibration.model import Calibration
from robot_bridge.robot.description import Robot
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.types import Array

CUT_OFF = "cut off"


@dataclass(frozen=True)
class PendulumLoad:
    """What a pendulum bench swings.

    Attributes:
        inertia: About the shaft, in kg m².
        gravity_torque: With the arm held level, in N m.
        mass: On the bearing, in kg, where known.
    """

    inertia: float
    gravity_torque: float
    mass: float = 0.0


@dataclass(frozen=True)
class Doubt:
    """A reason to trust a fit less than its own statistics say.

    Attributes:
        text: The cause and the next step, for the owner.
        factor: How many times too large or too small the fitted values may be because of it.
    """

    text: str
    factor: float


@dataclass(frozen=True, eq=False)
class Log:
    """Goals and positions over time. Row k holds what was read at `t[k]` and the goal that was sent at `goal_t[k]`.

    Signals have shape (rows, joints), with every joint of `robot` in its order, and NaN for a lost reading.
    Whatever the source lacks is None.

    Attributes:
        name: A short name, which can be a file's.
        source: Where it came from, for messages.
        robot: The robot that moved.
        t: Seconds from the first row, shape (rows,).
        goal_t: Likewise.
        goal: Radians.
        position: Radians.
        settings: Each servo's gains and limits.
        acceleration_recorded: If not, `settings[j].acceleration` is only the robot's default.
        powered: False where torque was off.
        setpoint: The servo's own smoothed goal, in rad.
        duty: -1 to 1, positive towards larger angles.
        current: Supply amperes, unsigned.
        voltage: As each servo read it, in V.
        gyro: The trunk's rate of turn in the IMU's frame, in rad/s, shape (rows, 3).
        accelerometer: Likewise, in m/s², with gravity.
        gravity: Likewise: the way down, as a unit vector.
        contacts: 1 where a foot's switch is closed, shape (rows, feet).
        supply_voltage: Volts.
        variant: The servo type, such as `sts3215-12v`.
        loop_latency: Seconds from a reading to the arrival of the goal that answers it.
        payload: Kilograms at the robot's payload site.
        load: What a pendulum bench swung.
        held_out: Shape (rows,): motion that the plan set aside for scoring.
        in_transit: Shape (rows,): leaving or returning to rest, and so perhaps touching something.
        on_its_feet: Whether a foot switch closed, so that the floor took part.
        nominal_rate: Rows a second, where the times were worked out from that and not read off a clock.
        calibration: What turned counts into these angles, in one of our own recordings.
        stop_reason: Why one of our own recordings ended, or `CUT_OFF` if it does not say.
        cut_short: Whether it is `identify`'s motion, and ended before that did.
        doubts: What may make a fit of it wrong.
        notes: Assumptions that a reader of the results must know.
    """

    name: str
    source: str
    robot: Robot
    t: Array
    goal_t: Array
    goal: Array
    position: Array
    settings: tuple[ServoSettings, ...]
    acceleration_recorded: bool = False
    powered: Array | None = None
    setpoint: Array | None = None
    duty: Array | None = None
    current: Array | None = None
    voltage: Array | None = None
    gyro: Array | None = None
    accelerometer: Array | None = None
    gravity: Array | None = None
    contacts: Array | None = None
    supply_voltage: float | None = None
    variant: str | None = None
    loop_latency: float | None = None
    payload: float | None = None
    load: PendulumLoad | None = None
    held_out: Array | None = None
    in_transit: Array | None = None
    on_its_feet: bool = False
    nominal_rate: float | None = None
    calibration: Calibration | None = None
    stop_reason: str | None = None
    cut_short: bool = False
    doubts: tuple[Doubt, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def row_interval(self) -> float:
        """The usual time from one row to the next, in s."""
        return float(np.median(np.diff(self.t))) if len(self.t) > 1 else 0.0

    def rows(self, rows: slice | Array, *, restart: bool = True) -> Self:
        """A log of only these rows: a slice, a mask or indices. With `restart`, times count from the first of them."""
        signals: dict[str, Any] = {
            name: values[rows] for name, values in vars(self).items() if isinstance(values, np.ndarray)
        }
        start = signals["t"][0] if restart else 0.0
        signals.update(t=signals["t"] - start, goal_t=signals["goal_t"] - start)
        return replace(self, **signals)

    def noted(self, *notes: str) -> Self:
        """The same log with more notes."""
        return replace(self, notes=(*self.notes, *notes))
