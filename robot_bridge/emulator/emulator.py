"""A whole emulated robot: servos on a wire, in a body, on a supply."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from random import Random
from typing import Self

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.calibration.lookup import sweep_in
from robot_bridge.calibration.model import Calibration
from robot_bridge.emulator.assembly import build_params, duck_config, fit_servos, fit_wheels
from robot_bridge.emulator.body import Body
from robot_bridge.emulator.faults import BROWNOUT_TIME, Faults
from robot_bridge.emulator.options import Build
from robot_bridge.emulator.sensors import EmulatedBno055, EmulatedPins
from robot_bridge.emulator.servo import EmulatedServo
from robot_bridge.emulator.surroundings import Surroundings
from robot_bridge.emulator.url import FIXED, Setting, joint_index, parse_settings, parse_url
from robot_bridge.emulator.wire import Wire
from robot_bridge.errors import InputError
from robot_bridge.profile.parameters import FIRST_PUSH, PUSH_PERIOD
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.variants import find_variant
from robot_bridge.robot.description import Robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT
from robot_bridge.robot.truth import Truth
from robot_bridge.servo.bank import acceleration_at
from robot_bridge.types import Array

SLOW_TICK = 0.02  # Of heat, protections and watchers.
BROWNOUT_VOLTS = 3.3
HAND_SPEED = 3.0  # rad/s


class Emulator:
    """An emulated robot. Pass one as a `port` to use the same robot in several commands.

    Args:
        robot: Its description.
        settings: As `url.parse_settings` gives them. `from_url` is the usual way in.
        name: What commands call the port.

    Attributes:
        params: Its true parameters.
        time: The host's, in seconds. The robot's own runs ahead of it while a request is on the wire.
        servos: One for each joint, in the description's order.
        wheels: The other servos on its bus.
        audit: What hosts have done to the servos.
        conditions: The present state of the wire, the supply and the sensors.
        world: Its world parameters, as they stand now.
        watchers: Functions that are called with the emulator every 20 ms of its time.
        waiters: Functions that are called every 20 ms during `wait`. They may use the bus, as a watchdog does.
        wait_ends_at: When the latest `wait` is due to end, in s. A waiter may keep it longer.
    """

    def __init__(self, robot: Robot, settings: Sequence[Setting] = (), name: str | None = None) -> None:
        build = Build.model_construct(**{s.name: s.value for s in settings if s.name in Build.model_fields})
        self.robot, self.name = robot, name or f"sim://{robot.source}"
        self.params = params = build_params(robot, build, settings)
        config = duck_config(robot, build)
        self.joint_offsets = config.joints_offsets if config else None
        self.imu_upside_down = bool(config and config.imu_upside_down)
        self.time = 0.0
        self.watchers: list[Callable[[Emulator], None]] = []
        self.waiters: list[Callable[[], None]] = []
        self.wait_ends_at = 0.0
        self._surroundings = surroundings = Surroundings(dict(params.world), Random(build.seed or 0))
        self.audit, self.conditions, self.world = surroundings.write_log, surroundings.conditions, surroundings.world
        self.body = body = Body(params, build, build.table_height)
        resistance = find_variant(params.variant).resistance
        self.servos = [
            EmulatedServo(
                body.motors[joint], *fitting, resistance, partial(acceleration_at, params, joint), surroundings
            )
            for joint, fitting in enumerate(fit_servos(params, build, settings, self.joint_offsets))
        ]
        self.wheels = [  # Their motors are not part of the body, so they never turn.
            EmulatedServo(copy(body.motors[0]), *fitting, resistance, partial(acceleration_at, params, 0), surroundings)
            for fitting in fit_wheels(params, build.wheels)
        ]
        self.wire = Wire(self.servos + self.wheels, surroundings, self._run_to, self._shaft_angles)
        self.faults = Faults(self.servos, body, surroundings)
        self.i2c, self.pins = EmulatedBno055(body, surroundings, self.imu_upside_down), EmulatedPins(body, surroundings)
        self._slow_ticks, self._next_push = 1, FIRST_PUSH
        self._held_angles, self._held_until = body.angles, -math.inf
        self._leave_as_found(build, settings)

    @classmethod
    def from_url(cls, url: str) -> Self:
        """The robot that a `sim://` URL describes. Raises InputError."""
        return cls(*parse_url(url), name=url)

    @property
    def unit(self) -> RobotParams:
        """`params`, under the name that the manual of 0.2.0 gave it."""
        return self.params

    def advance_to(self, time: float) -> None:
        """Run until the host's clock reads `time`, in seconds."""
        while self.time < time:  # In stages, so that watchers see the time of their own tick.
            self.time = min(time, self._slow_ticks * SLOW_TICK)
            self._run_to(self.time)

    def wait(self, seconds: float) -> None:
        """Let `seconds` pass. Called from a policy, this is a stall of that length."""
        end = self.wait_ends_at = self.time + seconds
        while self.time < end:
            self.advance_to(min(end, self.time + SLOW_TICK))
            for waiter in tuple(self.waiters):
                waiter()

    def inject(self, settings: str) -> None:
        """Apply settings written as in a URL, such as `cut=3&gripper.temperature=75@2`. Times count from now."""
        parsed = parse_settings(self.robot, settings.split("&"))
        for setting in parsed:
            if setting.name in FIXED - {"servos"}:
                raise InputError(f"{setting.name} is fixed when the robot is built.\nStart another emulator.")
        build_params(self.robot, Build(), parsed)  # Checks the parameters' bounds.
        now = self._surroundings.time
        for setting in parsed:
            if setting.name == "servos":
                self._attach(setting.value)
            else:
                self.faults.schedule(setting._replace(start=now + (setting.start or 0), end=now + setting.end))

    def loop_latency(self) -> float:
        """Seconds that the host takes over its next goals, with a fresh share of its jitter."""
        jitter = self.world["loop_jitter"]
        return self.world["loop_latency"] + (jitter and self._surroundings.random.uniform(0, jitter))

    def power_cycle(self) -> None:
        """Switch the supply off and on, in no time."""
        for servo in self.wire.servos:
            servo.boot()

    def move_by_hand(self, angles: Sequence[float] | Array, speed: float = HAND_SPEED) -> None:
        """Carry the joints to `angles`, or to their stops, at `speed` rad/s. They are let go afterwards."""
        start = self.body.angles
        steps = math.ceil(abs(angles - start).max() / (speed * self.body.sim.timestep)) or 1
        for step in range(1, steps + 1):
            self.wait(self.body.sim.timestep)
            self._place(start + (angles - start) * step / steps)

    def hold_by_hand(self, angles: Array, seconds: float) -> None:
        """Put the joints at `angles`, or at their stops, and keep them there for the next `seconds`."""
        self._held_angles, self._held_until = angles, self._surroundings.time + seconds
        self._place(angles)

    def mark(self) -> None:
        """Measure travel from here on."""
        self.body.mark()

    def truth(self) -> Truth:
        """What is really so now."""
        body, counts = self.body, self.audit.counts
        distance, lateral, heading = body.travel()
        return Truth(
            time=self.time,
            angles=body.angles.tolist(),
            speeds=body.speeds.tolist(),
            zero_errors=self._zero_errors(),
            powered=tuple(bool(servo.motor.powered) for servo in self.servos),
            temperatures=tuple(servo.protections.temperature for servo in self.servos),
            position=body.position.tolist(),
            heading=heading,
            distance_m=distance,
            lateral_m=lateral,
            fell=body.fell,
            contacts=tuple(body.contacts()),
            table_hits=body.table_hits,
            self_hits=body.self_hits,
            eeprom_saves=counts["eeprom_save"],
            goals_written=counts["goal"],
            goals_outside_limits=counts["goal_outside_limits"],
            goals_after_torque_off=counts["goal_after_torque_off"],
            largest_arming_jump=self.audit.largest_arming_jump * RADIANS_PER_COUNT,
        )

    def _zero_errors(self) -> tuple[float, ...]:
        if self.robot.kind != "arm":
            return tuple(servo.motor.zero_offset for servo in self.servos)
        sweeps = [sweep_in(bytes(servo.memory)) for servo in self.servos]
        counts = np.array([servo.encoder.counts(servo.motor.zero_offset) for servo in self.servos])
        errors = Calibration.from_sweeps(self.robot, sweeps, self.name).to_radians(counts)
        return tuple(math.remainder(error, math.tau) for error in errors)

    def _leave_as_found(self, build: Build, settings: Sequence[Setting]) -> None:
        """LeRobot leaves an arm limp and unlocked; the Duck's runtime leaves it standing."""
        for servo, joint in zip(self.servos, self.robot.joints, strict=True):
            if build.settings == "usual":
                servo.preset(reg.ACCELERATION, joint.settings.acceleration)
                servo.preset(reg.LOCK, int(self.robot.kind != "arm"))
        if build.servos is not None:
            self._attach(build.servos)
        for setting in settings:
            if setting.name not in FIXED:
                self.faults.schedule(setting)
        if self.body.starts_powered:
            for servo in self.servos:
                servo.hold_still()
        self.audit.clear()

    def _attach(self, names: Sequence[str]) -> None:
        """A servo that is plugged in starts afresh."""
        chosen = {joint_index(self.robot, name) for name in names if name != "none"}
        for joint, servo in enumerate(self.servos):
            if servo.attached != (joint in chosen):
                servo.attached = joint in chosen
                servo.boot()

    def _place(self, angles: Array) -> None:
        for joint, angle in enumerate(angles):
            self.body.place(joint, angle)

    def _shaft_angles(self) -> list[float]:
        return self.body.shaft_angles() + [0.0] * len(self.wheels)

    def _run_to(self, time: float) -> None:
        surroundings = self._surroundings
        while surroundings.time < time:
            slow_tick = self._slow_ticks * SLOW_TICK
            surroundings.time = min(time, slow_tick, self.faults.next_due)
            self.body.step_to(surroundings.time)
            if surroundings.time < self._held_until:
                self._place(self._held_angles)
            self.faults.run_due()
            if surroundings.time == slow_tick:
                self._slow_ticks += 1
                self._slow_tick()

    def _slow_tick(self) -> None:
        now, world = self._surroundings.time, self.world
        if drain := self.conditions.drain:
            self.faults.set_world("voltage", max(world["voltage"] - drain * SLOW_TICK, 0.0))
        if world["push"] and now >= self._next_push:
            self._next_push = now + PUSH_PERIOD
            self.body.shove(world["push"], self._surroundings.random.uniform(0, math.tau))
        browned_out = self.servos[0].motor.voltage < BROWNOUT_VOLTS
        for servo in self.servos:
            if browned_out:
                servo.boot(awake_at=now + SLOW_TICK + BROWNOUT_TIME)
            servo.supervise(SLOW_TICK)
        self.body.observe(now)
        for watcher in self.watchers:
            watcher(self)
