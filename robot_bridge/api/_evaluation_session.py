"""The checkpoints that one `evaluate` has tested, and the folder that holds their results."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from robot_bridge.errors import InputError
from robot_bridge.evaluate.checkpoints import arrivals
from robot_bridge.evaluate.evaluation import Evaluation, Evaluator, Tested
from robot_bridge.evaluate.scoring import Row
from robot_bridge.evaluate.trials import Job
from robot_bridge.evaluate.video import Camera
from robot_bridge.files import fresh_path, make_folder, write_atomically, write_document
from robot_bridge.policy.network import Network
from robot_bridge.policy.policy import Policy
from robot_bridge.report.evaluation import write_report, write_rows, write_torques
from robot_bridge.types import Progress, StrPath

MAX_VIDEOS = 8
RESULTS = "evaluation.html", "evaluation.csv", "evaluation.json"


@dataclass
class EvaluationSession:
    evaluator: Evaluator
    load: Callable[[Path | Policy], Policy]
    run: Callable[[list[Job], Callable[[Job, list[Row] | InputError], None]], None]
    paths: Sequence[Path]
    watching: bool
    out: StrPath | None
    traces: bool
    camera: Camera | None
    progress: Progress
    notify: Callable[[str], None]
    notify_once: Callable[[str], object]
    announcements: dict[str, str] = field(default_factory=dict)  # The first for each built-in contract.
    names: dict[Path | Policy, str] = field(default_factory=dict)
    file_names: dict[str, str] = field(default_factory=dict)
    tested: dict[str, Tested] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    trace_files: dict[str, list[Path]] = field(default_factory=dict)  # By policy.
    written: list[Path] = field(default_factory=list)
    interrupted: bool = False

    @functools.cached_property
    def folder(self) -> Path:
        folder = Path(self.out) if self.out else fresh_path("evaluate")
        make_folder(folder)
        return folder

    def test(self, entries: Sequence[Path | Policy]) -> None:
        self._name(entries)
        for name in [self.names[entry] for entry in entries if self.names[entry] in self.tested]:
            del self.tested[name]
            for file in self.trace_files.pop(name, ()):
                file.unlink(missing_ok=True)
            self.notify(f"{name} has changed, so its results are dropped.")
        prepared: dict[Job, tuple[Path | Policy, Tested]] = {}
        for entry in entries:
            try:
                one = self.evaluator.prepare(self._policy(entry))
                prepared[one.job] = entry, one
            except InputError as error:
                self._skip(entry, error)

        def finished(job: Job, rows: list[Row] | InputError) -> None:
            entry, one = prepared[job]
            if isinstance(rows, InputError):
                self._skip(entry, InputError(f"{job.policy.name} cannot be simulated: {rows}"))
                return
            self.skipped.pop(job.policy.name, None)
            self.tested[job.policy.name] = replace(one, rows=rows)
            if self.traces:
                self._write_traces(one)

        if prepared:
            make_folder(self.folder)
            self.run(list(prepared), finished)

    def watch(self, patience: float | None) -> Evaluation:
        if missing := [path for path in self.paths if not path.exists()]:
            raise InputError(f"{missing[0]} does not exist.\nName the folder that training writes checkpoints to.")
        self.notify(f"Watching for checkpoints; results go to {self.folder}. Ctrl-C ends it.")
        try:
            for arrived in arrivals(self.paths, patience):
                self.test(arrived)
                if result := self._rewrite():
                    new = {self.names[path] for path in arrived}
                    for entry in (entry for entry in result.readiness if entry.policy in new):
                        self.notify(f"{entry.reason} Best so far: {result.best} ({result.verdict}).")
        except KeyboardInterrupt:
            self.interrupted = True
            if (result := self._rewrite()) is None:  # Before any filming, which a second Ctrl-C may cut short.
                raise
            if self.camera is None:
                return result
        return self.result()

    def result(self, film: bool = True) -> Evaluation:
        if not self.tested:
            why = next(iter(self.skipped.values()), "Name an ONNX file, or a folder that holds some.")
            raise InputError(f"there is no policy to test in {', '.join(map(str, self.paths))}.\n{why}")
        result = self.evaluator.conclude(list(self.tested.values()))
        source = next(entry for entry, name in self.names.items() if name == result.best)
        if isinstance(source, Path) and not source.exists():
            gone = f"{source} has been deleted since it was tested."
            result.reason += f" {gone}"
            self.notify_once(f"The best checkpoint is gone: {gone}")
        best = self.tested[result.best].first_runs()
        report, table, document = self.written = [self.folder / name for name in RESULTS]
        traces = (file for files in self.trace_files.values() for file in files)
        result.files = [str(file) for file in (*self.written, *traces, *(self._film(best) if film else ()))]
        result.skipped, result.report, result.interrupted = dict(self.skipped), str(report), self.interrupted
        write_rows(table, result.rows)
        write_report(report, result, replace(best, trials=best.trials[:1]).trace())
        write_document(document, result)
        return result

    def _rewrite(self) -> Evaluation | None:
        """With no policy left, the last verdict must not stand."""
        if self.tested:
            return self.result(film=False)
        while self.written:
            self.written.pop().unlink(missing_ok=True)
        return None

    def _policy(self, entry: Path | Policy) -> Policy:
        policy = replace(self.load(entry), name=self.names[entry])
        if isinstance(entry, Path) and isinstance(policy.network, Network):
            try:
                policy = replace(policy, network=policy.network.detached())  # Trainers replace and delete files.
            except InputError:
                if not entry.exists():  # The onnx package refuses some files that run well, such as linked weights.
                    raise
        if policy.announcement:
            self.notify_once(self.announcements.setdefault(policy.source, policy.announcement))
        return policy

    def _skip(self, entry: Path | Policy, error: InputError) -> None:
        """A bad file is an error if it was named itself, while one in a folder, or being watched, is skipped."""
        if isinstance(entry, Policy) or (entry in self.paths and not self.watching):
            raise error
        self.skipped[self.names[entry]] = str(error)
        self.notify(f"Skipped {self.names[entry]}: {error}")

    def _name(self, entries: Sequence[Path | Policy]) -> None:
        """By file name, or by path where others have that name, or may yet come with it in another folder."""
        counts = Counter(entry.name for entry in entries)
        for entry in (entry for entry in entries if entry not in self.names):
            by_path = isinstance(entry, Path) and (
                counts[entry.name] > 1 or (self.watching and list(self.paths) not in ([entry], [entry.parent]))
            )
            self.names[entry] = _unlike(self.names.values(), str(entry) if by_path else entry.name, " ")

    def _file_name(self, label: str) -> str:
        if label not in self.file_names:
            plain = re.sub(r"[^\w.,=+-]+", "_", label).strip(".")[-150:] or "_"
            self.file_names[label] = _unlike(self.file_names.values(), plain, "-")
        return self.file_names[label]

    def _write_traces(self, tested: Tested) -> None:
        name = tested.job.policy.name
        folder, files = self.folder / "traces" / self._file_name(name), self.trace_files.setdefault(name, [])
        for job in tested.first_runs().batches():
            trace = job.trace()
            for index, trial in enumerate(job.trials):
                files.append(write_torques(folder / f"{self._file_name(trial.world)}.csv", trace, index))

    def _film(self, job: Job) -> list[Path]:
        if self.camera is None:
            return []
        job = replace(job, trials=job.trials[:MAX_VIDEOS])
        trace, files = job.trace(), []
        for index, trial in enumerate(job.trials):
            self.progress("Filming", index / len(job.trials))
            path = self.folder / "videos" / f"{self._file_name(trial.world)}.gif"
            files.append(write_atomically(path, self.camera.film(trace, index)))
        return files


def _unlike(taken: Iterable[str], name: str, separator: str) -> str:
    """`name`, numbered if it is taken. Some file systems ignore letter case."""
    folded = set(map(str.casefold, taken))
    numbered = (f"{name}{separator}{number}" for number in range(2, len(folded) + 2))
    return next(option for option in (name, *numbered) if option.casefold() not in folded)
