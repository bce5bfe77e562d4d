"""Tells the user things from a thread of its own, so that a closed or stalled terminal cannot hold up the robot."""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

FLUSH_TIMEOUT = 1.0


class Messages:
    """`warnings` keeps what `warn` was told, once each."""

    def __init__(self, notify: Callable[[str], None]) -> None:
        self.warnings: list[str] = []
        self._notify = notify
        self._queue: SimpleQueue[str | threading.Event] = SimpleQueue()
        self._thread: threading.Thread | None = None

    def say(self, message: str) -> None:
        self._queue.put(message)
        if self._thread is None:
            self._thread = threading.Thread(target=self._deliver, name="robot-bridge messages", daemon=True)
            self._thread.start()

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            self.say(message)

    def flush(self) -> None:
        if self._thread is not None:
            delivered, self._thread = threading.Event(), None
            self._queue.put(delivered)
            delivered.wait(FLUSH_TIMEOUT)

    def _deliver(self) -> None:
        while isinstance(message := self._queue.get(), str):
            with suppress(OSError, ValueError):  # The terminal has gone.
                self._notify(message)
        message.set()
