"""The only code that saves to a servo's EEPROM: back up, write what differs, lock again."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import Bus
from robot_bridge.bus.registers import Register
from robot_bridge.files import Document, write_document
from robot_bridge.types import StrPath

STORED = tuple(register for register in reg.TABLE if register.area != "ram")


class Backup(Document):
    """Every stored register's value, by servo ID and register name."""

    format_version: Literal[1] = 1
    eeprom: dict[int, dict[str, int]]


def back_up(memories: Mapping[int, bytes], path: StrPath) -> Path:
    values = {servo: {register.name: register.get(memory) for register in STORED} for servo, memory in memories.items()}
    return write_document(path, Backup(eeprom=values))


def differences(memory: bytes, wanted: Mapping[Register, int]) -> dict[Register, int]:
    return {register: value for register, value in wanted.items() if register.get(memory) != value}


@contextmanager
def unlocked(bus: Bus, servo: int) -> Iterator[None]:
    """Lock does not stop a write; it decides whether the write outlives the power."""
    try:
        bus.set((servo,), reg.LOCK, 0)
        yield
    finally:
        bus.set((servo,), reg.LOCK, 1)


def save(bus: Bus, servo: int, values: Mapping[Register, int]) -> None:
    """For a limp servo: a new offset or limit would move a powered one."""
    with unlocked(bus, servo):
        for register, value in values.items():
            bus.set((servo,), register, value)
