"""The only code that saves to a servo's EEPROM: back up, write what differs, lock again."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import Bus
from robot_bridge.bus.registers import Register
from robot_bridge.files import Document
from robot_bridge.outputs import DEFAULT_FOLDER, require_free, results_file, write_result

BACKUP_STEM = "eeprom-backup"
STORED = tuple(register for register in reg.TABLE if register.area != "ram")


class Backup(Document):
    """Every stored register's value, by servo ID and register name."""

    format_version: Literal[1] = 1
    eeprom: dict[int, dict[str, int]]


def stored_values(memory: bytes) -> dict[str, int]:
    """By name, the registers that outlive the power, as far as the servo has them."""
    return {register.name: register.get(memory) for register in STORED if register.is_in(memory)}


def require_room_for_backup() -> None:
    """Raise InputError now, and not after the owner's work, if no backup could be written."""
    require_free([DEFAULT_FOLDER / f"{BACKUP_STEM}.json"], overwrite=True)


def back_up(memories: Mapping[int, bytes]) -> Path:
    """Write the servos' stored registers to a new file."""
    backup = Backup(eeprom={servo: stored_values(memory) for servo, memory in memories.items()})
    with results_file(None, BACKUP_STEM, ".json") as path:
        return write_result(path, backup, overwrite=True)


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
