"""Many runs, shared out over cores or a Dask cluster. How they are batched never depends on the number of workers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import joblib
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.evaluate.rollout import Episode, rollout
from robot_bridge.evaluate.scoring import Aim, Row, figures
from robot_bridge.evaluate.trace import Trace
from robot_bridge.evaluate.worlds import Settings
from robot_bridge.motion.guard import Guard
from robot_bridge.motion.pacing import could_cut_a_corner
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.terms import BUILT_IN_KINDS
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Progress, no_progress

SMALL_BATCH, LARGE_BATCH = 32, 128  # Large ones spread Python's cost thinner, and small ones fill more cores.
BATCH_SECONDS = 1000  # Of robot time, which bounds a batch's memory.
MOST_THREADS = 4  # Beyond this the interpreter's lock shows, and processes are worth their start-up.
GUARD_PERIOD = 1.0
RARE_WAITS = 0.02  # Of the ticks. Targets that wait for the arm this seldom hardly change its motion.
DASK_TIMEOUT = 10


class Trial(NamedTuple):
    world: str
    plant: int | None
    unit: RobotParams
    settings: Settings
    seed: int
    commands: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Job:
    """One policy's runs."""

    policy: Policy
    aim: Aim
    episode: Episode
    trials: Sequence[Trial]

    def batches(self) -> list["Job"]:
        size = min(max(len(self.trials) // 2, SMALL_BATCH), LARGE_BATCH, max(BATCH_SECONDS // self.episode.duration, 1))
        parts = np.array_split(np.arange(len(self.trials)), max(round(len(self.trials) / size), 1))
        return [replace(self, trials=[self.trials[index] for index in part]) for part in parts]

    def trace(self, threads: int = 1) -> Trace:
        """The collision guard costs more than the physics, so it joins only runs that come up against it."""
        trials, guard = self.trials, self.episode.guard
        commands = {name: [trial.commands[name] for trial in trials] for name in trials[0].commands}

        def run(episode: Episode) -> Trace:
            units, seeds, settings = ([getattr(t, name) for t in trials] for name in ("unit", "seed", "settings"))
            return rollout(self.policy, units, replace(episode, commands=commands), seeds, threads, settings)

        trace = run(replace(self.episode, guard=None))
        return run(self.episode) if guard and _would_act(guard, trace, self.episode.law) else trace

    def rows(self, threads: int = 1) -> list[Row]:
        runs = zip(self.trials, figures(self.trace(threads), self.aim), strict=True)
        return [Row(policy=self.policy.name, world=trial.world, plant=trial.plant, **found) for trial, found in runs]


def run_jobs(
    jobs: Sequence[Job],
    finished: Callable[[Job, list[Row] | InputError], None],
    workers: int | None = None,
    dask: Any = None,
    progress: Progress = no_progress,
) -> None:
    """Call `finished` as each job ends, with its rows in the order of its trials, or with what stopped it.

    `dask` is a scheduler's address or a `distributed.Client`.
    """
    batches = [(job, batch) for job in jobs for batch in job.batches()]
    workers = min(workers or joblib.cpu_count(), sum(len(job.trials) for job in jobs))
    threads = 1 if dask else max(workers // len(batches), 1)
    parts: list[list[Row] | InputError] = []
    progress("Simulating", 0.0)
    with _backend(jobs, min(workers, len(batches)), dask):
        calls = (joblib.delayed(_attempt)(batch, threads) for _, batch in batches)
        for done, part in enumerate(joblib.Parallel(return_as="generator", batch_size=1)(calls), 1):
            job = batches[done - 1][0]
            parts.append(part)
            if done == len(batches) or batches[done][0] is not job:
                errors = [part for part in parts if isinstance(part, InputError)]
                finished(job, errors[0] if errors else [row for p in parts if isinstance(p, list) for row in p])
                parts.clear()
            progress("Simulating", done / len(batches))


def _attempt(batch: Job, threads: int) -> list[Row] | InputError:
    """Raising would end every other policy's runs too."""
    try:
        return batch.rows(threads)
    except InputError as error:
        return error


def _would_act(guard: Guard, trace: Trace, law: bool) -> bool:
    """On a sample. The robots take turns, so that each tick is seen, and each robot once a GUARD_PERIOD."""
    robots, ticks = np.indices(trace.goal.shape[:2])
    stride = min(len(trace.goal), max(round(GUARD_PERIOD / trace.t[1]), 1))
    sample = (robots + ticks) % stride == 0
    if not guard.is_clear(trace.goal[sample]).all():
        return True
    moments = zip(trace.goal[sample], trace.position[sample], trace.speed[sample], strict=True)
    # How far an MJCF's own actuators trail says little about the real arm.
    return law and bool(np.mean([could_cut_a_corner(guard, *moment) for moment in moments]) > RARE_WAITS)


@contextmanager
def _backend(jobs: Sequence[Job], workers: int, dask: Any) -> Iterator[None]:
    if dask:
        with _client(dask), joblib.parallel_config("dask", n_jobs=-1, wait_for_workers_timeout=DASK_TIMEOUT):
            try:
                joblib.effective_n_jobs()
            except TimeoutError:
                raise InputError("the Dask scheduler has no workers.\nStart some with: dask worker ADDRESS") from None
            yield
        return
    # A term that was registered from Python exists only in this process.
    portable = all(term.kind in BUILT_IN_KINDS for job in jobs for term in job.policy.contract.observations)
    with joblib.parallel_config("loky" if workers > MOST_THREADS and portable else "threading", n_jobs=workers):
        yield


def _client(dask: Any) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("Dask is not installed.\nRun: pip install 'robot-bridge[dask]'") from None
    if isinstance(dask, Client):
        return dask.as_current()
    try:
        return Client(dask, timeout=DASK_TIMEOUT)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {dask}: {error}\nCheck the address.") from None
