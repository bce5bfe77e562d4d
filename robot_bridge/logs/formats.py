"""The table of log formats, to which users can add their own."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from robot_bridge.logs import bam, lerobot, plain_csv, sage
from robot_bridge.logs.config import LogConfig
from robot_bridge.logs.log import Log
from robot_bridge.logs.reader import read_recording
from robot_bridge.logs.repairs import repaired
from robot_bridge.logs.saved_observations import read_saved_observations
from robot_bridge.logs.unpack import kind_suffix

Matcher = Callable[[Path], bool]
Reader = Callable[[Path, LogConfig], Iterable[Log]]


class LogFormat(NamedTuple):
    """One kind of log. See `register_log_format`."""

    description: str
    matches: Matcher
    read: Reader


def _files(*suffixes: str) -> Matcher:
    return lambda path: kind_suffix(path) in suffixes and not path.is_dir()


def _read_recording(path: Path, config: LogConfig) -> list[Log]:
    log = read_recording(path, config.named_robot).log()
    return [replace(log, load=config.bench_loads.only()) if config.bench_loads and log.load is None else log]


RECORDING = LogFormat("a recording (.mcap)", _files(".mcap"), _read_recording)
CSV = LogFormat("a CSV file", _files(".csv", ".tsv", ".txt"), plain_csv.read_csv)
FORMATS = [
    RECORDING,
    CSV,
    LogFormat("a LeRobot dataset", lerobot.is_dataset, lerobot.read_dataset),
    LogFormat("one of its .parquet files", _files(".parquet"), lerobot.read_file),
    LogFormat("a SAGE folder", sage.is_sage, sage.read_sage),
    LogFormat("a BAM log (.json)", _files(".json"), bam.read_bam),
    LogFormat("a Duck's robot_saved_obs.pkl", _files(".pkl"), read_saved_observations),
]


def register_log_format(description: str, matches: Matcher, read: Reader) -> None:
    """Let `load_logs`, and so `identify`, `replay` and `compare`, read another kind of log.

    The newest format is asked first. Its logs are mended and checked as the built-in formats' are.

    Args:
        description: What messages call it, such as `a JSON Lines log (.jsonl)`.
        matches: Whether a file or folder is of this kind. It is asked about every entry of a folder of logs.
        read: Returns the logs at a path, in radians and seconds. It raises `InputError` for a file that it cannot use.
    """
    FORMATS.insert(0, LogFormat(description, matches, lambda path, config: map(repaired, read(path, config))))


def find_format(path: Path) -> LogFormat | None:
    """The first format that claims `path`."""
    return next((kind for kind in FORMATS if kind.matches(path)), None)


def known_formats() -> str:
    """Every kind of log, for messages."""
    return f"{', '.join(kind.description for kind in FORMATS)}, or a folder of those"
