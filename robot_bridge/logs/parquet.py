"""The frames of a LeRobot dataset, from its Parquet files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.types import Array

MAX_FRAMES = 5_000_000
MAX_COLUMN_BYTES = 2**30
_COLUMNS = ("episode_index", "timestamp", "action", "observation.state")


class Frames(NamedTuple):
    episode: Array
    t: Array
    action: Array
    state: Array


def read_frames(folder: Path, actions: int, states: int) -> Frames:
    """Versions 2 and 3 differ in how they spread episodes over files, but not in their columns."""
    try:
        import pyarrow
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise InputError("LeRobot datasets need pyarrow.\nRun: pip install 'robot-bridge[lerobot]'") from None
    parts: list[Frames] = []
    room = MAX_FRAMES
    for path in sorted((folder / "data").glob("**/[!.]*.parquet")):
        try:
            with ParquetFile(path) as file:
                _check_size(file.metadata, room, max(actions, states), folder)
                table = file.read(_COLUMNS, use_threads=False)
            episode, t = (table[name].to_numpy().astype(float).reshape(len(table)) for name in _COLUMNS[:2])
            action, state = _vectors(table["action"], actions), _vectors(table["observation.state"], states)
        except (pyarrow.ArrowException, OSError, KeyError, ValueError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} does not hold LeRobot's columns {', '.join(_COLUMNS)}: {str(error)[:200]}"
                "\nIf it is cut off, or a Git LFS pointer, download it again."
            ) from None
        parts.append(Frames(episode, t, action, state))
        room -= len(t)
    if room == MAX_FRAMES:
        raise InputError(f"{folder} has no frames under data/.\nDownload the dataset's Parquet files too.")
    return Frames(*map(np.concatenate, zip(*parts, strict=True)))


def _vectors(column: Any, width: int) -> Array:
    return column.combine_chunks().flatten().to_numpy(False).astype(float).reshape(len(column), width)


def _check_size(metadata: Any, room: int, width: int, folder: Path) -> None:
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks: Sequence[Any] = [group.column(index) for group in groups for index in range(group.num_columns)]
    used = [chunk for chunk in chunks if chunk.path_in_schema.startswith(_COLUMNS)]
    values, size = sum(chunk.num_values for chunk in used), sum(chunk.total_uncompressed_size for chunk in used)
    if metadata.num_rows > room or values > room * (2 + 2 * width) or size > MAX_COLUMN_BYTES:
        raise InputError(f"{folder} has over the limit of {MAX_FRAMES:,} frames.\nUse a copy with fewer data files.")
