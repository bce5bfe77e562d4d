"""Ends a thread that wakes many times a second."""

import threading


class StopFlag:
    """A `threading.Event` for one waiting thread, whose `wait` costs half as much CPU."""

    def __init__(self) -> None:
        self._is_set = False
        self._lock = threading.Lock()
        self._lock.acquire()

    def set(self) -> None:
        """End the present wait, and every later one."""
        was_set, self._is_set = self._is_set, True
        if not was_set:
            self._lock.release()

    def wait(self, seconds: float) -> bool:
        """Sleep for so long or until the flag is set, and return whether it is."""
        return self._is_set or self._lock.acquire(True, seconds)
