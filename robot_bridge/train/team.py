"""Several learners, each in a process with robots of its own, whose weights are averaged after every round."""

import logging
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import cloudpickle
import numpy as np
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from robot_bridge.errors import BridgeError
from robot_bridge.tasks.environment import Environment
from robot_bridge.tasks.robots import TrainingRobots
from robot_bridge.tasks.task import Task
from robot_bridge.train.learner import Learner, using_threads
from robot_bridge.types import Array

logger = logging.getLogger(__name__)

UNVARIED = 0.25  # The share of the robots in training that `vary` leaves alone.
LEAST_ROBOTS = 256  # For each process. With fewer, most of its time goes on Python's overhead.
SEED_STRIDE = 2**40  # Between two processes' seeds. A resumed training adds its samples, which are far fewer.
IDLE_SECONDS = 120  # A helper that has no work for this long ends, so none outlives a training that was killed.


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
    """A process, and its pickled `Recipe`."""

    process: ProcessPoolExecutor
    recipe: bytes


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

    def improve(self, spent: float, difficulty: float) -> float:
        """Let every learner take a round from the same weights, and return the mean reward of a sample."""
        start = self.learner.weights()
        try:
            pending = [process.submit(_help, recipe, start, spent, difficulty) for process, recipe in self._helpers]
            own = _take_round(self.learner, self._threads, spent, difficulty)
            helped: list[Round] = [future.result() for future in pending]
        except BrokenProcessPool:
            raise BridgeError(
                "one of the training's processes was killed, perhaps for lack of memory.\n"
                "Go on from the last checkpoint with `resume`, and fewer `jobs`."
            ) from None
        weights, rewards, samples, _ = zip(own, *helped, strict=True)
        self.learner.set_weights(np.mean(weights, axis=0))
        self.samples += sum(samples)
        self.helpers_cpu_seconds += sum(done.cpu_seconds for done in helped)
        return float(np.mean(rewards))


@contextmanager
def assembled(recipe: Recipe) -> Iterator[Team]:
    """A team with as many processes as the recipe's cores and robots can keep busy."""
    own, *others = recipe.shares(max(min(recipe.threads, recipe.count // LEAST_ROBOTS), 1))
    with ExitStack() as processes:
        try:
            helpers = [Helper(_started(processes), cloudpickle.dumps(share)) for share in others]
            pending = [process.submit(_prepare, share) for process, share in helpers]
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
        yield team


def _started(processes: ExitStack) -> ProcessPoolExecutor:
    """Ctrl-C reaches every process of a terminal, and is the first one's to deal with."""
    deaf = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    process = ProcessPoolExecutor(1, timeout=IDLE_SECONDS, **deaf)
    processes.callback(process.shutdown, kill_workers=True)
    return process


def _take_round(learner: Learner, threads: int, spent: float, difficulty: float) -> Round:
    started = time.process_time()
    with using_threads(threads):
        reward = learner.improve(spent, difficulty)
    return Round(learner.weights(), reward, learner.samples_a_round, time.process_time() - started)


@cache
def _learner_of(pickled: bytes) -> tuple[Learner, int]:
    """A helper's learner and its threads. One that has ended for idleness simply makes them again."""
    recipe: Recipe = cloudpickle.loads(pickled)
    return recipe.learner(), recipe.threads


def _prepare(recipe: bytes) -> None:
    _learner_of(recipe)


def _help(recipe: bytes, weights: Array, spent: float, difficulty: float) -> Round:
    learner, threads = _learner_of(recipe)
    learner.set_weights(weights)
    return _take_round(learner, threads, spent, difficulty)
