"""Soaking one seed, or many."""

import logging
import time
from typing import NamedTuple

from robot_bridge.emulator.emulator import Emulator
from tools.soaking.attempts import attempt
from tools.soaking.cases import Case
from tools.soaking.rules import breaches


class Trial(NamedTuple):
    """How one case went.

    Attributes:
        endings: Each command's stop reason.
        breaches: The first breach of each rule that was broken, by the rule's name.
    """

    case: Case
    endings: list[str]
    breaches: dict[str, str]
    cpu_seconds: float


def try_case(case: Case) -> Trial:
    """Give the case's robot its commands in turn, and judge each."""
    started, emulator = time.process_time(), Emulator.from_url(case.url)
    endings: list[str] = []
    found: dict[str, str] = {}
    logging.disable(logging.WARNING)
    try:
        done = None
        for command in case.commands:
            done = attempt(emulator, case, command, done)
            endings.append(str(done.report.reason))
            found = breaches(done) | found
            emulator.inject("unplug=0")
    finally:
        logging.disable(logging.NOTSET)
    return Trial(case, endings, found, time.process_time() - started)
