"""`evaluate`: test policies across worlds and unseen plants."""

import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from robot_bridge.errors import InputError
from robot_bridge.evaluate.checkpoints import arrivals, find_checkpoints
from robot_bridge.evaluate.evaluation import Evaluation, Evaluator, Plan, Tested
from robot_bridge.evaluate.subject import load_subject
from robot_bridge.evaluate.trials import Job, run_jobs
from robot_bridge.evaluate.video import Camera, open_camera
from robot_bridge.evaluate.worlds import parse_sweep, parse_world
from robot_bridge.files import fresh_path, make_folder, write_atomically, write_document
from robot_bridge.physics.fleet import fleet_spec
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.loading import load_policy
from robot_bridge.policy.policy import Policy
from robot_bridge.profile.profile import Profile
from robot_bridge.profile.ranges import Ranges
from robot_bridge.report.evaluation import write_report, write_rows, write_torques
from robot_bridge.robot.description import Robot
from robot_bridge.types import Progress, StrPath, no_progress

MAX_VIDEOS = 8


def evaluate(
    policies: StrPath | Policy | Sequence[StrPath | Policy],
    *,
    profile: StrPath | Profile | None = None,
    model: StrPath | None = None,
    robot: StrPath | Robot | None = None,
    ranges: StrPath | Ranges | None = None,
    sweeps: Sequence[str] = (),
    worlds: Sequence[str] = (),
    plants: int | None = None,
    commands: Mapping[str, Any] | None = None,
    duration: float = 5.0,
    settle: float | None = None,
    contract: StrPath | Contract | None = None,
    rate: float | None = None,
    sensitivity: bool = True,
    tolerance: float | None = None,
    rated_torque: float | None = None,
    allow_table: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    dask: Any = None,
    watch: bool = False,
    patience: float | None = None,
    traces: bool = False,
    video: bool = False,
    out: StrPath | None = None,
    progress: Progress = no_progress,
    notify: Callable[[str], None] = lambda message: None,
) -> Evaluation:
    """Test ONNX files, folders of them or Policy objects, and write the results to the folder `out`.

    `sweeps` and `worlds` are texts as on the command line. `dask` is a scheduler's address or a `distributed.Client`.
    With `watch` it returns on Ctrl-C, or once no checkpoint has come for `patience` seconds.
    """
    given = [policies] if isinstance(policies, str | os.PathLike | Policy) else list(policies)
    paths = [Path(entry) for entry in given if not isinstance(entry, Policy)]
    named = [*(world for text in sweeps for world in parse_sweep(text)), *map(parse_world, worlds)]
    plan = Plan(
        named, plants, commands or {}, duration, settle, seed, sensitivity, tolerance, rated_torque, allow_table
    )
    subject, tell = load_subject(profile, model, robot, ranges), functools.cache(notify)
    with ExitStack() as stack:
        session = _Session(
            Evaluator(subject, plan, tell),
            load=lambda entry: load_policy(entry, contract, rate=rate, robot=subject.robot),
            run=lambda batch: run_jobs(batch, jobs, dask, progress),
            folder=Path(out) if out else fresh_path("evaluate"),
            traces=traces,
            camera=stack.enter_context(open_camera(fleet_spec(subject.robot, mjcf=subject.mjcf))) if video else None,
            progress=progress,
            notify=tell,
        )
        if watch:
            return session.watch(paths, patience)
        session.test([*(entry for entry in given if isinstance(entry, Policy)), *find_checkpoints(paths)], paths)
        return session.result(paths)


@dataclass
class _Session:
    """The policies that have been tested so far, and the folder that holds their results."""

    evaluator: Evaluator
    load: Callable[[Path | Policy], Policy]
    run: Callable[[list[Job]], list[Any]]
    folder: Path
    traces: bool
    camera: Camera | None
    progress: Progress
    notify: Callable[[str], object]  # Says each thing once.
    announcements: dict[str, str] = field(default_factory=dict)  # The first for each built-in contract.
    names: dict[Path | Policy, str] = field(default_factory=dict)
    tested: dict[str, Tested] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    trace_files: dict[Path, None] = field(default_factory=dict)

    def test(self, entries: Sequence[Path | Policy], required: Sequence[Path]) -> list[Tested]:
        """A bad file is an error if it was named itself, while one in a folder is skipped."""
        prepared = []
        for entry in entries:
            name = self._name(entry)
            try:
                policy = replace(self.load(entry), name=name)
                prepared.append(self.evaluator.prepare(policy))
            except InputError as error:
                if isinstance(entry, Policy) or entry in required:
                    raise
                self.skipped[name] = str(error)
                self.notify(f"Skipped {name}: {error}")
            else:
                self.skipped.pop(name, None)
                if policy.announcement:
                    self.notify(self.announcements.setdefault(policy.source, policy.announcement))
        if not prepared:
            return []
        make_folder(self.folder)
        rows = self.run([one.job for one in prepared])
        done = [replace(one, rows=own) for one, own in zip(prepared, rows, strict=True)]
        self.tested |= {one.job.policy.name: one for one in done}
        for one in done if self.traces else ():
            self._write_traces(one)
        return done

    def watch(self, paths: Sequence[Path], patience: float | None) -> Evaluation:
        if missing := [path for path in paths if not path.exists()]:
            raise InputError(f"{missing[0]} does not exist.\nName the folder that training writes checkpoints to.")
        make_folder(self.folder)
        self.notify(f"Watching for checkpoints; results go to {self.folder}. Ctrl-C ends it.")
        try:
            for arrived in arrivals(paths, patience):
                if done := {one.job.policy.name for one in self.test(arrived, ())}:
                    result = self.result(paths, film=False)
                    for entry in (entry for entry in result.readiness if entry.policy in done):
                        self.notify(f"{entry.reason} Best so far: {result.best} ({result.verdict}).")
        except KeyboardInterrupt:
            if not self.tested:
                raise
            return self.result(paths, film=False).model_copy(update={"interrupted": True})
        return self.result(paths)

    def result(self, paths: Sequence[Path], film: bool = True) -> Evaluation:
        if not self.tested:
            why = next(iter(self.skipped.values()), "Name an ONNX file, or a folder that holds some.")
            raise InputError(f"there is no policy to test in {', '.join(map(str, paths))}.\n{why}")
        result = self.evaluator.conclude(list(self.tested.values()))
        best = self.tested[result.best].first_runs()
        report, table, document = (
            self.folder / name for name in ("evaluation.html", "evaluation.csv", "evaluation.json")
        )
        files = [report, table, document, *self.trace_files, *(self._film(best) if film else ())]
        result.skipped, result.report, result.files = dict(self.skipped), str(report), [str(file) for file in files]
        write_rows(table, result.rows)
        write_report(report, result, replace(best, trials=best.trials[:1]).trace())
        write_document(document, result)
        return result

    def _name(self, entry: Path | Policy) -> str:
        """Its file name, unless another has that."""
        longer = f"{entry.name} {len(self.names) + 1}" if isinstance(entry, Policy) else str(entry)
        return self.names.setdefault(entry, longer if entry.name in self.names.values() else entry.name)

    def _write_traces(self, tested: Tested) -> None:
        for job in tested.first_runs().batches():
            trace = job.trace()
            for index, trial in enumerate(job.trials):
                path = self.folder / "traces" / _file_name(job.policy.name) / f"{_file_name(trial.world)}.csv"
                self.trace_files[write_torques(path, trace, index)] = None

    def _film(self, job: Job) -> list[Path]:
        if self.camera is None:
            return []
        job = replace(job, trials=job.trials[:MAX_VIDEOS])
        trace, files = job.trace(), []
        for index, trial in enumerate(job.trials):
            self.progress("Filming", index / len(job.trials))
            path = self.folder / "videos" / f"{_file_name(trial.world)}.gif"
            files.append(write_atomically(path, self.camera.film(trace, index)))
        return files


def _file_name(label: str) -> str:
    return re.sub(r"[^\w.,=+-]+", "_", label).strip(".")[-150:]
