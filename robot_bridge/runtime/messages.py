"""Logs a session's messages from a thread of its own, so that a closed or stalled terminal cannot hold up the robot."""

import logging
import threading
from contextlib import suppress
from queue import SimpleQueue

FLUSH_TIMEOUT = 1.0

logger = logging.getLogger(__name__)


class Messages:
    """What a session has to tell the owner. `warnings` keeps what `warn` was told, once each."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._queue: SimpleQueue[tuple[int, str] | threading.Event] = SimpleQueue()
        self._thread: threading.Thread | None = None

    def say(self, message: str, level: int = logging.INFO) -> None:
        """Log `message` soon."""
        self._queue.put((level, message))
        if self._thread is None:
            self._thread = threading.Thread(target=self._deliver, name="robot-bridge messages", daemon=True)
            self._thread.start()

    def warn(self, message: str) -> None:
        """Log `message` as a warning, unless it has been."""
        if message not in self.warnings:
            self.warnings.append(message)
            self.say(message, logging.WARNING)

    def flush(self) -> None:
        """Wait a moment for all that has been said to be logged."""
        if self._thread is not None:
            delivered, self._thread = threading.Event(), None
            self._queue.put(delivered)
            delivered.wait(FLUSH_TIMEOUT)

    def _deliver(self) -> None:
        while isinstance(message := self._queue.get(), tuple):
            with suppress(OSError, ValueError):  # The terminal has gone.
                logger.log(*message)
        message.set()
