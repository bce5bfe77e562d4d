"""Finds the logs under the paths that a user gives, and reads each in its format."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Unpack

from robot_bridge.errors import InputError
from robot_bridge.logs import sage
from robot_bridge.logs.bench_weights import LOADS_FILE
from robot_bridge.logs.checks import NotALog
from robot_bridge.logs.config import LogConfig, LogOptions, with_log_options
from robot_bridge.logs.formats import CSV, RECORDING, find_format, known_formats
from robot_bridge.logs.log import Log
from robot_bridge.logs.unpack import kind_suffix
from robot_bridge.types import Progress, StrPath, no_progress

MAX_SAMPLES = 60_000_000  # Rows times joints, over all logs.


def load_logs(
    paths: StrPath | Iterable[StrPath],
    config: LogConfig | None = None,
    *,
    progress: Progress = no_progress,
    **options: Unpack[LogOptions],
) -> list[Log]:
    """Every log under `paths`, in radians and seconds, all of one robot and each with a name of its own.

    Args:
        paths: Each is a log file, a log folder, or a folder of those.
        config: What the logs do not say themselves.
        progress: Called as they are read.
        **options: Fields of `LogConfig`, one by one.
    """
    config = with_log_options(config, options)
    given = as_paths(paths)
    found = log_paths(given)
    logs: list[Log] = []
    skipped: list[tuple[Path, NotALog]] = []
    samples = 0
    for done, path in enumerate(found, 1):
        try:
            read = [_as_stated(log, config) for log in _read(path, config)]
        except NotALog as error:
            if path in given:
                raise
            skipped.append((path, error))
            continue
        logs += read
        if (samples := samples + sum(log.goal.size for log in read)) > MAX_SAMPLES:
            raise InputError(f"the logs hold over the limit of {MAX_SAMPLES:,} joint readings.\nUse fewer of them.")
        progress("Reading logs", done / len(found))
    # Profiles and other JSON files often lie beside logs, and need no mention.
    left_out = [(path, error) for path, error in skipped if kind_suffix(path) != ".json"]
    if not logs and skipped:
        raise (left_out or skipped)[0][1]
    if not logs:
        raise InputError(f"no log was given.\nGive `logs`: {known_formats()}.")
    _check_one_robot(logs)
    first = logs[0].noted(*(f"{path} is not a log, and was left out." for path, _ in left_out))
    return _named_apart([first, *logs[1:]])


def as_paths(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    """One path or several, as a list."""
    return [Path(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]


def log_paths(given: Iterable[Path]) -> list[Path]:
    """The log files and log folders that `given` stand for, once each."""
    return list({os.path.realpath(entry): entry for path in given for entry in _entries(path)}.values())


def protect_inputs(results: Iterable[Path], inputs: Iterable[StrPath | None], config: LogConfig) -> None:
    """Raise if one of `results` is among a command's `inputs`, or the files that `config` names."""
    robot = config.named_robot
    files = [*inputs, config.calibration, config.loads]
    if robot:
        files += [robot.mjcf, robot.source]
    existing = [Path(file) for file in files if file is not None and Path(file).is_file()]
    for path in filter(Path.exists, results):
        if any(map(path.samefile, existing)):
            raise InputError(f"the results would replace {path}, which is one of the inputs.\nChoose another place.")


def is_recording(path: Path) -> bool:
    """Whether `path` can only be one of our own recordings, which users may give any name."""
    return not path.is_dir() and find_format(path) in (RECORDING, None)


def _read(path: Path, config: LogConfig) -> Iterable[Log]:
    if kind := find_format(path):
        return kind.read(path, config)
    try:
        return RECORDING.read(path, config)
    except NotALog:
        raise NotALog(f"{path} is not a log that we can read.\nGive {known_formats()}.") from None


def _as_stated(log: Log, config: LogConfig) -> Log:
    """`log` with the supply and rate that the user gave, unless it measured its own."""
    if config.supply and log.voltage is None:
        log = replace(log, supply_voltage=config.supply)
    if config.fps:
        if log.nominal_rate is None:
            raise InputError(f"{log.source} has times that were read off a clock.\nLeave `fps` out.")
        stretch = log.nominal_rate / config.fps
        log = replace(log, t=log.t * stretch, goal_t=log.goal_t * stretch, nominal_rate=config.fps)
    return log


def _entries(path: Path) -> list[Path]:
    """The logs that `path` stands for. Deeper folders are left alone, lest training and validation sets be mixed."""
    try:
        if not path.exists():
            raise InputError(f"{path} does not exist.\nCheck the path.")
        if not path.is_dir():
            return [path.parent if path.name in sage.FILES else path]
        if find_format(path):
            return [path]
        children = sorted(child for child in path.iterdir() if not child.name.startswith("."))
        if entries := [child for child in children if _may_be_a_log(child)]:
            return entries
        folders = [str(child) for child in children if child.is_dir()]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.\nCheck the path.") from None
    if folders:
        raise InputError(f"{path} holds no logs.\nName the folders inside it that you mean, such as {folders[0]}.")
    raise InputError(f"{path} holds no logs.\nGive {known_formats()}.")


def _may_be_a_log(entry: Path) -> bool:
    """Text files in a folder are more often notes, so they are read as CSV only when named."""
    kind = find_format(entry)
    return kind is not None and not (kind is CSV and (entry.name == LOADS_FILE or kind_suffix(entry) == ".txt"))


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
