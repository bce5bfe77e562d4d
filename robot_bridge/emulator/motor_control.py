"""How a servo's registers steer the servo law."""

import math
from collections.abc import Callable
from typing import Any

from robot_bridge.bus import registers as reg
from robot_bridge.emulator.encoder import SPEED_STEP, Encoder
from robot_bridge.emulator.surroundings import Surroundings
from robot_bridge.robot.settings import RADIANS_PER_COUNT
from robot_bridge.servo.bank import law_inputs

POSITION_MODE, VELOCITY_MODE, PWM_MODE, STEP_MODE = range(4)
STANDSTILL = 1e-9  # The law takes a speed cap of 0 as none.
FAR = 1e9


class MotorControl:
    """The part of a servo's firmware that turns its registers into the law's inputs.

    Args:
        motor: This servo's record in the law.
        memory: Its registers.
        acceleration_of: Turns a value of the Acceleration register into rad/s^2.

    Attributes:
        mode: The operating mode in force.
        open_loop_duty: In PWM mode, the duty from -1 to 1.
    """

    def __init__(
        self,
        motor: Any,
        memory: bytearray,
        encoder: Encoder,
        surroundings: Surroundings,
        acceleration_of: Callable[[int], float],
    ) -> None:
        self._motor, self._memory, self._encoder, self._surroundings = motor, memory, encoder, surroundings
        self._acceleration_of = acceleration_of
        self._limits = 0, 0
        self.mode = POSITION_MODE
        self.open_loop_duty: float | None = None

    def load_settings(self) -> None:
        """Give the law the settings that act as soon as they are written."""
        motor, memory = self._motor, self._memory
        phase, direction = reg.PHASE.get(memory), self._encoder.direction
        polarity = -1 if reg.runs_away(memory) else 1
        p, i, d = (polarity * gain.get(memory) for gain in (reg.P_GAIN, reg.I_GAIN, reg.D_GAIN))
        dead_zone = (reg.CW_DEAD_ZONE.get(memory) + reg.CCW_DEAD_ZONE.get(memory)) / 2
        inputs = law_inputs(p, i, d, dead_zone, reg.MINIMUM_STARTUP_FORCE.get(memory), reg.TORQUE_LIMIT.get(memory))
        for name, value in inputs.items():
            setattr(motor, name, value)
        self._limits = reg.MIN_POSITION_LIMIT.get(memory), reg.MAX_POSITION_LIMIT.get(memory)
        self.mode = reg.OPERATING_MODE.get(memory)
        speed = reg.GOAL_VELOCITY.get(memory) * (RADIANS_PER_COUNT if phase & reg.FINE_SPEED_BIT else SPEED_STEP)
        unlimited = phase & reg.ZERO_IS_FULL_SPEED_BIT and self.mode != VELOCITY_MODE
        motor.speed_cap = abs(speed) or (0.0 if unlimited else STANDSTILL)
        if self.mode == VELOCITY_MODE:
            motor.goal = direction * math.copysign(FAR, speed)
        self.open_loop_duty = -direction * reg.GOAL_TIME.get(memory) / 1000 if self.mode == PWM_MODE else None

    def load_acceleration(self) -> None:
        """Give the law its acceleration limit. Maximum_Acceleration counts only from the next write of Acceleration."""
        memory = self._memory
        wanted, ceiling = reg.ACCELERATION.get(memory), reg.MAXIMUM_ACCELERATION.get(memory)
        if ceiling:
            wanted = memory[reg.ACCELERATION.address] = min(wanted, ceiling)
        if ceiling and not wanted:
            as_fifty = self._surroundings.conditions.zero_acceleration == "50"
            wanted = 50 if as_fifty else ceiling * reg.ACCELERATION_MULTIPLIER.get(memory)
        self._motor.acceleration = self._acceleration_of(wanted)

    def aim(self, goal: int) -> bool:
        """Head for `goal` counts, the long way if need be. Returns whether it lay within the position limits."""
        motor, surroundings = self._motor, self._surroundings
        if self.mode == STEP_MODE:
            step = self._encoder.direction * goal * RADIANS_PER_COUNT
            motor.goal = (motor.goal if motor.powered else motor.position) + step
            return True
        if surroundings.conditions.turn_counter == "wraps" and not reg.PHASE.get(self._memory) & reg.MULTI_TURN_BIT:
            self._encoder.set_turns(0, motor.position)
        low, high = self._limits
        inside = low <= goal <= high or low == high == 0
        motor.goal = self._encoder.angle(goal if inside else min(max(goal, low), high))
        if noise := surroundings.world["action_noise"]:
            motor.goal += surroundings.random.gauss(0, noise)
        return inside

    def hold(self) -> None:
        """What torque coming on without a goal does."""
        if self.mode == POSITION_MODE and self._surroundings.conditions.torque_on == "snap":
            self.aim(reg.GOAL_POSITION.get(self._memory))
        elif self.mode != VELOCITY_MODE:
            self._motor.goal = self._motor.position
