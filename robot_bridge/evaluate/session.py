"""The policies that one evaluation has tested, kept up to date as training writes, replaces and deletes them."""

import functools
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from robot_bridge.errors import InputError
from robot_bridge.evaluate.batches import FinishedRuns, PolicyRuns, Workers
from robot_bridge.evaluate.checkpoints import arrivals
from robot_bridge.evaluate.evaluator import Evaluator, PolicyTest
from robot_bridge.evaluate.result import EvaluateResult, conclude
from robot_bridge.policy.network import Network
from robot_bridge.policy.policy import Policy

logger = logging.getLogger(__name__)

Source = Path | Policy
"""An ONNX file, or a policy that is loaded already."""


class EvaluationSession:
    """Tests policies, and keeps the latest test of each under a name of its own.

    Args:
        evaluator: Plans each policy's runs.
        load: Gives a source's policy.
        workers: Simulate the runs.
        paths: The files and folders that the user named.
        watching: Whether more files may come.

    Attributes:
        tests: The policies that are done, by name.
        skipped: Why each of the others could not be tested.
        interrupted: Whether Ctrl-C ended the watching.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        load: Callable[[Source], Policy],
        workers: Workers,
        paths: Sequence[Path],
        watching: bool,
    ) -> None:
        self._evaluator, self._load, self._workers = evaluator, load, workers
        self._paths, self._watching = list(paths), watching
        self._sources: dict[str, Source] = {}
        self._names: dict[Source, str] = {}
        self._announced: set[str] = set()
        self._warn_once = functools.cache(logger.warning)
        self.tests: dict[str, PolicyTest] = {}
        self.skipped: dict[str, str] = {}
        self.interrupted = False

    def plan(self, sources: Sequence[Source]) -> list[PolicyTest]:
        """Load policies and plan their runs. Any earlier test of the same file is dropped."""
        self._name(sources)
        planned = []
        for name in map(self._names.__getitem__, sources):
            if self.tests.pop(name, None):
                logger.info("%s has changed, so its results are dropped.", name)
            try:
                planned.append(self._evaluator.plan(self._policy(name)))
            except InputError as error:
                self._skip(name, error)
        return planned

    def simulate(self, planned: Sequence[PolicyTest]) -> None:
        """Do the runs, and keep each policy's as soon as they are done."""
        by_runs = {test.runs: test for test in planned}

        def keep(runs: PolicyRuns, done: FinishedRuns | InputError) -> None:
            test = by_runs[runs]
            if isinstance(done, InputError):
                self._skip(test.name, InputError(f"{test.name} cannot be simulated: {done}"))
            else:
                self.skipped.pop(test.name, None)
                self.tests[test.name] = test.with_results(done)

        for test in planned:
            if test.refusal:
                keep(test.runs, FinishedRuns([], {}))
        self._workers.simulate([test.runs for test in planned if not test.refusal], keep)

    def watch(self, idle_timeout: float | None, publish: Callable[[EvaluateResult | None], object]) -> None:
        """Test each checkpoint that comes, until Ctrl-C or until none has come for `idle_timeout` seconds.

        `publish` gets the result after each change, or None when no policy is left.
        """
        if missing := [path for path in self._paths if not path.exists()]:
            raise InputError(f"{missing[0]} does not exist.\nName the folder that training writes checkpoints to.")
        try:
            for arrived in arrivals(self._paths, idle_timeout):
                self.simulate(self.plan(arrived))
                result = self.result() if self.tests else None
                publish(result)
                if result:
                    _log_news(result, {self._names[path] for path in arrived})
        except KeyboardInterrupt:
            self.interrupted = True
            publish(self.result() if self.tests else None)  # Before any filming, which a second Ctrl-C may cut short.
            if not self.tests:
                raise

    def result(self) -> EvaluateResult:
        """The conclusion from all that is done. Raises InputError if nothing is."""
        if not self.tests:
            why = next(iter(self.skipped.values()), "Name an ONNX file, or a folder that holds some.")
            raise InputError(f"there is no policy to test in {', '.join(map(str, self._paths))}.\n{why}")
        result = conclude(self._evaluator, [self.tests[name] for name in self._sources if name in self.tests])
        result.skipped, result.interrupted = dict(self.skipped), self.interrupted
        source = self._sources[result.best] if result.best else None
        result.best_file = str(source) if isinstance(source, Path) else None
        if isinstance(source, Path) and not source.exists():
            gone = f"{source} has been deleted since it was tested."
            result.reason += f" {gone}"
            self._warn_once(f"The best checkpoint is gone: {gone}")
        return result

    def _policy(self, name: str) -> Policy:
        source = self._sources[name]
        policy = replace(self._load(source), name=name)
        if isinstance(source, Path) and isinstance(policy.network, Network):
            try:
                policy = replace(policy, network=policy.network.detached())  # Trainers replace and delete files.
            except InputError:
                if not source.exists():  # The onnx package refuses some files that run well, such as linked weights.
                    raise
        if policy.announcement and policy.source not in self._announced:
            self._announced.add(policy.source)
            logger.info(policy.announcement)
        return policy

    def _skip(self, name: str, error: InputError) -> None:
        """A bad file is an error if it was named itself, while one in a folder, or being watched, is skipped."""
        source = self._sources[name]
        if isinstance(source, Policy) or (source in self._paths and not self._watching):
            raise error
        self.skipped[name] = str(error)
        logger.warning("Skipped %s: %s", name, error)

    def _name(self, sources: Sequence[Source]) -> None:
        """By file name, or by path where others have that name, or may yet come with it in another folder."""
        counts = Counter(source.name for source in sources)
        for source in (source for source in sources if source not in self._names):
            name = source.name
            if isinstance(source, Path):
                may_recur = self._watching and self._paths not in ([source], [source.parent])
                name = str(source) if counts[name] > 1 or may_recur else name
            self._names[source] = unique_name(name, self._sources, " ")
            self._sources[self._names[source]] = source


def unique_name(name: str, taken: Iterable[str], separator: str) -> str:
    """`name`, numbered if it is taken. Some file systems ignore letter case."""
    folded = set(map(str.casefold, taken))
    numbered = (f"{name}{separator}{number}" for number in range(2, len(folded) + 2))
    return next(option for option in (name, *numbered) if option.casefold() not in folded)


def _log_news(result: EvaluateResult, new: set[str]) -> None:
    standing = f" Best so far: {result.best} ({result.verdict})." if result.ranking else ""
    for entry in result.readiness:
        if entry.policy in new:
            logger.info("%s: %s%s", entry.verdict.upper(), entry.reason, standing)
