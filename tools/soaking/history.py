"""What really happened to an emulated robot, sampled every 20 ms. None of it comes through the bus."""

import math
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.emulator.emulator import SLOW_TICK, Emulator
from robot_bridge.emulator.servo import EmulatedServo
from robot_bridge.robot.settings import RADIANS_PER_COUNT
from robot_bridge.types import Array

CREEP_SPEED = 0.25  # rad/s


@dataclass(frozen=True)
class History:
    """Arrays of shape (samples, joints), except for the first seven, which are (samples,).

    Attributes:
        time: The emulator's, in seconds.
        tilt: Of a trunk from upright, in rad.
        imu_dead: Whether the IMU is silent or frozen.
        shoves: How often the trunk has been shoved so far.
        goals_written: How many goals the host has written so far.
        arming_jump: The furthest that a goal was from its joint as torque came on since the last sample, in rad.
        voltage: At the servos, after sag.
        angle: From the true zero, in rad.
        goal: As the servo understood it, from the true zero, so that a full turn across the seam shows too. While
            it creeps to a goal, its setpoint.
        creeping: Whether the host has capped its speed to a creep, as arming does.
        duty: From -1 to 1.
        duty_per_torque: The duty that one N m takes at this voltage.
        temperature: In °C.
        booted_at: When it last came back from losing its power, or will.
        cut_out: Whether it has dropped its drive because of heat or a lost encoder.
        deaf: Whether it cannot hear the host.
        garbled: The share of its replies that do not arrive whole and on time.
        blind: Whether it has lost its encoder.
        held: Whether something outside the robot keeps it from moving.
        past_limits: How far it is outside the position limits in its servo, in rad.
        low_stop, high_stop: The hard stops in force, in rad, with any object between the jaws.
    """

    time: Array
    tilt: Array
    imu_dead: Array
    shoves: Array
    goals_written: Array
    arming_jump: Array
    voltage: Array
    angle: Array
    goal: Array
    creeping: Array
    powered: Array
    duty: Array
    duty_per_torque: Array
    temperature: Array
    booted_at: Array
    cut_out: Array
    deaf: Array
    garbled: Array
    blind: Array
    held: Array
    past_limits: Array
    low_stop: Array
    high_stop: Array

    def until(self, time: float) -> Self:
        kept = self.time <= time
        return type(self)(*(getattr(self, field.name)[kept] for field in fields(self)))

    @property
    def restarts(self) -> Array:
        """The samples at which a servo lost its power."""
        return self.booted_at != np.vstack([self.booted_at[:1], self.booted_at[:-1]])

    @property
    def without_power(self) -> Array:
        """Where a servo has cut out, or has lain limp since it lost its power. A host's torque-off is neither."""
        lost = self.restarts
        for sample in range(1, len(lost)):
            lost[sample] |= lost[sample - 1] & ~self.powered[sample]
        return lost | self.cut_out


_FLAGS = {"imu_dead", "creeping", "powered", "cut_out", "deaf", "blind", "held"}


class Witness:
    """A watcher for an emulator, which takes down its `history`."""

    def __init__(self, emulator: Emulator) -> None:
        self._robot_rows: list[tuple[float, ...]] = []
        self._joint_rows: list[list[tuple[float, ...]]] = []
        self._stops = [emulator.body.joint_range(joint) for joint in range(len(emulator.servos))]
        self._earlier_goals = emulator.audit.counts["goal"]
        self(emulator)

    def __call__(self, emulator: Emulator) -> None:
        wire, now, rows = emulator.conditions, emulator.time, []
        heard = 0 if wire.unplug else len(emulator.servos) if wire.cut is None else wire.cut
        for place, (servo, angle) in enumerate(zip(emulator.servos, emulator.body.angles.tolist(), strict=True)):
            motor, faults = servo.motor, servo.conditions
            creeping = 0 < motor.speed_cap < CREEP_SPEED
            rows.append(
                (
                    angle,
                    (motor.setpoint if creeping else motor.goal) - motor.zero_offset,
                    creeping,
                    motor.powered,
                    motor.duty,
                    motor.reference_voltage / (motor.torque_per_duty * max(motor.voltage, 0.1)),
                    servo.protections.temperature,
                    servo.awake_at,
                    motor.overridden and not motor.duty_override,
                    place >= heard or faults.silent or servo.awake_at > now,
                    faults.loss + faults.corrupt + faults.late + faults.bad_sync_read + wire.request_loss,
                    faults.encoder_fault,
                    faults.blocked,
                    _past_limits(servo),
                    *self._stops[place].tolist(),
                )
            )
        self._joint_rows.append(rows)
        jump, emulator.audit.largest_arming_jump = emulator.audit.largest_arming_jump * RADIANS_PER_COUNT, 0
        goals, voltage = emulator.audit.counts["goal"] - self._earlier_goals, emulator.servos[0].motor.voltage
        self._robot_rows.append(
            (now, _tilt(emulator), wire.imu != "live", emulator.faults.shoves, goals, jump, voltage)
        )

    def history(self) -> History:
        columns = [*np.array(self._robot_rows).T, *np.moveaxis(np.array(self._joint_rows), -1, 0)]
        named = zip((field.name for field in fields(History)), columns, strict=True)
        return History(**{name: column.astype(bool) if name in _FLAGS else column for name, column in named})


def _past_limits(servo: EmulatedServo) -> float:
    counts = servo.encoder.counts(servo.motor.position) % reg.COUNTS_PER_TURN
    low, high = reg.MIN_POSITION_LIMIT.get(servo.memory), reg.MAX_POSITION_LIMIT.get(servo.memory)
    return max(low - counts, counts - high, 0) * RADIANS_PER_COUNT


def _tilt(emulator: Emulator) -> float:
    if not emulator.robot.imu_site:
        return 0.0
    _, x, y, _ = emulator.body.signals()["orientation"].tolist()
    return math.acos(max(1 - 2 * (x * x + y * y), -1))


def samples_in(seconds: float) -> int:
    return round(seconds / SLOW_TICK)


def _count_back(flags: Array, seconds: float) -> Array:
    totals = np.cumsum(flags, axis=0)
    counts, span = totals.copy(), samples_in(seconds) + 1
    counts[span:] -= totals[:-span]
    return counts


def throughout(flags: Array, seconds: float) -> Array:
    """Where `flags` have held for all of the last `seconds`."""
    return _count_back(flags, seconds) > samples_in(seconds)


def lately(flags: Array, seconds: float) -> Array:
    """Where `flags` have held at some time in the last `seconds`."""
    return _count_back(flags, seconds) > 0


def change_over(values: Array, seconds: float) -> Array:
    """How much `values` have changed over the last `seconds`, or since the first sample."""
    return values - values[np.maximum(np.arange(len(values)) - samples_in(seconds), 0)]
