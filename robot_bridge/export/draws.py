"""Many randomised copies of one model, from a ranges file or from the user's function."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.export import probe
from robot_bridge.export.randomiser import CHANGED_FIELDS, Randomiser
from robot_bridge.profile.sampling import Range, sample
from robot_bridge.types import Array, Progress, StrPath

SINGLE_PRECISION = 1e-6  # MJX rounds every value that it touches.
FUNCTION_SECONDS = 600


class Draws:
    """Randomised copies of a model. It has the model's arrays as attributes, each with a leading axis of draws.

    `stated` are the ranges behind the draws where they are known, which include what a model cannot hold.
    """

    def __init__(self, model: mujoco.MjModel, fields: probe.Fields, count: int, stated: Sequence[Range] = ()) -> None:
        self.model, self.count, self.stated = model, count, stated
        self._fields = fields

    def __getattr__(self, name: str) -> Any:
        nominal = getattr(self.model, name)
        drawn = self._fields.get(name, nominal)
        return drawn if np.shape(drawn)[1:] == nominal.shape else np.broadcast_to(nominal, (self.count, *nominal.shape))

    def changed(self, name: str) -> Array:
        """For each element of the model, such as a body, whether any draw moved this field."""
        differs = ~np.isclose(getattr(self, name), getattr(self.model, name), rtol=SINGLE_PRECISION, atol=1e-20)
        return differs.any(axis=(0, *range(2, differs.ndim)))


def varies(values: Array) -> Array:
    """Whether `values` differ along their first axis."""
    return ~np.isclose(values.min(axis=0), values.max(axis=0), rtol=SINGLE_PRECISION, atol=1e-20)


def draws_from_ranges(randomiser: Randomiser, count: int, seed: int, progress: Progress) -> Draws:
    """`count` draws of the randomiser's ranges. Its model is left as it was."""
    fields: dict[str, list[Array]] = {name: [] for name in CHANGED_FIELDS}
    for index, values in enumerate(
        sample(randomiser.ranges, count, seed) if randomiser.ranges else np.empty((count, 0))
    ):
        randomiser.apply_values(values)
        for name, drawn in fields.items():
            drawn.append(getattr(randomiser.model, name).copy())
        progress("Drawing", (index + 1) / count)
    randomiser.restore()
    return Draws(randomiser.model, {name: np.array(drawn) for name, drawn in fields.items()}, count, randomiser.ranges)


def run_function(model: Path, file: Path, name: str, count: int, seed: int, python: StrPath) -> probe.Fields:
    """Sample the function `name` of `file` in a process of its own, which has the packages of the user's `python`."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "draws.npz")
        command = [
            str(part) for part in (python, "-B", "-c", _BOOT, probe.__file__, model, file, name, count, seed, out)
        ]
        try:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=FUNCTION_SECONDS
            )
        except OSError as error:
            raise InputError(f"cannot start {python}: {error.strerror}.\nGive a Python program as `python`.") from None
        except subprocess.TimeoutExpired:
            raise InputError(
                f"{file} ran for over {FUNCTION_SECONDS} s.\nMake sure that importing it trains nothing."
            ) from None
        if not out.exists():
            raise InputError(_failure(file, done.stderr))
        with np.load(out) as archive:
            return dict(archive)


# Not `python probe.py`, which would put this folder's modules ahead of the user's own.
_BOOT = "import runpy, sys; sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"


def _failure(file: Path, errors: str) -> str:
    lines = errors.strip().splitlines() or ["it ended early"]
    cause = next((line for line in reversed(lines) if "Error" in line and not line.startswith(" ")), lines[-1])
    place = next((line.split(", ")[1] for line in reversed(lines) if f'File "{file}", line' in line), None)
    advice = (
        "Give the Python of the environment that you train in as `python`."
        if cause.startswith(("ModuleNotFoundError", "ImportError"))
        else "Check that it runs on this model as domain_randomize(model, rng)."
    )
    return f"{file} failed{f' at {place}' if place else ''}: {cause}\n{advice}"
