"""Several learners, each in a process with robots of its own, whose weights are averaged after every round."""

import gc
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import NamedTuple, TypeVar

import cloudpickle
import numpy as np
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from robot_bridge.tasks.environment import Environment
from robot_bridge.tasks.robots import TrainingRobots
from robot_bridge.tasks.task import Task
from robot_bridge.train.learner import Learner, using_threads
from robot_bridge.types import Array

logger = logging.getLogger(__name__)
T = TypeVar("T")

UNVARIED = 0.25  # The share of the robots in training that `vary` leaves alone.
LEAST_ROBOTS = 256  # For each process. With fewer, most of its time goes on Python's overhead.
SEED_STRIDE = 2**40  # Between two processes' seeds. A resumed training adds its samples, which are far fewer.
MOST_PROCESSES = 8  # Each takes about 700 MB.


@dataclass(frozen=True)
class Recipe:
    """All that a process needs to make a learner: `count` robots that do `task`, on `threads` cores."""

    task: Task
    robots: TrainingRobots
    count: int
    seed: int
    threads: int

    def shares(self, processes: int) -> list["Recipe"]:
        """The same robots and cores, shared out."""
        counts, threads = (np.array_split(range(whole), processes) for whole in (self.count, self.threads))
        return [
            replace(self, count=len(counts[own]), threads=len(threads[own]), seed=self.seed + own * SEED_STRIDE)
            for own in range(processes)
        ]

    def learner(self) -> Learner:
        return Learner(Environment(self.task, self.robots, self.count, UNVARIED, self.seed, self.threads), self.seed)


class Helper(NamedTuple):
    """Another process, which keeps a learner from round to round."""

    executor: ProcessPoolExecutor

    def start(self, work: Callable[..., T], *arguments: object) -> Future[T]:
        """Let it call `work` with these arguments. If it has ended, the result says so."""
        future: Future[T] = Future()
        try:
            future = self.executor.submit(work, *arguments)
        except BrokenProcessPool as error:
            future.set_exception(error)
        return future


class Round(NamedTuple):
    """What a learner's round gave, and what it took."""

    weights: Array
    reward: float
    samples: int
    cpu_seconds: float


class Team:
    """This process's learner, and its helpers. Threads would not do, as half of a round holds Python's lock.

    Attributes:
        learner: Holds the team's weights between rounds.
        samples: How many the team has learned from.
        helpers_cpu_seconds: What the other processes' rounds took.
    """

    def __init__(self, recipe: Recipe, helpers: Sequence[Helper] = ()) -> None:
        self.learner, self._threads, self._helpers = recipe.learner(), recipe.threads, helpers
        self.samples, self.helpers_cpu_seconds = 0, 0.0

    def restore(self, path: Path) -> None:
        """Let every learner go on from this file. Weights alone would lack the optimiser and the normalisers' age."""
        self.learner.restore(path)
        self._gathered([helper.start(_restore, path.resolve()) for helper in self._helpers])

    def improve(self, spent: float, difficulty: float) -> float:
        """Let every learner take a round from the same weights, and return the mean reward of a sample."""
        start = self.learner.weights()
        pending = [helper.start(_help, start, spent, difficulty) for helper in self._helpers]
        own = _take_round(self.learner, self._threads, spent, difficulty)
        helped = self._gathered(pending)
        weights, rewards, samples, _ = zip(own, *helped, strict=True)
        self.learner.set_weights(np.mean(weights, axis=0))
        self.samples += sum(samples)
        self.helpers_cpu_seconds += sum(done.cpu_seconds for done in helped)
        return float(np.mean(rewards))

    def _gathered(self, pending: Sequence[Future[T]]) -> list[T]:
        """The helpers' results. One that has ended leaves the team, whose weights are safe in this process."""
        results, left = [], []
        for helper, future in zip(self._helpers, pending, strict=True):
            try:
                results.append(future.result())
                left.append(helper)
            except BrokenProcessPool as error:
                logger.warning("One of the training's processes crashed or was killed. The rest go on, more slowly.")
                logger.debug(error)
        self._helpers = left
        return results


@contextmanager
def assembled(recipe: Recipe) -> Iterator[Team]:
    """A team with as many processes as the recipe's cores and robots can keep busy."""
    own, *others = recipe.shares(max(min(recipe.threads, recipe.count // LEAST_ROBOTS, MOST_PROCESSES), 1))
    with ExitStack() as processes:
        try:
            recipes = [cloudpickle.dumps(share) for share in others]
            helpers = [Helper(_started(processes)) for _ in others]
            pending = [helper.start(_prepare, pickled) for helper, pickled in zip(helpers, recipes, strict=True)]
            team = Team(own, helpers)
            for future in pending:
                future.result()
        except Exception as error:  # A task may use what only this process has. Any other fault comes again below.
            if not others:
                raise
            processes.close()
            team = Team(recipe)
            logger.warning(
                f"Training is slower than it could be, as the task does not work in other processes: {error}"
            )
        gc.freeze()  # In every process, as each full collection would hold up the team for a third of a round.
        processes.callback(gc.unfreeze)
        yield team


def _started(processes: ExitStack) -> ProcessPoolExecutor:
    lifeline, _ = (processes.enter_context(end) for end in Pipe(duplex=False))
    executor = ProcessPoolExecutor(1, initializer=_serve, initargs=(lifeline,), env={"OPENBLAS_NUM_THREADS": "1"})
    processes.callback(executor.shutdown, kill_workers=True)
    return executor


def _serve(lifeline: Connection) -> None:
    """A helper leaves Ctrl-C to the first process, and ends when that one does, even if it was killed."""

    def end_with_the_first_process() -> None:
        wait([lifeline])
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_the_first_process, daemon=True).start()


def _take_round(learner: Learner, threads: int, spent: float, difficulty: float) -> Round:
    started = time.process_time()
    with using_threads(threads):
        reward = learner.improve(spent, difficulty)
    return Round(learner.weights(), reward, learner.samples_a_round, time.process_time() - started)


class _InHelper:
    """What a helper's process keeps between calls."""

    learner: Learner
    threads: int


def _prepare(pickled: bytes) -> None:
    recipe: Recipe = cloudpickle.loads(pickled)
    _InHelper.learner, _InHelper.threads = recipe.learner(), recipe.threads
    gc.freeze()


def _restore(path: Path) -> None:
    _InHelper.learner.restore(path)


def _help(weights: Array, spent: float, difficulty: float) -> Round:
    _InHelper.learner.set_weights(weights)
    return _take_round(_InHelper.learner, _InHelper.threads, spent, difficulty)
