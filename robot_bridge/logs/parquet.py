"""The frames of a LeRobot dataset, from its Parquet files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robot_bridge.errors import InputError, install_advice
from robot_bridge.logs.checks import NotALog
from robot_bridge.types import Array

MAX_FRAMES = 5_000_000
MAX_VALUES = 14 * MAX_FRAMES  # As many as one arm has in that many frames.
MAX_COLUMN_BYTES = 2**30
_REQUIRED = ("timestamp", "action", "observation.state")
_EPISODE = "episode_index"


class Frames(NamedTuple):
    """A dataset's columns, one row a frame, in its own units."""

    episode: Array
    t: Array
    action: Array
    state: Array


def read_frames(paths: Sequence[Path], source: Path) -> Frames:
    """The frames of all of `paths`. Versions 2 and 3 spread episodes over files differently, but share the columns."""
    try:
        import pyarrow
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise InputError(f"LeRobot datasets need pyarrow.\n{install_advice('lerobot')}") from None
    parts: list[Frames] = []
    used = np.zeros(3, int)
    for path in paths:
        try:
            with ParquetFile(path) as file:
                columns = _columns(file.schema_arrow.names, path)
                used += _size(file.metadata, columns)
                if (used > (MAX_FRAMES, MAX_VALUES, MAX_COLUMN_BYTES)).any():
                    raise InputError(
                        f"{source} is over the limit of {MAX_FRAMES:,} frames of one arm.\nUse fewer of its data files."
                    )
                if file.metadata.num_rows:
                    parts.append(_frames(file.read(columns, use_threads=False)))
        except (pyarrow.ArrowException, OSError, ValueError, TypeError, AttributeError, OverflowError) as error:
            raise InputError(
                f"cannot read LeRobot's columns from {path}: {str(error)[:200]}"
                "\nIf it is cut off, or a Git LFS pointer, download it again."
            ) from None
    if not parts:
        raise InputError(f"{source} has no frames.\nDownload the dataset's Parquet files, which are under data/.")
    if len({(part.action.shape[1], part.state.shape[1]) for part in parts}) > 1:
        raise InputError(f"the files of {source} differ in how many joints they hold.\nUse one robot's at a time.")
    return Frames(*map(np.concatenate, zip(*parts, strict=True)))


def _columns(present: Sequence[str], path: Path) -> tuple[str, ...]:
    if missing := [name for name in _REQUIRED if name not in present]:
        raise NotALog(
            f"{path} lacks LeRobot's {', '.join(missing)}. Its columns are {', '.join(present)[:300]}."
            "\nGive a file from under a dataset's data/, or save the goals and positions as CSV."
        )
    return (*_REQUIRED, _EPISODE) if _EPISODE in present else _REQUIRED


def _frames(table: Any) -> Frames:
    def vectors(name: str) -> Array:
        lists = table[name].combine_chunks()
        values = lists.flatten().to_numpy(zero_copy_only=False).astype(float)
        return values.reshape(len(table), len(lists[0]))

    def scalars(name: str) -> Array:
        column = table[name].to_numpy()
        return (np.stack(column) if column.dtype == object else column).astype(float).reshape(len(table))

    episode = scalars(_EPISODE) if _EPISODE in table.column_names else np.zeros(len(table))
    return Frames(episode, scalars("timestamp"), vectors("action"), vectors("observation.state"))


def _size(metadata: Any, columns: tuple[str, ...]) -> tuple[int, int, int]:
    """A file's frames, and the values and bytes of `columns` once unpacked."""
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    used = [chunk for chunk in chunks if chunk.path_in_schema.startswith(columns)]
    return metadata.num_rows, sum(c.num_values for c in used), sum(c.total_uncompressed_size for c in used)
