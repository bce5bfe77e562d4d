"""One servo's memory, and what reading and writing it does."""

import math
from collections.abc import Callable
from typing import Any

from robot_bridge.bus import registers as reg
from robot_bridge.bus.registers import Register
from robot_bridge.emulator import feedback
from robot_bridge.emulator.encoder import SPEED_STEP, Encoder
from robot_bridge.emulator.motor_control import POSITION_MODE, PWM_MODE, STEP_MODE, VELOCITY_MODE, MotorControl
from robot_bridge.emulator.options import ServoConditions
from robot_bridge.emulator.protections import Protections
from robot_bridge.emulator.surroundings import Surroundings
from robot_bridge.emulator.write_log import EventKind
from robot_bridge.robot.settings import RADIANS_PER_COUNT

RECENTRE = 128  # Written to Torque_Enable.
READING_AGE = 0.1  # A falling joint has moved on since it was read. That much of a gap is no jump.
WRITABLE = {register.address + byte for register in reg.TABLE if register.writable for byte in range(register.size)}
STORED = {register.address + b for register in reg.TABLE if register.area != "ram" for b in range(register.size)}
_BAUD_RATE = reg.BAUD_RATE.address
_ID, _TORQUE, _GOAL = reg.ID.address, reg.TORQUE_ENABLE.address, reg.GOAL_POSITION.address
_POWERED_BY = {VELOCITY_MODE: reg.GOAL_VELOCITY, PWM_MODE: reg.GOAL_TIME}


def factory_memory() -> bytearray:
    """A new servo's registers."""
    memory = bytearray(reg.MEMORY_SIZE)
    for register in reg.TABLE:
        memory[register.span] = register.encode(register.default)
    return memory


class EmulatedServo:
    """One servo, as the bus sees it.

    Args:
        motor: Its record in the law.
        eeprom: The registers that survive a power cycle.
        encoder: Its encoder, as it sits in the joint.
        resistance: Of its winding, in ohms.
        acceleration_of: Turns a value of the Acceleration register into rad/s^2.

    Attributes:
        memory: The registers that the bus reads and writes.
        conditions: Its lasting faults.
        attached: Whether it is plugged into the chain.
        awake_at: When it has finished restarting, in seconds of the robot's time.
        backup: The copy of its registers that the restore instruction goes back to.
        held_write: The address and bytes that wait for the action instruction.
    """

    def __init__(
        self,
        motor: Any,
        eeprom: bytearray,
        encoder: Encoder,
        resistance: float,
        acceleration_of: Callable[[int], float],
        surroundings: Surroundings,
    ) -> None:
        self.motor, self.eeprom, self.memory = motor, eeprom, bytearray(eeprom)
        self.encoder = encoder
        self.protections = Protections(resistance)
        self.conditions = ServoConditions()
        self.attached = True
        self.awake_at = -math.inf
        self.backup = factory_memory()
        self.backup[reg.MAX_VOLTAGE_LIMIT.span] = eeprom[reg.MAX_VOLTAGE_LIMIT.span]
        self.held_write: tuple[int, bytes] | None = None
        self._surroundings = surroundings
        self._control = MotorControl(motor, self.memory, self.encoder, surroundings, acceleration_of)
        self._speed_register = reg.MAXIMUM_VELOCITY.get(eeprom)
        self.boot()

    @property
    def id(self) -> int:
        """The ID that it answers to."""
        return self.memory[_ID]

    @property
    def baud(self) -> int:
        """The rate that it listens at, in bits a second."""
        return reg.BAUD_RATES[self.memory[_BAUD_RATE]]

    def id_heard_at(self, baud: int, now: float) -> int | None:
        """Its ID, if it can hear a host that speaks at `baud` now."""
        memory = self.memory
        hears = self.attached and not self.conditions.silent and self.awake_at <= now
        return memory[_ID] if hears and reg.BAUD_RATES[memory[_BAUD_RATE]] == baud else None

    def boot(self, awake_at: float = -math.inf) -> None:
        """Lose everything that was not saved, and the turn counter."""
        memory = self.memory
        memory[:] = (self.eeprom[a] if a in STORED else default for a, default in enumerate(factory_memory()))
        memory[reg.TORQUE_LIMIT.span] = memory[reg.MAX_TORQUE_LIMIT.span]
        self.awake_at, self.held_write, self.motor.powered = awake_at, None, 0
        if (speed_register := reg.MAXIMUM_VELOCITY.get(memory)) != self._speed_register:
            self._speed_register = speed_register
            self.motor.speed_limit = SPEED_STEP * max(speed_register, 1)
        self.protections.clear()
        self.encoder.set_offset(reg.HOMING_OFFSET.get(memory), self.motor.position)
        self.encoder.set_turns(0, self.motor.position)
        self._control.load_settings()
        self._control.load_acceleration()
        self._force_duty()

    def has_register(self, address: int) -> bool:
        """Whether this servo's table reaches as far as `address`."""
        return address < self.conditions.registers

    def read(self, address: int, size: int, angle: float) -> bytes:
        """`size` bytes, or fewer at the table's end. `angle` is where the encoder's shaft is at this instant."""
        memory, end = self.memory, min(address + size, self.conditions.registers)
        if address < feedback.END and end > feedback.FIRST:
            counts, heat = self.encoder.counts(angle), self.protections.temperature
            feedback.report_state(
                memory, self.motor, counts, self.encoder.direction, heat, self.conditions.spikes, self._surroundings
            )
            if end > reg.PENDING_WRITE.address:
                memory[reg.PENDING_WRITE.address] = self.held_write is not None
                memory[reg.STATUS.address] = self.protections.status
                feedback.report_detail(memory, self.motor, self.encoder)
        return bytes(memory[address:end])

    def write(self, address: int, data: bytes) -> None:
        """Take a host's write. Bytes that cannot be written are dropped."""
        if address == _GOAL and len(data) == 2:  # Every tick's goal.
            self.memory[_GOAL : _GOAL + 2] = data
            self._take_goal()
            return
        locked = reg.LOCK.get(self.memory)
        dropped = STORED if locked and self._surroundings.conditions.locked_writes == "drop" else set()
        accepted = {a for a in WRITABLE - dropped if self.has_register(a)}
        changes = {a: value for a, value in enumerate(data, address) if a in accepted}
        self._note("write", address)
        if not locked and not STORED.isdisjoint(changes):
            self._note("eeprom_save", address)
        self.apply(changes, save=not locked)

    def preset(self, register: Register, value: int) -> None:
        """As an earlier owner left it: saved, and whether or not the bus could write it."""
        self.apply(dict(enumerate(register.encode(value), register.address)), save=True)

    def apply(self, changes: dict[int, int], save: bool) -> None:
        """Set bytes by address, and let them take effect. With `save`, those of the EEPROM are stored too."""
        memory, mode = self.memory, self._control.mode
        for address, value in changes.items():
            memory[address] = 0 if address == reg.BAUD_RATE.address and value >= len(reg.BAUD_RATES) else value
            if save and address in STORED:
                self.eeprom[address] = memory[address]

        def touched(register: Register) -> bool:
            return register.address + register.size - 1 in changes

        if reg.OPERATING_MODE.get(memory) != mode:
            memory[reg.ACCELERATION.address], memory[reg.GOAL_VELOCITY.span] = 0, bytes(2)
            self.switch_off()
            self.encoder.set_turns(0, self.motor.position)
        self._control.load_settings()
        if touched(reg.ACCELERATION) or self._control.mode != mode:
            self._control.load_acceleration()
        if touched(reg.HOMING_OFFSET):
            self._load_offset()
        if touched(reg.TORQUE_ENABLE):
            self._set_torque(changes[_TORQUE], goal_follows=touched(reg.GOAL_POSITION))
        if touched(reg.GOAL_POSITION):
            self._take_goal()
        if self._control.mode in _POWERED_BY and touched(_POWERED_BY[self._control.mode]):
            self._set_torque(1)
        self._force_duty()

    def recalibrate(self, reading: int) -> None:
        """Make the present pose read `reading`. This is saved even when locked."""
        self.switch_off()
        self.encoder.set_turns(0, self.motor.position)
        self.preset(reg.HOMING_OFFSET, self.encoder.offset_for(reading, self.motor.position))
        self._note("eeprom_save", reg.HOMING_OFFSET.address)

    def restore(self) -> None:
        """Back to the backup copy, keeping the ID."""
        self.switch_off()
        self.apply({address: self.backup[address] for address in STORED & WRITABLE - {_ID}}, save=True)
        self._note("eeprom_save", 0)

    def reset_state(self) -> None:
        """Clear the turn counter."""
        if self._surroundings.conditions.state_reset == "limp":
            self.switch_off()
        self.encoder.set_turns(0, self.motor.position)

    def hold_still(self) -> None:
        """Be powered where it stands, as an earlier program left it."""
        self.preset(reg.GOAL_POSITION, self.encoder.counts(self.motor.position) % reg.COUNTS_PER_TURN)
        self.motor.goal = self.motor.setpoint = self.motor.position

    def switch_off(self) -> None:
        """Turn the torque off."""
        if self.motor.powered:
            self._note("torque_off", 0)
        self.memory[_TORQUE] = self.motor.powered = 0

    def supervise(self, dt: float) -> None:
        """Let `dt` seconds pass for its heat and its protections."""
        protections = self.protections
        before = protections.status
        protections.warm(self.motor, self.conditions.heating, dt)
        protections.check(self.motor, self.memory, self.conditions, self._surroundings.time, dt)
        if before or protections.status:
            if protections.cuts_torque(self.memory):
                self.memory[_TORQUE] = self.motor.powered = 0
            self._force_duty()

    def _take_goal(self) -> None:
        if self._control.mode not in (POSITION_MODE, STEP_MODE):
            return
        low, high = self.memory[_GOAL], self.memory[_GOAL + 1]
        goal = low | high << 8 if high < 0x80 else reg.GOAL_POSITION.get(self.memory)  # The top bit is a sign.
        self._note("goal", goal)
        if not self._control.aim(goal):
            self._note("goal_outside_limits", goal)
        if not self.motor.powered:
            if self.id in self._surroundings.write_log.released:
                self._note("goal_after_torque_off", goal)
            self._switch_on()

    def _set_torque(self, value: int, goal_follows: bool = False) -> None:
        if value == RECENTRE:
            self.recalibrate(reg.COUNTS_PER_TURN // 2)
        elif value != 1:
            if self.motor.powered:
                self._surroundings.write_log.released.add(self.id)
            self.switch_off()
            self.memory[_TORQUE] = value
        elif goal_follows:
            self._surroundings.write_log.released.discard(self.id)
        elif not self.motor.powered:
            self._control.hold()
            self._switch_on()

    def _switch_on(self) -> None:
        motor = self.motor
        self.memory[_TORQUE] = motor.powered = 1
        gap = 0.0 if self._control.mode in _POWERED_BY else abs(motor.goal - motor.position)
        jump = max(gap - abs(motor.speed) * READING_AGE, 0.0)
        self._surroundings.write_log.torque_on(self._surroundings.time, self.id, round(jump / RADIANS_PER_COUNT))

    def _load_offset(self) -> None:
        """The goal is held in counts, so a powered joint moves when its offset changes."""
        goal = self.encoder.counts(self.motor.goal)
        self.encoder.set_offset(reg.HOMING_OFFSET.get(self.memory), self.motor.position)
        if self._control.mode != VELOCITY_MODE:
            self.motor.goal = self.encoder.angle(goal)

    def _force_duty(self) -> None:
        duty = self.protections.forced_duty(self.memory)
        duty = self._control.open_loop_duty if duty is None else duty
        self.motor.overridden, self.motor.duty_override = duty is not None, duty or 0.0

    def _note(self, kind: EventKind, value: int) -> None:
        self._surroundings.write_log.note(self._surroundings.time, self.memory[_ID], kind, value)
