"""What a pendulum bench swings: from `loads.csv`, or from a weight's mass and distance."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.logs.log import PendulumLoad
from robot_bridge.logs.table import MAX_TABLE_BYTES, Table, words
from robot_bridge.logs.unpack import unpack
from robot_bridge.motion.kinematics import GRAVITY
from robot_bridge.types import Array, StrPath

LOADS_FILE = "loads.csv"
LARGEST = 100.0, 10.0, 10.0, 100.0  # kg, m, kg m² and N m: far past what a servo can swing.
ROUNDING = 0.005  # A spreadsheet rounds what it shows.
COLUMNS = {"mass": ("kg",), "length": ("m",), "inertia": ("kgm2",), "gravitytorque": ("nm",)}
_EXPECTED = "the columns mass, length, inertia and gravity_torque, in kg, m, kg m² and N m"


@dataclass(frozen=True, eq=False)
class Loads:
    """The rows of a `loads.csv`."""

    path: Path
    rows: Array  # mass, length, inertia, gravity torque

    def find(self, mass: float, length: float) -> PendulumLoad | None:
        """The nearest row that is within `ROUNDING`."""
        misses = np.max(np.abs(self.rows[:, :2] - (mass, length)) / np.maximum((mass, length), 1e-6), axis=1)
        nearest = self.rows[misses == misses.min(), 2:]
        if misses.min() > ROUNDING:
            return None
        if (nearest != nearest[0]).any():
            raise InputError(f"{self.path} has rows that disagree for {mass:g} kg at {length:g} m.\nKeep one of them.")
        inertia, gravity_torque = nearest[0].tolist()
        return PendulumLoad(inertia, gravity_torque, mass)

    def only(self) -> PendulumLoad:
        """The one load, for a log that does not say which it swung."""
        if len(self.rows) > 1:
            raise InputError(f"{self.path} has several loads, and nothing says which was used.\nKeep only that row.")
        return PendulumLoad(*self.rows[0, [2, 3, 0]].tolist())


def read_loads(path: StrPath) -> Loads:
    """A CSV file of a bench's weights."""
    return _parsed_loads(Path(path), unpack(Path(path), MAX_TABLE_BYTES))


@lru_cache(maxsize=1)
def _parsed_loads(path: Path, content: bytes) -> Loads:
    """Each log of a folder asks for the same file. Its `content` tells when it has changed."""
    table = Table(path, lambda cells: None not in _columns(cells), _EXPECTED, may_be_cut=False)
    lines, rows = table.read([column for column in _columns(table.columns) if column is not None])
    sound = ((rows >= 0) & (rows <= LARGEST)).all(axis=1) & (rows[:, 2] > 0)
    if not sound.all():
        raise InputError(
            f"{path}, line {lines[np.argmin(sound)]}: a value is missing, negative or too large.\nGive {_EXPECTED}."
        )
    return Loads(path, rows)


def loads_beside(log: Path) -> Path | None:
    """A `loads.csv` in the log's folder or the one above it."""
    return next((path for folder in log.resolve().parents[:2] if (path := folder / LOADS_FILE).is_file()), None)


def weight_on_arm(mass: float, length: float, arm_mass: float) -> PendulumLoad:
    """A point mass at the end of a uniform rod."""
    inertia = (mass + arm_mass / 3) * length**2
    return PendulumLoad(max(inertia, 1e-9), (mass + arm_mass / 2) * GRAVITY * length, mass)


def _columns(cells: list[str]) -> list[int | None]:
    titles = {"".join(words(cell)): index for index, cell in enumerate(cells)}
    spellings = ([name + unit for unit in ("", *units)] for name, units in COLUMNS.items())
    return [next((titles[title] for title in known if title in titles), None) for known in spellings]
