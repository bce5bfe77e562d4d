"""Finds the logs under the paths that a user gives, and reads each with its importer."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from os import PathLike
from pathlib import Path

from robot_bridge.errors import InputError
from robot_bridge.logs import lerobot, sage
from robot_bridge.logs.bam import read_bam
from robot_bridge.logs.bench_weights import loads_beside, read_loads
from robot_bridge.logs.checks import NotALog
from robot_bridge.logs.log import Log
from robot_bridge.logs.plain_csv import read_csv
from robot_bridge.logs.reader import read_recording
from robot_bridge.logs.units import parse_units
from robot_bridge.logs.unpack import kind_suffix
from robot_bridge.robot.description import Robot, load_robot
from robot_bridge.types import Progress, StrPath, no_progress

MAX_SAMPLES = 60_000_000  # Rows times joints, over all logs.
_SUFFIXES = (".mcap", ".json", ".csv", ".tsv")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_KINDS = "a recording (.mcap), a BAM log (.json), a CSV file, a SAGE folder, a LeRobot dataset, or a folder of those"


def load_logs(
    paths: StrPath | Iterable[StrPath],
    *,
    robot: StrPath | Robot | None = None,
    loads: StrPath | None = None,
    calibration: StrPath | None = None,
    units: str | None = None,
    progress: Progress = no_progress,
) -> list[Log]:
    """Every log under `paths`, all of one robot and each with a name of its own.

    A path is a log file, a log folder, or a folder of those. `units` is text such as `deg` or `counts,ms`.
    """
    importer = _Importer(robot, loads, calibration, units)
    given = [Path(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]
    found = list({entry.resolve(): entry for path in given for entry in _entries(path)}.values())
    logs: list[Log] = []
    skipped: list[tuple[Path, NotALog]] = []
    samples = 0
    for done, path in enumerate(found, 1):
        try:
            read = importer.read(path)
        except NotALog as error:
            if path in given:
                raise
            skipped.append((path, error))
            continue
        logs += read
        if (samples := samples + sum(log.goal.size for log in read)) > MAX_SAMPLES:
            raise InputError(f"the logs hold over the limit of {MAX_SAMPLES:,} joint readings.\nUse fewer of them.")
        progress("Reading logs", done / len(found))
    if not logs:
        raise skipped[0][1] if skipped else InputError(f"no log was given.\nGive --log with {_KINDS}.")
    _check_one_robot(logs)
    notes = tuple(f"{path} is not a log, and was left out." for path, _ in skipped if kind_suffix(path) != ".json")
    return _named_apart([replace(logs[0], notes=logs[0].notes + notes), *logs[1:]])


def is_recording(path: Path) -> bool:
    """Whether `path` can only be one of our own recordings, which users may give any name."""
    return not path.is_dir() and kind_suffix(path) not in (".json", *_TABLE_SUFFIXES)


class _Importer:
    def __init__(
        self, robot: StrPath | Robot | None, loads: StrPath | None, calibration: StrPath | None, units: str | None
    ) -> None:
        self._robot = load_robot(robot) if robot else None
        self._loads = read_loads(loads) if loads else None
        self._calibration = calibration
        self._units = parse_units(units)
        self._read_loads = cache(read_loads)

    def read(self, path: Path) -> list[Log]:
        if sage.is_sage(path):
            return [sage.read_sage(path, self._robot)]
        if lerobot.is_lerobot(path):
            return lerobot.read_lerobot(path, self._robot, self._units.angle, self._calibration)
        suffix = kind_suffix(path)
        if suffix == ".json":
            beside = None if self._loads else loads_beside(path)
            return [read_bam(path, self._robot, self._read_loads(beside) if beside else self._loads)]
        if suffix in _TABLE_SUFFIXES:
            return [read_csv(path, self._robot, self._units, self._loads, self._calibration)]
        try:
            log = read_recording(path, self._robot).log()
        except NotALog:
            raise NotALog(f"{path} is not a log that we can read.\nGive {_KINDS}.") from None
        return [replace(log, load=self._loads.only()) if self._loads and log.load is None else log]


def _entries(path: Path) -> list[Path]:
    """The logs that `path` stands for. Deeper folders are left alone, lest training and validation sets be mixed."""
    try:
        if not path.exists():
            raise InputError(f"{path} does not exist.\nCheck the path.")
        if not path.is_dir():
            return [path.parent if path.name in sage.FILES else path]
        if _is_log(path):
            return [path]
        children = sorted(child for child in path.iterdir() if not child.name.startswith("."))
        if entries := [child for child in children if _is_log(child)]:
            return entries
        folders = [str(child) for child in children if child.is_dir()]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.\nCheck the path.") from None
    advice = f"Name the folders inside it that you mean, such as {folders[0]}" if folders else f"Give {_KINDS}"
    raise InputError(f"{path} holds no logs.\n{advice}.")


def _is_log(path: Path) -> bool:
    if path.is_dir():
        return sage.is_sage(path) or lerobot.is_lerobot(path)
    return kind_suffix(path) in _SUFFIXES and path.name != "loads.csv"


def _check_one_robot(logs: list[Log]) -> None:
    first = logs[0]
    if other := next((log for log in logs if log.robot.source != first.robot.source), None):
        raise InputError(
            f"{first.source} is a log of the {first.robot.title}, and {other.source} of the {other.robot.title}."
            "\nUse the logs of one robot at a time."
        )


def _named_apart(logs: list[Log]) -> list[Log]:
    """Names become file names, so a second `recording` is `recording-2`."""
    taken = {log.name.casefold() for log in logs}
    seen: Counter[str] = Counter()
    named = []
    for log in logs:
        key, name = log.name.casefold(), log.name
        seen[key] += 1
        while seen[key] > 1 and (name := f"{log.name}-{seen[key]}").casefold() in taken:
            seen[key] += 1
        named.append(replace(log, name=name))
    return named
