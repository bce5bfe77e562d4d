"""Looks after the robot while the program that drives it is busy elsewhere."""

import atexit
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from robot_bridge.errors import Interrupted
from robot_bridge.robot.stop_flag import StopFlag
from robot_bridge.runtime.safety import signals
from robot_bridge.runtime.safety.stops import Reason, Stop

POLL = 0.02  # s

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_threads_on_a_bus: list[int] = []
_threads_in_long_moves: list[int] = []
_stopping_for_a_signal: set["Watchdog"] = set()
_passing_on = threading.Lock()


@contextmanager
def long_move() -> Iterator[None]:
    """Marks this thread as arming, easing or parking one robot, so that its others do not take it for hung."""
    _threads_in_long_moves.append(thread := threading.get_ident())
    try:
        yield
    finally:
        _threads_in_long_moves.remove(thread)


class Watchdog:
    """The driving thread holds this (`with watchdog:`) whenever it uses the bus.

    A signal is only noted, so it never cuts a packet or a stop short.

    Args:
        attend: Called on the watchdog's thread, with the bus held, while the driving thread stays away. It gets the
            seconds since that thread left, which are infinite if the program is exiting.
        longest_call: Seconds after which a function that was given to `call` is broken off.

    Attributes:
        signals: The names of those that have arrived.
    """

    def __init__(self, attend: Callable[[float], None], longest_call: float = math.inf) -> None:
        self.signals: list[str] = []
        self._attend, self._longest_call = attend, longest_call
        self._calls = 0
        self._call: int | None = None  # The number of the one that the main thread is in.
        self._overdue: int | None = None
        self._is_breaking_off = False
        self._hung: list[object] = []
        self._lock = threading.RLock()
        self._holders: list[int] = []
        self._visits, self._driver, self._kept_waiting_since = 0, 0, math.inf
        self._finished = StopFlag()
        self._thread = threading.Thread(target=self._watch, name="robot-bridge watchdog", daemon=True)
        self._hears_signals = False
        self._wake_with: BaseException | None = None

    def __enter__(self) -> None:
        self._driver = thread = threading.get_ident()
        self._holders.append(thread)
        _threads_on_a_bus.append(thread)
        if not self._lock.acquire(blocking=False):
            self._kept_waiting_since = time.monotonic()
            self._lock.acquire()
            self._kept_waiting_since = math.inf

    def __exit__(self, *exception: object) -> None:
        self._visits += 1
        self._lock.release()
        _threads_on_a_bus.remove(thread := threading.get_ident())
        self._holders.remove(thread)

    @property
    def is_running(self) -> bool:
        """Whether it has been started and not stopped."""
        return self._thread.is_alive()

    @property
    def is_held(self) -> bool:
        """Whether the driving thread is using the bus."""
        return bool(self._holders)

    @property
    def driver_moves_another_robot(self) -> bool:
        """Whether the driving thread is away for a good reason."""
        return self._driver in _threads_in_long_moves

    def start(self) -> None:
        """Begin to watch, and to note signals."""
        self._hears_signals = signals.receive_signals(self._note)
        signals.begin_real_time()
        atexit.register(self._at_exit)
        self._thread.start()

    def stop(self) -> None:
        """Undo `start`."""
        self._finished.set()
        self._wake_with = None
        _stopping_for_a_signal.discard(self)
        if self.is_running:
            self._thread.join()
            signals.end_real_time()
        atexit.unregister(self._at_exit)
        if self._hears_signals:
            self._hears_signals = False
            signals.stop_receiving(self._note)

    def call(self, function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        """Call the user's code inside a tick, where a hang would leave the robot unwatched and deaf to signals.

        On the main thread, a function that hangs is broken off with a Stop. It is never called again.
        """
        if function in self._hung:
            raise self._hang()
        if self._call is not None or threading.current_thread() is not threading.main_thread():
            return function(*args, **kwargs)
        self._call = self._calls = self._calls + 1
        try:
            return function(*args, **kwargs)
        finally:
            self._call = None
            if self._overdue == self._calls:
                self._hung.append(function)

    def interruption(self) -> Interrupted:
        """The error for the first signal."""
        return Interrupted(f"interrupted by {self.signals[0]}.")

    def stand_down(self) -> None:
        """The robot is safe, so from now on a signal interrupts the program as usual."""
        self._wake_with = KeyboardInterrupt()
        if threading.current_thread() is not self._thread:  # The program hears of it from the call that it is in.
            _stopping_for_a_signal.discard(self)

    def wake(self, error: BaseException) -> None:
        """Raise `error` in the main thread, if that is the driving one. Call this only once the robot is safe."""
        if self._hears_signals and threading.current_thread() is self._thread:
            self._wake_with = error
            signals.interrupt_main_thread()

    def pass_on_signal(self, error: BaseException) -> None:
        """The robot is safe after a signal that came while the program was busy. The last such robot tells it.

        A second interruption could break off the saving that the first began. A program with a handler of its own
        gets the signal there, since it chooses when to end.
        """
        with _passing_on:
            _stopping_for_a_signal.discard(self)
            is_last = not _stopping_for_a_signal
        if is_last:
            self.wake(KeyboardInterrupt() if signals.own_handler() else error)

    def _hang(self) -> Stop:
        advice = "Make it return at once, and do slow work in a thread."
        return Stop(Reason.HUNG, f"a listener or sensor did not return within {self._longest_call:g} s.\n{advice}")

    def _note(self, name: str) -> BaseException | None:
        if self._is_breaking_off:  # The signal is our own.
            self._is_breaking_off = False
            return self._hang() if self._call == self._overdue else None
        if self._wake_with and threading.get_ident() not in _threads_on_a_bus:
            error, self._wake_with = self._wake_with, KeyboardInterrupt()
            return error
        self.signals.append(name)
        if self._wake_with is None:
            _stopping_for_a_signal.add(self)
        return None

    def _watch(self) -> None:
        # Polls are counted, not seconds, so that a pause of the whole process is not taken for a hang.
        seen, idle_polls = self._visits, 0
        call, polls_in_call = self._call, 0
        while not self._finished.wait(POLL):
            call_before, call = call, self._call
            polls_in_call = polls_in_call + 1 if call is not None and call == call_before else 0
            if polls_in_call * POLL >= self._longest_call and self._hears_signals:
                self._overdue, self._is_breaking_off, polls_in_call = call, True, 0
                signals.interrupt_main_thread()
            is_away = not self._holders and self._visits == seen
            seen, idle_polls = self._visits, idle_polls + 1 if is_away else 0
            if is_away and self._lock.acquire(blocking=False):
                try:
                    if self._visits == seen:
                        idle_polls = self._visit(idle_polls)
                finally:
                    self._lock.release()
            if self.driver_moves_another_robot:
                idle_polls = 0

    def _visit(self, idle_polls: int) -> int:
        """Standing a walker up takes a while, in which the driving thread may stay away for too long."""
        came_at = time.monotonic()
        self._attend(idle_polls * POLL)
        if (more := int((min(time.monotonic(), self._kept_waiting_since) - came_at) / POLL)) <= 0:
            return idle_polls
        self._attend((idle_polls + more) * POLL)
        return idle_polls + more

    def _at_exit(self) -> None:
        with self:
            self._attend(math.inf)
