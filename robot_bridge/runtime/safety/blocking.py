"""Joints that push without moving: a blocked one stops the robot, and a gripper keeps a grip that it can sustain.

Heat goes with the square of the motor's voltage, which is duty times supply. So efforts here are in volts, and the same
rule fits a 5 V arm that needs 40 % duty to hold itself out and a 12 V one for which that is far too much.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.bus.frames import Status
from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.profile.variants import DUTY_PER_RADIAN
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.runtime.safety.stops import Reason, Stop, named
from robot_bridge.runtime.servos import Reading, Servos
from robot_bridge.types import Array

HARD_VOLTS = {"arm": 2.6, "legged": 4.2, "bench": 6.0}
HARD_DUTY = 0.35  # At the least: a 12 V servo's windings take more volts for the same heat.
HOLDING_VOLTS_PER_NM = 3.5  # A weak servo's, with room for friction and an undeclared camera.
OF_DUTY_CAP = 0.78  # Below the firmware's overload trip.
SAME_DUTY = 0.02
STALL_TRAVEL = 0.035  # rad: more than the gears' play.
STALL_TIME = {"arm": 0.3, "legged": 0.5, "bench": 0.5}
SHAKING_STALL_TIME = {"arm": 2.0, "legged": 0.8, "bench": 2.0}  # Pushing one way and then the other.
RELIEF_VOLTS = 0.8
GRIP_VOLTS = 2.0
GRIP_TIME = 0.25
GRIP_SLIP = 0.15  # rad that the jaw may close further before it counts as free again.
BELOW_OVERLOAD = 0.03  # LeRobot sets the gripper's overload trip to 25 % duty.


@dataclass(slots=True)
class _Push:
    position: float
    direction: bool
    hard: float  # The duty from which it counts.
    one_way: float = 0.0  # Seconds.
    in_all: float = 0.0


class Effort:
    def __init__(
        self, servos: Servos, settings: Sequence[ServoSettings], voltage: float, period: float, payload: float = 0.0
    ) -> None:
        robot = self._robot = servos.robot
        self._period, self._voltage, self._payload = period, voltage, payload
        self._stall_time, self._shaking_time = STALL_TIME[robot.kind], SHAKING_STALL_TIME[robot.kind]
        self._grippers = np.array([joint.gripper for joint in robot.joints])
        self._duty_per_radian = DUTY_PER_RADIAN * np.array([joint.p for joint in settings])
        self._startup = np.array([joint.startup_duty / 1000 for joint in settings])
        caps = np.minimum([joint.duty_cap for joint in settings], servos.register(reg.MAX_TORQUE_LIMIT)) / 1000
        self._saturated = OF_DUTY_CAP * caps
        grip = np.minimum(GRIP_VOLTS / voltage, servos.register(reg.OVERLOAD_TORQUE) / 100 - BELOW_OVERLOAD)
        self._grip_error = self._error_for(grip)
        hard = max(HARD_VOLTS[robot.kind] / voltage, HARD_DUTY)
        self._hard = np.minimum(np.where(self._grippers, grip, hard), self._saturated)
        self._hard_list = self._hard.tolist()
        self._pushes: dict[int, _Push] = {}
        self.grips: dict[int, _Push] = {}

    def check(self, reading: Reading, target: Array) -> Iterator[Stop]:
        if any(reading.status.tolist()) and (tripped := self._overloaded(reading)).any():
            advice = "Clear its way or lighten its load."
            yield Stop(Reason.BLOCKED, f"{named(self._robot, tripped)} tripped its overload protection.\n{advice}")
        duties, positions = reading.duty.tolist(), reading.position.tolist()
        for joint in [j for j, push in self._pushes.items() if abs(positions[j] - push.position) > STALL_TRAVEL]:
            del self._pushes[joint]
        for joint, (duty, hard) in enumerate(zip(duties, self._hard_list, strict=True)):
            if (abs(duty) >= hard or joint in self._pushes) and reading.fresh[joint] and self._stalls(joint, reading):
                short = np.degrees(abs(target[joint] - positions[joint]))
                yield Stop(
                    Reason.BLOCKED,
                    f"{named(self._robot, [joint])} is blocked {short:.0f}° from its goal, at {abs(duty):.0%} duty.\n"
                    "Clear its way. If nothing is there, check the load and the calibration: robot-bridge doctor",
                )

    def with_limited_grip(self, wanted: Array, position: Array) -> Array:
        """A gripping jaw's target stays just past the object, so that the limit outlives this program."""
        wanted = wanted.copy()
        for joint, grip in list(self.grips.items()):
            inwards = 1 if grip.direction else -1
            limit = position[joint] + inwards * self._grip_error[joint]
            if inwards * (wanted[joint] - limit) <= 0 or abs(position[joint] - grip.position) > GRIP_SLIP:
                del self.grips[joint]
            else:
                wanted[joint] = limit
        return wanted

    def relieved(self, target: Array, reading: Reading) -> Array:
        """`target`, with each joint that strains left just enough error to carry its load or touch what stops it."""
        holding = self._holding_duty(reading)
        straining = np.abs(reading.duty) >= np.minimum(holding + self._hard / 2, self._saturated)
        straining[[joint for joint, push in self._pushes.items() if push.in_all >= self._shaking_time]] = True
        straining |= self._overloaded(reading)
        light = self._error_for(np.maximum(holding / 2, RELIEF_VOLTS / self._voltage))
        eased = target.clip(reading.position - light, reading.position + light)
        return np.where(straining & reading.fresh & ~self._grippers, eased, target)

    def _overloaded(self, reading: Reading) -> Array:
        """The firmware cuts such a joint's duty to a fifth, which would hide its strain."""
        return (reading.status & Status.OVERLOAD > 0) & reading.fresh & ~self._grippers

    def _stalls(self, joint: int, reading: Reading) -> bool:
        duty = reading.duty[joint]
        push = self._pushes.setdefault(joint, _Push(reading.position[joint], duty > 0, self._hard[joint]))
        if (duty > 0) != push.direction:
            push.direction, push.hard, push.one_way = duty > 0, self._hard[joint], 0.0
        if abs(duty) < push.hard:
            push.one_way, push.in_all = 0.0, max(push.in_all - self._period / 4, 0.0)
            return False
        push.one_way, push.in_all = push.one_way + self._period, push.in_all + self._period
        if self._grippers[joint]:
            if push.one_way >= GRIP_TIME:
                self.grips[joint] = self._pushes.pop(joint)
            return False
        if push.one_way < self._stall_time and push.in_all < self._shaking_time:
            return False
        if (hard := self._hard_at(reading)[joint]) > push.hard + SAME_DUTY:  # Too costly to work out every tick.
            push.hard, push.one_way = hard, 0.0  # Perhaps it only carries the arm. Time it again, allowing for that.
            return False
        return True

    def _hard_at(self, reading: Reading) -> Array:
        return np.minimum(np.maximum(self._hard, self._holding_duty(reading) + self._hard / 2), self._saturated)

    def _holding_duty(self, reading: Reading) -> Array:
        """The most that each joint could need for the arm's weight, in the direction in which it now pushes."""
        if self._robot.kind != "arm":
            return self._hard / 2
        torque = kinematics_of(self._robot).gravity_torque(reading.position, self._payload)
        return np.maximum(torque * np.sign(reading.duty), 0) * HOLDING_VOLTS_PER_NM / self._voltage

    def _error_for(self, duty: Array) -> Array:
        return np.maximum(duty - self._startup, 0.01) / self._duty_per_radian
