"""The half of a task that testing needs: its scene and sensors, its trials, and its test of success."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import mujoco
import numpy as np

from robot_bridge.evaluate.trace import Trace
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.policy.contract import Contract
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array


class Trial(NamedTuple):
    """What one run of a test asks for.

    Attributes:
        commands: By name. A policy gets those that it takes, held to the ranges in its contract.
        push: The least speed that each push adds to a walker, in m/s.
    """

    commands: Mapping[str, float]
    push: float = 0.0


class Judgement(NamedTuple):
    """How each run of a batch did: whether it `passed`, and an `error` that is lower for a better run."""

    passed: Array
    error: Array


class ScoredTask(ABC):
    """A task that any policy can be tested on. `Task` adds what training needs.

    Attributes:
        name: What results call it.
        error_title: What the error of a `Judgement` is, with its unit.
        least_robots, least_duration: A go needs this many unseen robots, and runs of this many seconds.
    """

    name = "task"
    error_title = "error"
    least_robots = 0
    least_duration = 0.0

    @property
    def rule(self) -> str:
        """What a policy must do to pass, as the end of the sentence "A run passes if the policy ..."."""
        return f"succeeds at {self.name}"

    def misfit(self, contract: Contract, robot: Robot) -> str | None:
        """Why a policy with this contract cannot be tested, and the next step; or None if it can."""
        return None

    def furnish(self, spec: mujoco.MjSpec, robot: Robot) -> None:  # noqa: B027
        """Add objects and sensors to the scene. A named sensor's values reach the policy, the reward and the test."""

    def place(self, sim: VectorSim, robots: Array, rng: np.random.Generator) -> None:  # noqa: B027
        """Put the objects where an episode starts, in the simulations with the indices `robots`."""

    @abstractmethod
    def trial(self, robot: Robot, number: int | None, rng: np.random.Generator) -> Trial:
        """The run of the unseen robot `number`, or of the nominal robot if that is None."""

    @abstractmethod
    def judge(self, trace: Trace, contract: Contract) -> Judgement:
        """Test finished runs. A fall, a safety stop, guarding or a collision fails a run whatever this says."""
