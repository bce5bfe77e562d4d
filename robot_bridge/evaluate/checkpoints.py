"""The ONNX files that were named or lie in named folders, and those that training writes there later."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from time import monotonic, sleep

from robot_bridge.errors import InputError

MAX_CHECKPOINTS = 2000
POLL_SECONDS = 0.5
WEIGHTS_SUFFIXES = ".data", "_data"  # What exporters add to a file's name for its external weights.

Stamp = list[tuple[int, int]]


def find_checkpoints(paths: Sequence[Path]) -> list[Path]:
    """The ONNX files that are named or lie in named folders, each folder's in the order of their numbers."""
    found: dict[Path, Path] = {}
    for path in paths:
        inside = sorted(path.rglob("*.[oO][nN][nN][xX]"), key=_natural) if path.is_dir() else [path]
        for file in inside:
            if file == path or not file.name.startswith("."):
                found.setdefault(file.resolve(), file)
    if len(found) > MAX_CHECKPOINTS:
        raise InputError(f"there are {len(found)} policies, over the limit of {MAX_CHECKPOINTS}.\nName fewer.")
    return list(found.values())


def arrivals(paths: Sequence[Path], idle_timeout: float | None = None) -> Iterator[list[Path]]:
    """Files that are new or rewritten, once they have stopped changing; or none, to say that a file has gone.

    Ends once nothing has changed for `idle_timeout` seconds.
    """
    seen: dict[Path, Stamp] = {}
    before, idle_since = _stamps(paths), monotonic()
    while True:
        sleep(POLL_SECONDS)
        now = _stamps(paths)
        ready = [path for path, stamp in now.items() if stamp == before.get(path) and stamp != seen.get(path)]
        if ready or before.keys() - now.keys():
            seen |= {path: now[path] for path in ready}
            yield ready
        if ready or now != before:
            idle_since = monotonic()
        elif idle_timeout is not None and monotonic() - idle_since >= idle_timeout:
            return
        before = now


def _stamps(paths: Sequence[Path]) -> dict[Path, Stamp]:
    stamps = {}
    for path in find_checkpoints(paths):
        with suppress(OSError):  # Trainers delete old checkpoints.
            weights = filter(Path.exists, (Path(f"{path}{suffix}") for suffix in WEIGHTS_SUFFIXES))
            stamps[path] = [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, (path, *weights))]
    return stamps


def _natural(path: Path) -> list[str]:
    return [part.zfill(24) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]
