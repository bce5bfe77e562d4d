"""A servo's heat, and the firmware's five protections."""

import math
from typing import Any

from robot_bridge.bus import registers as reg
from robot_bridge.bus.packets import Status
from robot_bridge.emulator.options import ServoConditions
from robot_bridge.robot.settings import RADIANS_PER_COUNT

AMBIENT = 25.0
# Nobody has measured these. They give the reported 15 °C in ten minutes at 1.5 N m and 50 °C within a minute of a
# stall, and let a Duck keep walking.
HEAT_CAPACITY, THERMAL_RESISTANCE = 30.0, 8.0  # J/K, K/W
DEBOUNCE = 0.05
STALL_TRAVEL = 50 * RADIANS_PER_COUNT
COOLING_MARGIN = 5

VOLTAGE, ENCODER, TEMPERATURE, CURRENT, OVERLOAD = map(int, Status)
_LEAST_VOLTAGE, _MOST_VOLTAGE = reg.MIN_VOLTAGE_LIMIT.address, reg.MAX_VOLTAGE_LIMIT.address
_MOST_HEAT, _OVERLOAD = reg.MAX_TEMPERATURE_LIMIT.address, reg.OVERLOAD_TORQUE.address
_CURRENT = reg.PROTECTION_CURRENT.address


class Protections:
    """One servo's temperature and error flags.

    Args:
        resistance: Of the motor's winding, in ohms.

    Attributes:
        temperature: In °C.
        status: The Status register. A flag has its effect only if Unloading_Condition has the same bit.
    """

    def __init__(self, resistance: float) -> None:
        self.resistance = resistance
        self.temperature = AMBIENT
        self.clear()

    def clear(self) -> None:
        """Drop every flag, as a restart does."""
        self.status = 0
        self._hot_for = self._high_for = self._drawing_for = 0.0
        self._strain: tuple[float, float, float] | None = None  # When, where and which way it began.

    def warm(self, motor: Any, heating: float, dt: float) -> None:
        """Follow the winding current for `dt` seconds, `heating` times as fast as a real servo."""
        steady = AMBIENT + THERMAL_RESISTANCE * self.resistance * motor.winding_current**2
        rate = heating / (HEAT_CAPACITY * THERMAL_RESISTANCE)
        self.temperature += (steady - self.temperature) * min(rate * dt, 1.0)

    def check(self, motor: Any, memory: bytearray, conditions: ServoConditions, now: float, dt: float) -> None:
        """Set `status`, `dt` seconds after the last check."""
        if not (self.status or conditions.encoder_fault or self._strain) and self._is_at_ease(motor, memory):
            self._hot_for = self._high_for = self._drawing_for = 0.0
            return
        self.status = (
            self._voltage(motor.voltage, memory, dt)
            | (ENCODER if conditions.encoder_fault else 0)
            | self._temperature(memory[reg.MAX_TEMPERATURE_LIMIT.address], dt)
            | self._current(motor, memory, dt)
            | self._overload(motor, memory, now)
        )

    def forced_duty(self, memory: bytearray) -> float | None:
        """The duty that replaces the controller's, if any."""
        acting = self.status & memory[reg.UNLOADING_CONDITION.address]
        if acting & (VOLTAGE | ENCODER | TEMPERATURE):
            return 0.0
        if acting & OVERLOAD and self._strain:
            return self._strain[2] * reg.PROTECTIVE_TORQUE.get(memory) / 100
        return None

    def cuts_torque(self, memory: bytearray) -> bool:
        """Whether the current protection turns the torque off now."""
        return bool(self.status & CURRENT & memory[reg.UNLOADING_CONDITION.address]) and self._drawing_for > 0

    def _is_at_ease(self, motor: Any, memory: bytearray) -> bool:
        """A quick test that passes on most ticks, and only if no protection has anything to count."""
        return bool(
            memory[_LEAST_VOLTAGE] < 10 * motor.voltage < memory[_MOST_VOLTAGE]
            and self.temperature <= memory[_MOST_HEAT]
            and 100 * abs(motor.duty) <= memory[_OVERLOAD]
            and motor.current < reg.AMPERES_PER_STEP * (memory[_CURRENT] | memory[_CURRENT + 1] << 8)
        )

    def _voltage(self, volts: float, memory: bytearray, dt: float) -> int:
        tenths = round(10 * volts)
        self._high_for = self._high_for + dt if tenths > memory[reg.MAX_VOLTAGE_LIMIT.address] else 0.0
        too_low = tenths < memory[reg.MIN_VOLTAGE_LIMIT.address]
        return VOLTAGE if too_low or self._high_for >= DEBOUNCE else 0

    def _temperature(self, limit: int, dt: float) -> int:
        self._hot_for = self._hot_for + dt if self.temperature > limit else 0.0
        cooling = self.status & TEMPERATURE and self.temperature >= limit - COOLING_MARGIN
        return TEMPERATURE if cooling or self._hot_for >= DEBOUNCE else 0

    def _current(self, motor: Any, memory: bytearray, dt: float) -> int:
        low = reg.PROTECTION_CURRENT.address
        if not motor.powered or motor.current < reg.AMPERES_PER_STEP * (memory[low] | memory[low + 1] << 8):
            self._drawing_for = 0.0
            return 0 if motor.powered else self.status & CURRENT
        self._drawing_for += dt
        return CURRENT if self._drawing_for >= reg.OVER_CURRENT_PROTECTION_TIME.get(memory) / 100 else 0

    def _overload(self, motor: Any, memory: bytearray, now: float) -> int:
        if self._strain is None:
            if 100 * abs(motor.duty) > memory[reg.OVERLOAD_TORQUE.address] + 1e-9:
                self._strain = now, motor.position, math.copysign(1, motor.duty)
            return 0
        since, position, direction = self._strain
        if 100 * motor.demand * direction < reg.PROTECTIVE_TORQUE.get(memory) or not motor.powered:
            self._strain = None
            return 0
        if self.status & OVERLOAD or now - since < reg.PROTECTION_TIME.get(memory) / 100:
            return self.status & OVERLOAD
        if abs(motor.position - position) <= STALL_TRAVEL:
            return OVERLOAD
        self._strain = None
        return 0
