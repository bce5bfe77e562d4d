"""Many runs, shared out over cores or a Dask cluster. How they are batched never depends on the number of workers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import joblib
import numpy as np

from robot_bridge.errors import InputError, install_advice
from robot_bridge.evaluate.clips import Clip, example_clips
from robot_bridge.evaluate.metrics import TorqueHistory, busiest_torques
from robot_bridge.evaluate.rollout import Episode, rollout
from robot_bridge.evaluate.scored_runs import ScoredRun, Scorer
from robot_bridge.evaluate.trace import Trace
from robot_bridge.evaluate.worlds import Settings
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.terms import BUILT_IN_KINDS
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.robot.description import Robot
from robot_bridge.types import Progress, no_progress

SMALL_BATCH, LARGE_BATCH = 32, 128  # Large ones spread Python's cost thinner, and small ones fill more cores.
BATCH_SECONDS = 1000  # Of robot time, which bounds a batch's memory.
MOST_THREADS = 4  # Beyond this the interpreter's lock shows, and processes are worth their start-up.
DASK_TIMEOUT = 10  # s


class DaskClient(Protocol):
    """A `distributed.Client`, named without importing that optional package."""

    def as_current(self) -> AbstractContextManager[object]: ...


class PlannedRun(NamedTuple):
    """One run of a policy, before it is simulated.

    Attributes:
        world: The world's name.
        plant: The number of the simulated robot that was drawn, or None for the nominal one.
        params, settings: That robot and its servos' registers, with the world's changes made.
        seed: Chooses its noise and pushes.
        commands: A value for each of the policy's commands and goals.
    """

    world: str
    plant: int | None
    params: RobotParams
    settings: Settings
    seed: int
    commands: Mapping[str, float]


class FinishedRuns(NamedTuple):
    """What is kept of simulated runs: a row for each, the first one's `torques` by joint, and `clips` of a few."""

    rows: list[ScoredRun]
    torques: dict[str, TorqueHistory]
    clips: Sequence[Clip | None] = ()


@dataclass(frozen=True, eq=False)
class PolicyRuns:
    """Some runs of one policy, with all that a worker needs to simulate and score them."""

    policy: Policy
    robot: Robot
    scorer: Scorer
    episode: Episode
    planned: Sequence[PlannedRun]

    def batches(self, is_shared: bool = True) -> list["PolicyRuns"]:
        """The same runs in parts of equal size, each simulated as one. They are smaller if the work `is_shared`."""
        count, fits_in_memory = len(self.planned), max(BATCH_SECONDS // self.episode.duration, 1)
        # An arm's guard has a high cost for each call, however few robots share it.
        wanted = LARGE_BATCH if self.robot.kind == "arm" else max(count // 2, SMALL_BATCH)
        size = min(wanted, LARGE_BATCH, fits_in_memory) if is_shared else fits_in_memory
        parts = np.array_split(np.arange(count), max(round(count / size), 1))
        return [replace(self, planned=[self.planned[index] for index in part]) for part in parts]

    def trace(self, threads: int = 1) -> Trace:
        """Simulate the runs as one batch."""
        runs = self.planned
        episode = replace(self.episode, commands={name: [r.commands[name] for r in runs] for name in runs[0].commands})
        params, seeds, settings = [r.params for r in runs], [r.seed for r in runs], [r.settings for r in runs]
        return rollout(self.policy, params, episode, seeds, threads, settings)

    def finished(self, threads: int = 1) -> FinishedRuns:
        """Simulate the runs as one batch, and score each."""
        trace = self.trace(threads)
        pairs = zip(self.planned, self.scorer.figures(trace), strict=True)
        rows = [
            ScoredRun(
                policy=self.policy.name,
                world=run.world,
                plant=run.plant,
                commands={name: value for name, value in run.commands.items() if value},
                **found,
            )
            for run, found in pairs
        ]
        return FinishedRuns(rows, busiest_torques(trace, 0), example_clips(trace, rows))


@dataclass(frozen=True)
class Workers:
    """Where runs are simulated.

    Attributes:
        cores: How many of this computer's to use. By default all.
        dask: A Dask scheduler's address or a `distributed.Client`, to use in their place.
        progress: Is told the share of the batches that are done.
    """

    cores: int | None = None
    dask: str | DaskClient | None = None
    progress: Progress = no_progress

    def __post_init__(self) -> None:
        if self.cores is not None and self.cores < 1:
            raise InputError(f"`jobs` cannot be {self.cores}.\nGive 1 or more, or leave it out to use every core.")

    def simulate(
        self, policies: Sequence[PolicyRuns], finished: Callable[[PolicyRuns, FinishedRuns | InputError], None]
    ) -> None:
        """Call `finished` as each policy's runs end, with their rows in order, or with what stopped them."""
        if not policies:
            return
        cores = min(self.cores or joblib.cpu_count(), sum(len(runs.planned) for runs in policies))
        batches = [(runs, batch) for runs in policies for batch in runs.batches(cores > 1 or bool(self.dask))]
        threads = 1 if self.dask else max(cores // len(batches), 1)
        parts: list[FinishedRuns | InputError] = []
        self.progress("Simulating", 0.0)
        with _backend(policies, min(cores, len(batches)), self.dask):
            calls = (joblib.delayed(_attempt)(batch, threads) for _, batch in batches)
            for done, part in enumerate(joblib.Parallel(return_as="generator", batch_size=1)(calls), 1):
                runs, _ = batches[done - 1]
                parts.append(part)
                if done == len(batches) or batches[done][0] is not runs:
                    finished(runs, _joined(parts))
                    parts = []
                self.progress("Simulating", done / len(batches))


def _joined(parts: Sequence[FinishedRuns | InputError]) -> FinishedRuns | InputError:
    """One policy's batches as one, or the first error among them."""
    done = []
    for part in parts:
        if isinstance(part, InputError):
            return part
        done.append(part)
    rows, clips = [row for part in done for row in part.rows], [clip for part in done for clip in part.clips]
    return FinishedRuns(rows, done[0].torques, clips)


def _attempt(batch: PolicyRuns, threads: int) -> FinishedRuns | InputError:
    """Raising would end every other policy's runs too."""
    try:
        return batch.finished(threads)
    except InputError as error:
        return error


@contextmanager
def _backend(policies: Sequence[PolicyRuns], workers: int, dask: str | DaskClient | None) -> Iterator[None]:
    if dask:
        with _client(dask), joblib.parallel_config("dask", n_jobs=-1, wait_for_workers_timeout=DASK_TIMEOUT):
            try:
                joblib.effective_n_jobs()
            except TimeoutError:
                raise InputError("the Dask scheduler has no workers.\nStart some with: dask worker ADDRESS") from None
            yield
        return
    # A term that was registered from Python exists only in this process.
    portable = all(term.kind in BUILT_IN_KINDS for runs in policies for term in runs.policy.contract.observations)
    with joblib.parallel_config("loky" if workers > MOST_THREADS and portable else "threading", n_jobs=workers):
        yield


def _client(dask: str | DaskClient) -> AbstractContextManager[object]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(f"Dask is not installed.\n{install_advice('dask')}") from None
    if not isinstance(dask, str):
        return dask.as_current()
    try:
        return Client(dask, timeout=DASK_TIMEOUT)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {dask}: {error}\nCheck the address.") from None
