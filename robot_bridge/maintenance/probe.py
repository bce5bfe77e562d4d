"""One servo on trial, with every change unsaved, small, weak, and undone afterwards."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import current_thread, main_thread
from typing import Self

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import ATTEMPTS, Bus
from robot_bridge.bus.errors import NoReplyError
from robot_bridge.bus.registers import Register
from robot_bridge.bus.torque_off import make_limp
from robot_bridge.calibration.model import wrapped
from robot_bridge.errors import SafetyError
from robot_bridge.maintenance.scan import at_baud
from robot_bridge.runtime.safety.signals import SIGNALS

STEP = 80  # Counts: 7 degrees.
STRAY = 3 * STEP
DUTY_CAP = 250
MOVE_TIME = 0.7
SAMPLE_TIME = 0.004
# Maximum_Acceleration acts only at the next write of Acceleration, so it comes first.
RESTORED = (
    reg.LED_ALARM_CONDITION,
    reg.HOMING_OFFSET,
    reg.MIN_POSITION_LIMIT,
    reg.MAX_POSITION_LIMIT,
    reg.MAXIMUM_ACCELERATION,
    reg.ACCELERATION,
    reg.GOAL_TIME,
    reg.GOAL_VELOCITY,
    reg.TORQUE_LIMIT,
)

Sample = tuple[float, bytes]
"""Seconds since the watch began, and the live registers."""


class ServoProbe:
    """The servo with this ID and joint name. `found` holds its registers as they were, which are put back."""

    def __init__(self, bus: Bus, servo: int, name: str, found: bytes) -> None:
        self.bus, self.id, self.name, self.found = bus, servo, name, found
        self.start, self.step = 0, STEP  # Counts. Each trial sets them.
        self.other_baud: int | None = None  # One that the servo may have switched to.
        self.quiet_until = 0.0  # While it reboots, bytes would reach its bootloader.

    def get(self, register: Register) -> int:
        """The register's value now."""
        return self.bus.read(self.id, register)

    def set(self, register: Register, value: int) -> None:
        """Write the register, and check that it took."""
        self.bus.set((self.id,), register, value)

    def wait(self, seconds: float) -> None:
        """Let the time pass on the bus's clock."""
        self.bus.transport.sleep_until(self.bus.transport.now() + seconds)

    @contextmanager
    def guarded(self) -> Iterator[Self]:
        """The first signal interrupts. Later ones are ignored, so that they cannot cut the putting back short."""
        received = []

        def interrupt(number: int, frame: object) -> None:
            received.append(number)
            if len(received) == 1:
                raise KeyboardInterrupt

        with ExitStack() as stack:
            for name in SIGNALS if current_thread() is main_thread() else ():
                if number := getattr(signal, name, None):
                    stack.callback(signal.signal, number, signal.signal(number, interrupt))
            try:
                yield self
            except KeyboardInterrupt:
                self._put_back()  # The signal may have come while a trial was doing so.
                raise

    @contextmanager
    def trial(self) -> Iterator[None]:
        """From limp and locked, under a low duty cap, to limp with the settings as found."""
        self.set(reg.LOCK, 1)
        try:
            if not self.bus.reset_state(self.id) and reg.RESPONSE_STATUS_LEVEL.get(self.found):
                raise NoReplyError(
                    (self.id,), self.bus.port
                )  # A hidden turn would put the present position a full turn away.
            self.set(reg.TORQUE_LIMIT, min(DUTY_CAP, reg.MAX_TORQUE_LIMIT.get(self.found)))
            self.start = self.get(reg.PRESENT_POSITION)
            middle = (reg.MIN_POSITION_LIMIT.get(self.found) + reg.MAX_POSITION_LIMIT.get(self.found)) // 2
            self.step = STEP if self.start <= middle else -STEP  # Away from the nearer stop.
            yield
        finally:
            self._put_back()

    def takes(self, register: Register, value: int) -> bool:
        """Whether the servo accepts the value."""
        if not register.is_in(self.found):
            return False
        for _ in range(ATTEMPTS):
            self.bus.write(self.id, register, value)
            if self.get(register) == value:
                return True
        return False

    def _put_back(self) -> None:
        self.bus.transport.sleep_until(self.quiet_until)
        if self.other_baud:
            with at_baud(self.bus, self.other_baud):
                for _ in range(ATTEMPTS):
                    self.bus.write(self.id, reg.BAUD_RATE, 0)
            self.other_baud = None
        if make_limp(self.bus, (self.id,)):
            raise NoReplyError((self.id,), self.bus.port)
        self.set(reg.LOCK, 1)
        for register in RESTORED:
            if not register.is_in(self.found):
                continue
            if self.get(register) != register.get(self.found) or register == reg.ACCELERATION:
                self.takes(register, register.get(self.found))
        self.bus.reset_state(self.id)

    def watch(self, seconds: float) -> list[Sample]:
        """Sample the live registers for a while. Raises SafetyError if the joint strays."""
        transport, samples = self.bus.transport, []
        began = transport.now()
        while (elapsed := transport.now() - began) < seconds:
            (memory,) = self.bus.read_memory((self.id,), reg.PRESENT_POSITION, reg.SETPOINT)
            if abs(wrapped(reg.PRESENT_POSITION.get(memory) - self.start)) > STRAY:
                raise SafetyError(
                    f"{self.name} moved further than it was told, so its torque was turned off.\n"
                    "Choose a joint that gravity does not load, and keep your hands off it."
                )
            samples.append((elapsed, memory))
            self.wait(SAMPLE_TIME)
        return samples

    def there_and_back(self) -> list[Sample]:
        """One step away, whose samples are returned, and the step back."""
        self.set(reg.GOAL_POSITION, self.start)
        self.watch(MOVE_TIME / 2)
        self.set(reg.GOAL_POSITION, self.start + self.step)
        samples = self.watch(MOVE_TIME)
        self.set(reg.GOAL_POSITION, self.start)
        self.watch(MOVE_TIME)
        return samples

    def half_time(self) -> float | None:
        """Seconds that the shaft takes to cover half a step, or None if it does not."""
        moved = ((t, abs(reg.PRESENT_POSITION.get(memory) - self.start)) for t, memory in self.there_and_back())
        return next((t for t, distance in moved if distance >= STEP / 2), None)
