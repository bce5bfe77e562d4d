"""Keeps an evaluation from repeating a note for every checkpoint that it loads and every batch that it simulates."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from robot_bridge.frames import convert
from robot_bridge.policy import loading

REPEATING_LOGGERS = loading.logger, convert.logger


@contextmanager
def each_note_once() -> Iterator[None]:
    """Drop what loading a policy or converting a model has said already."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        before = len(said)
        said.add(record.getMessage())
        return len(said) > before

    with ExitStack() as stack:
        for logger in REPEATING_LOGGERS:
            logger.addFilter(is_new)
            stack.callback(logger.removeFilter, is_new)
        yield
