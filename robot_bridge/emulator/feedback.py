"""The read-only registers that report a servo's state."""

from struct import Struct
from typing import Any

from robot_bridge.bus import registers as reg
from robot_bridge.emulator.bench import Bench
from robot_bridge.emulator.encoder import Encoder
from robot_bridge.robot.settings import RADIANS_PER_COUNT

FIRST, DETAIL, END = reg.PRESENT_POSITION.address, reg.MOVING.address, reg.SETPOINT_VELOCITY.span.stop
SPIKE_VOLTS, SPIKE_TEMPERATURE = -1.5, 99
NO_CURRENT_BIT = 0x20  # Of Phase.
_PHASE = reg.PHASE.address
_pack_state, _pack_detail = Struct("<3H2B").pack_into, Struct("<B3H").pack_into


def _word(value: int) -> int:
    return value & 0x7FFF if value >= 0 else 0x8000 | -value & 0x7FFF


def _reported(counts: int, phase: int) -> int:
    return _word(counts) if phase & reg.MULTI_TURN_BIT else counts % reg.COUNTS_PER_TURN


def report_state(memory: bytearray, motor: Any, counts: int, temperature: float, spikes: float, bench: Bench) -> None:
    """Position to temperature. Load is the duty, and is negative when driving towards higher counts."""
    phase, speed, volts = memory[_PHASE], motor.speed, motor.voltage
    if noise := bench.world["position_noise"]:
        counts += round(bench.random.gauss(0, noise) / RADIANS_PER_COUNT)
    if noise := bench.world["speed_noise"]:
        speed += bench.random.gauss(0, noise)
    if spikes and bench.random.random() < spikes:
        volts, temperature = max(volts + SPIKE_VOLTS, 0), SPIKE_TEMPERATURE
    steps = round(speed / (50 * RADIANS_PER_COUNT))
    duty = round(1000 * motor.duty)
    _pack_state(
        memory,
        FIRST,
        _reported(counts, phase),
        _word(50 * steps if phase & reg.FINE_SPEED_BIT else steps),
        0x400 | duty if duty > 0 else -duty,
        round(10 * volts) if volts < 25.5 else 255,
        int(temperature) if temperature < 255 else 255,
    )


def report_detail(memory: bytearray, motor: Any, encoder: Encoder) -> None:
    """Moving to Setpoint_Velocity."""
    phase = memory[_PHASE]
    _pack_detail(
        memory,
        DETAIL,
        abs(motor.speed) > RADIANS_PER_COUNT or motor.setpoint_speed != 0,
        _reported(encoder.counts(motor.setpoint), phase),
        0 if phase & NO_CURRENT_BIT else _word(round(motor.current / reg.AMPERES_PER_STEP)),
        _word(round(motor.setpoint_speed / RADIANS_PER_COUNT)),
    )
