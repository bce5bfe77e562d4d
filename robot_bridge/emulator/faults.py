"""Settings taking effect on a running emulator, each at its time."""

import heapq
import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from robot_bridge.bus import registers as reg
from robot_bridge.emulator.body import Body
from robot_bridge.emulator.instructions import BOOT_TIME
from robot_bridge.emulator.options import Conditions, Events, ServoConditions
from robot_bridge.emulator.servo import EmulatedServo
from robot_bridge.emulator.surroundings import Surroundings
from robot_bridge.emulator.url import REGISTER, Setting
from robot_bridge.errors import InputError
from robot_bridge.profile.parameters import SERVO_PARAMETERS

BROWNOUT_TIME = 0.01  # So short that a host may miss no reading.
BLOCKED_PLAY = 0.002
_REGISTERS = {register.address: register for register in reg.TABLE}
_SUPPLY_FIELDS = {"voltage": "supply_voltage", "supply_resistance": "supply_resistance"}


class Faults:
    """The timetable of one emulated robot's settings.

    Attributes:
        unplugs: How often the adapter has been unplugged.
        shoves: How often the `shove` setting has pushed the trunk.
    """

    def __init__(self, servos: Sequence[EmulatedServo], body: Body, surroundings: Surroundings) -> None:
        self.unplugs = self.shoves = 0
        self._servos, self._body, self._surroundings = servos, body, surroundings
        self._due: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()
        self._spans: dict[tuple[int, str], list[Setting]] = {}  # What held before, then each span in force.
        self._awaiting_grip: set[int] = set()

    @property
    def next_due(self) -> float:
        """When the next setting starts or ends, in seconds of the robot's time."""
        return self._due[0][0] if self._due else math.inf

    def schedule(self, setting: Setting) -> None:
        """Apply `setting` at its time, or now if that has passed. Raises InputError."""
        _check(setting)
        if setting.start is None or setting.start <= self._surroundings.time:
            self._begin(setting)
        else:
            self._at(setting.start, partial(self._begin, setting))

    def run_due(self) -> None:
        """Start and end the settings whose time has come."""
        while self._due and self.next_due <= self._surroundings.time:
            heapq.heappop(self._due)[2]()
        for joint in tuple(self._awaiting_grip):
            self._move_stops(joint)

    def set_world(self, name: str, value: float) -> None:
        """Change a world parameter."""
        self._surroundings.world[name] = value
        if name in _SUPPLY_FIELDS:
            self._body.sim.servos[_SUPPLY_FIELDS[name]] = value

    def _at(self, time: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._due, (time, next(self._order), action))

    def _begin(self, setting: Setting) -> None:
        robot, name = self._body.robot, setting.name
        whole = name in Conditions.model_fields or name in self._surroundings.world or name == "shove"
        joints = [robot.joint_names.index(setting.target)] if setting.target else range(len(self._servos))
        for joint in [0] if whole else joints:
            if name in Events.model_fields:
                self._happen(joint, name, setting.value)
            elif REGISTER.fullmatch(name):
                self._servos[joint].preset(_REGISTERS[int(name[1:])], setting.value)
            else:
                self._impose(joint, setting)

    def _impose(self, joint: int, setting: Setting) -> None:
        """Where spans overlap, the latest to start holds."""
        before = self._swap(joint, setting.name, setting.value)
        if setting.end == math.inf:
            self._spans.pop((joint, setting.name), None)
        else:
            self._spans.setdefault((joint, setting.name), [Setting(setting.name, before)]).append(setting)
            self._at(setting.end, partial(self._lift, joint, setting))

    def _lift(self, joint: int, setting: Setting) -> None:
        spans = self._spans.get((joint, setting.name), [])
        if setting in spans:
            spans.remove(setting)
            self._swap(joint, setting.name, spans[-1].value)
        if len(spans) == 1:
            del self._spans[joint, setting.name]

    def _swap(self, joint: int, name: str, value: Any) -> Any:
        """Change something that lasts, and return what it was."""
        servo, surroundings = self._servos[joint], self._surroundings
        if name in surroundings.world:
            before = surroundings.world[name]
            self.set_world(name, value)
            return before
        conditions = servo.conditions if name in ServoConditions.model_fields else surroundings.conditions
        holder = servo.motor if name in SERVO_PARAMETERS else conditions
        before = getattr(holder, name)
        setattr(holder, name, value)
        if name == "unplug":
            self.unplugs += value and not before
        elif name in ("blocked", "obstacle", "stops"):
            self._move_stops(joint)
        return before

    def _happen(self, joint: int, name: str, value: Any) -> None:
        servo, now = self._servos[joint], self._surroundings.time
        match name:
            case "id":
                servo.preset(reg.ID, value)
            case "baud":
                servo.preset(reg.BAUD_RATE, reg.BAUD_RATES.index(value))
            case "firmware":
                for register, number in zip((reg.FIRMWARE_MAJOR, reg.FIRMWARE_MINOR), value.split("."), strict=True):
                    servo.preset(register, int(number))
            case "angle":
                self._body.place(joint, value)
            case "position":
                servo.encoder.refit_horn(value, servo.motor.position)
            case "turns":
                servo.encoder.set_turns(value, servo.motor.position)
            case "temperature":
                servo.protections.temperature = value
            case "power_cycle" | "brownout" if value:
                servo.boot(awake_at=now + (BOOT_TIME if name == "power_cycle" else BROWNOUT_TIME))
            case "shove":
                self.shoves += 1
                self._body.shove(value, math.pi / 2)

    def _move_stops(self, joint: int) -> None:
        servo, angle = self._servos[joint], self._body.angles[joint]
        conditions, (low, high) = servo.conditions, self._body.stops[joint]
        self._awaiting_grip.discard(joint)
        if conditions.stops:
            turns = servo.encoder.counts(servo.motor.position) // reg.COUNTS_PER_TURN * reg.COUNTS_PER_TURN
            low, high = sorted(servo.encoder.angle(c + turns) - servo.motor.zero_offset for c in conditions.stops)
        if conditions.obstacle is not None:
            if angle >= conditions.obstacle:
                low = max(low, conditions.obstacle)
            elif self._body.robot.joints[joint].gripper:
                self._awaiting_grip.add(joint)  # The object goes in once the jaw is wide enough.
            else:
                high = min(high, conditions.obstacle)
        if conditions.blocked:
            low, high = angle - BLOCKED_PLAY, angle + BLOCKED_PLAY
        self._body.joint_range(joint)[:] = low, high


def _check(setting: Setting) -> None:
    if setting.name == "baud" and setting.value not in reg.BAUD_RATES:
        raise InputError(f"no servo runs at {setting.value} baud.\nUse one of {', '.join(map(str, reg.BAUD_RATES))}.")
    if REGISTER.fullmatch(setting.name):
        register = _REGISTERS.get(int(setting.name[1:]))
        if register is None:
            raise InputError(f"no register starts at address {setting.name[1:]}.\nSee the servo's memory table.")
        try:
            register.encode(setting.value)
        except ValueError as error:
            raise InputError(f"{error}.\nGive {setting.name} a value that fits {register.size} byte(s).") from None
