"""How long a training goes on, and on what."""

from dataclasses import dataclass

from robot_bridge.errors import InputError, require_seed
from robot_bridge.motion.config import SafetyOptions
from robot_bridge.tasks.environment import MOST_ROBOTS
from robot_bridge.tasks.robots import Vary

USUAL_MINUTES = 10.0
ROBOTS_A_CORE, USUAL_ROBOTS = 512, 1024
BOUNDS = {
    "minutes": (0.001, 10_000),
    "samples": (1, 10**12),
    "num_envs": (2, MOST_ROBOTS),
    "plants": (1, 1000),
    "jobs": (1, 1024),
}


@dataclass(frozen=True)
class TrainConfig:
    """The budget and the robots of a training.

    Attributes:
        minutes: How long to train, by the clock. By default 10, unless `samples` is given.
        samples: How many ticks of one robot to learn from. With both limits, the first that is reached ends it.
        vary: Changes on top of the ranges, such as `{"torque_limit": (1.4, 1.9)}`. Every robot of a test has them, and
            three in four of those in training, so that the policy does not come to rely on a weakness.
        seed: Chooses the first weights, the robots and their luck.
        num_envs: How many robots run side by side, on all cores together. By default 1024, or 512 on one core.
        plants: How many unseen robots test each checkpoint, and how many more give the verdict.
        jobs: How many cores to use. By default all.
    """

    minutes: float | None = None
    samples: int | None = None
    vary: Vary = ()
    seed: int = 0
    num_envs: int | None = None
    plants: int = 32
    jobs: int | None = None

    def __post_init__(self) -> None:
        for name, (low, high) in BOUNDS.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise InputError(f"`{name}` cannot be {value}.\nGive a value from {low:g} to {high:g}.")
        require_seed(self.seed)

    def robots_on(self, cores: int) -> int:
        """How many robots run side by side."""
        return self.num_envs or min(ROBOTS_A_CORE * cores, USUAL_ROBOTS)

    def share_spent(self, seconds: float, samples: int) -> float:
        """How much of the budget these use, from 0 to 1."""
        return min(max(seconds / self._most_seconds, samples / (self.samples or float("inf"))), 1.0)

    def samples_at(self, rate: float) -> float:
        """How many samples the budget allows, at this many a second."""
        return min(self.samples or float("inf"), rate * self._most_seconds if rate else float("inf"))

    @property
    def _most_seconds(self) -> float:
        return 60 * (self.minutes or (float("inf") if self.samples else USUAL_MINUTES))


class TrainOptions(SafetyOptions, total=False):
    """The fields of `TrainConfig` and of `SafetyConfig`, which `train` also takes one by one."""

    minutes: float | None
    samples: int | None
    vary: Vary
    seed: int
    num_envs: int | None
    plants: int
    jobs: int | None
