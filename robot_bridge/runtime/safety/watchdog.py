"""Stops the robot when the program that drives it cannot: a hang, or a signal while its own code runs."""

import _thread
import atexit
import gc
import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from robot_bridge.runtime.safety.stops import Interrupted

POLL = 0.1
SWITCH_INTERVAL = 0.0002  # By default, a busy thread such as the recorder keeps a waking tick waiting for 5 ms.
SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP", "SIGBREAK")


class Watchdog:
    """The driving thread holds this (`with watchdog:`) whenever it uses the bus.

    A signal is only noted, so it never cuts a packet or a stop short. If the driving thread stays away for
    `patience` seconds, or does not come back for a signal, the watchdog's thread calls `rescue` in its place.
    """

    def __init__(self, patience: float, rescue: Callable[[], None]) -> None:
        self.patience = patience
        self.signals: list[str] = []
        self._rescue = rescue
        self._lock = threading.RLock()
        self._holders: list[int] = []
        self._visits = 0
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="robot-bridge watchdog", daemon=True)
        self._handlers: dict[int, Any] = {}
        self._wake_with: BaseException | None = None

    def __enter__(self) -> None:
        self._holders.append(threading.get_ident())
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._visits += 1
        self._lock.release()
        self._holders.remove(threading.get_ident())

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in (getattr(signal, name) for name in SIGNALS if hasattr(signal, name)):
                under_nohup = number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN
                if not under_nohup:
                    self._handlers[number] = signal.signal(number, self._note)
        self._usual_interval = sys.getswitchinterval()
        sys.setswitchinterval(SWITCH_INTERVAL)
        gc.freeze()  # A full collection of everything imported takes longer than a tick.
        atexit.register(self._take_over)
        self._thread.start()

    def stop(self) -> None:
        self._finished.set()
        self._wake_with = None
        if self.is_running:
            self._thread.join()
            sys.setswitchinterval(self._usual_interval)
            gc.unfreeze()
        atexit.unregister(self._take_over)
        while self._handlers:
            number, handler = self._handlers.popitem()
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def interruption(self) -> Interrupted:
        return Interrupted(f"interrupted by {self.signals[0]}.")

    def stand_down(self) -> None:
        """The robot is safe, so from now on a signal interrupts the program as usual."""
        self._wake_with = KeyboardInterrupt()

    def wake(self, error: BaseException) -> None:
        """Raise `error` in the main thread, if that is the driving one. Call this only once the robot is safe."""
        if not self._handlers:
            return
        self._wake_with = error
        if hasattr(signal, "pthread_kill"):  # Unlike interrupt_main, this also ends a sleep.
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        else:
            _thread.interrupt_main()

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self._wake_with and threading.get_ident() not in self._holders:
            error, self._wake_with = self._wake_with, KeyboardInterrupt()
            raise error
        self.signals.append(signal.Signals(number).name)

    def _watch(self) -> None:
        # Polls are counted, not seconds, so that a pause of the whole process is not taken for a hang.
        seen, idle_polls = self._visits, 0
        while not self._finished.wait(POLL):
            idle_polls = 0 if self._holders or self._visits != seen else idle_polls + 1
            seen = self._visits
            if idle_polls and (self.signals or idle_polls * POLL >= self.patience):
                self._take_over()

    def _take_over(self) -> None:
        with self:
            self._rescue()
