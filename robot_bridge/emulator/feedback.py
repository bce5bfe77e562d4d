"""The read-only registers that report a servo's state."""

from struct import Struct
from typing import Any

from robot_bridge.bus import registers as reg
from robot_bridge.emulator.encoder import COARSE_SPEED_UNIT, SPEED_STEP, Encoder
from robot_bridge.emulator.surroundings import Surroundings
from robot_bridge.robot.settings import RADIANS_PER_COUNT

FIRST, DETAIL, END = reg.PRESENT_POSITION.address, reg.MOVING.address, reg.SETPOINT_VELOCITY.span.stop
SPIKE_VOLTS, SPIKE_TEMPERATURE = -1.5, 99
NO_CURRENT_BIT = 0x20  # Of Phase.
NEGATIVE_LOAD_BIT = 0x400
_PHASE = reg.PHASE.address
_pack_state, _pack_detail = Struct("<3H2B").pack_into, Struct("<B3H").pack_into


def _word(value: int) -> int:
    return value & 0x7FFF if value >= 0 else 0x8000 | -value & 0x7FFF


def _reported(counts: int, phase: int) -> int:
    return _word(counts) if phase & reg.MULTI_TURN_BIT else counts % reg.COUNTS_PER_TURN


def report_state(
    memory: bytearray,
    motor: Any,
    counts: int,
    direction: int,
    temperature: float,
    spikes: float,
    surroundings: Surroundings,
) -> None:
    """Fill in the registers from position to temperature. Load is the duty, negative towards higher counts."""
    phase, speed, volts = memory[_PHASE], direction * motor.speed, motor.voltage
    if noise := surroundings.world["position_noise"]:
        counts += round(surroundings.random.gauss(0, noise) / RADIANS_PER_COUNT)
    if noise := surroundings.world["speed_noise"]:
        speed += surroundings.random.gauss(0, noise)
    if spikes and surroundings.random.random() < spikes:
        volts, temperature = max(volts + SPIKE_VOLTS, 0), SPIKE_TEMPERATURE
    steps = round(speed / SPEED_STEP)
    duty = round(1000 * direction * motor.duty)
    _pack_state(
        memory,
        FIRST,
        _reported(counts, phase),
        _word(COARSE_SPEED_UNIT * steps if phase & reg.FINE_SPEED_BIT else steps),
        NEGATIVE_LOAD_BIT | duty if duty > 0 else -duty,
        min(round(10 * volts), 255),
        min(int(temperature), 255),
    )


def report_detail(memory: bytearray, motor: Any, encoder: Encoder) -> None:
    """Fill in the registers from Moving to Setpoint_Velocity."""
    phase = memory[_PHASE]
    _pack_detail(
        memory,
        DETAIL,
        abs(motor.speed) > RADIANS_PER_COUNT or motor.setpoint_speed != 0,
        _reported(encoder.counts(motor.setpoint), phase),
        0 if phase & NO_CURRENT_BIT else _word(round(motor.current / reg.AMPERES_PER_STEP)),
        _word(round(encoder.direction * motor.setpoint_speed / RADIANS_PER_COUNT)),
    )
