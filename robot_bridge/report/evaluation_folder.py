"""The folder that holds an evaluation's results: its page, spreadsheet and JSON, and any traces and videos."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
from pydantic import BaseModel, ValidationError

from robot_bridge.errors import InputError
from robot_bridge.evaluate.evaluator import PolicyTest
from robot_bridge.evaluate.metrics import step_times
from robot_bridge.evaluate.result import EvaluateResult
from robot_bridge.evaluate.scored_runs import ScoredRun
from robot_bridge.evaluate.session import unique_name
from robot_bridge.evaluate.trace import Trace
from robot_bridge.evaluate.video import RunFilmer
from robot_bridge.outputs import Content, require_free, write_results
from robot_bridge.report.animation import animation_of
from robot_bridge.report.evaluation import evaluation_page
from robot_bridge.report.spreadsheet import csv_text
from robot_bridge.types import Progress

PAGE, SPREADSHEET, DOCUMENT = MAIN_FILES = "evaluation.html", "evaluation.csv", "evaluation.json"
TRACES_AND_VIDEOS = "traces/*/*.csv", "videos/*.gif"
MAX_VIDEOS = 8
MAX_TRACED_SECONDS = 5000  # A set of results is held in memory until it is written: 0.2 MB a second for a Duck.
LONGEST_NAME = 150


class EvaluationFolder:
    """Writes an evaluation as one set of files, and again whenever it changes.

    It replaces what it wrote itself, if nobody has changed that since, and any other file only with `overwrite`.

    Args:
        path: The folder.
        scene: The model that the runs are simulated in, for the page to draw.
        overwrite: Whether to replace an earlier evaluation, with its traces and videos.
        traces: Whether to write the torques of each policy's first run in each world.
        camera: Films the best policy, if given.
        progress: Is told how far the filming is.
    """

    def __init__(
        self,
        path: Path,
        scene: mujoco.MjSpec,
        overwrite: bool,
        traces: bool,
        camera: RunFilmer | None,
        progress: Progress,
    ) -> None:
        self._path, self._overwrite, self._traces = path, overwrite, traces
        self._scene, self._camera, self._progress = scene, camera, progress
        self._file_names: dict[str, str] = {}
        self._traced: set[PolicyTest] = set()
        self._stamps: dict[Path, tuple[int, int] | None] = {}
        self._last_set = _earlier_traces_and_videos(path) if overwrite else []

    def require_room(self, tests: Sequence[PolicyTest]) -> None:
        """Raise InputError if the traces and videos of these policies could not be written. Call it before the runs."""
        traced = [(test, file) for test in tests for file in self._trace_files(test)]
        if sum(test.runs.episode.duration for test, _ in traced) > MAX_TRACED_SECONDS:
            raise InputError(
                f"the traces would be over the limit of {MAX_TRACED_SECONDS} s in all.\n"
                "Leave out `traces`, or use fewer policies or scenarios."
            )
        videos = [file for test in tests for file in self._video_files(test)]
        self._require_ours([*(file for _, file in traced), *videos])

    def write(self, result: EvaluateResult | None, tests: Mapping[str, PolicyTest], film: bool = False) -> None:
        """Write `result`, and note the files in it. None removes the last results, whose verdict must not stand."""
        if result is None and not self._stamps:
            return
        files: dict[Path, Content] = {}
        now: list[Path] = []
        if result:
            best = tests[result.best] if result.best and tests[result.best].rows else None
            videos = dict(self._videos(best)) if best and film else {}
            traces = [file for test in tests.values() for file in self._trace_files(test)]
            now = [*(self._path / name for name in MAIN_FILES), *traces, *videos]
            result.report, result.files = str(self._path / PAGE), list(map(str, now))
            links = [file.relative_to(self._path).as_posix() for file in videos]
            animation = animation_of(best, self._scene) if best else None
            files = {
                self._path / PAGE: evaluation_page(result, best.torques if best else {}, animation, links),
                self._path / SPREADSHEET: _rows_text(result.rows),
                self._path / DOCUMENT: result,
                **videos,
            }
            for test in set(tests.values()) - self._traced:
                files.update(self._torques(test))
        self._require_ours(files)
        outdated = [file for file in set(self._last_set) - set(now) if self._overwrite or self._is_ours(file)]
        written = write_results(files | dict.fromkeys(outdated), overwrite=True)
        self._stamps |= {file: _stamp(file) for file in written}
        self._last_set, self._traced = now, set(tests.values())

    def _require_ours(self, files: Iterable[Path]) -> None:
        require_free([file for file in files if not self._is_ours(file)], self._overwrite)

    def _is_ours(self, file: Path) -> bool:
        return file in self._stamps and self._stamps[file] == _stamp(file)

    def _trace_files(self, test: PolicyTest) -> list[Path]:
        runs = test.first_runs().planned if self._traces else []
        return [self._path / "traces" / self._name(test.name) / f"{self._name(run.world)}.csv" for run in runs]

    def _video_files(self, test: PolicyTest) -> list[Path]:
        runs = test.first_runs().planned[:MAX_VIDEOS] if self._camera else []
        return [self._path / "videos" / f"{self._name(run.world)}.gif" for run in runs]

    def _name(self, label: str) -> str:
        """A policy's or a world's name, made fit for a file."""
        if label not in self._file_names:
            plain = re.sub(r"[^\w.,=+-]+", "_", label).strip(".")[-LONGEST_NAME:] or "_"
            self._file_names[label] = unique_name(plain, self._file_names.values(), "-")
        return self._file_names[label]

    def _torques(self, test: PolicyTest) -> Iterator[tuple[Path, str]]:
        if files := self._trace_files(test):
            traces = (batch.trace() for batch in test.first_runs().batches())
            texts = (_torques_text(trace, robot) for trace in traces for robot in range(len(trace.torque)))
            yield from zip(files, texts, strict=True)

    def _videos(self, test: PolicyTest) -> Iterator[tuple[Path, bytes]]:
        if self._camera is None:
            return
        files, runs = self._video_files(test), test.first_runs()
        trace = replace(runs, planned=runs.planned[: len(files)]).trace()
        for robot, file in enumerate(files):
            self._progress("Filming", robot / len(files))
            yield file, self._camera.film(trace, robot)


class _FileList(BaseModel):
    """What an earlier evaluation's JSON says that it wrote."""

    report: Path
    files: list[Path]


def _earlier_traces_and_videos(folder: Path) -> list[Path]:
    """Only those that the earlier JSON lists and that lie in this folder, whatever else it may say."""
    try:
        earlier = _FileList.model_validate_json((folder / DOCUMENT).read_bytes())
    except (OSError, ValidationError):
        return []
    listed = set(earlier.files)
    found = (file for pattern in TRACES_AND_VIDEOS for file in folder.glob(pattern))
    return [file for file in found if earlier.report.parent / file.relative_to(folder) in listed]


def _stamp(file: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = file.lstat()
        return status.st_size, status.st_mtime_ns
    return None


def _rows_text(rows: Sequence[ScoredRun]) -> str:
    fields = [name for name in ScoredRun.model_fields if name != "joints"]
    flat = [
        {name: getattr(row, name) for name in fields}
        | {f"{joint}.{name}": share for joint, use in row.joints.items() for name, share in use}
        for row in rows
    ]
    return csv_text(list(flat[0]) if flat else fields, (list(row.values()) for row in flat))


def _torques_text(trace: Trace, robot: int) -> str:
    names = [f"{joint}.{kind}" for kind in ("torque", "shaft_torque") for joint in trace.robot.joint_names]
    t = step_times(trace, robot)
    torques = [signal[robot, : len(t)] for signal in (trace.torque, trace.shaft_torque)]
    return csv_text(["t", *names], np.column_stack([t, *torques]))
