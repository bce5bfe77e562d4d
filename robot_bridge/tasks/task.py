"""What a task is, and what its reward may read."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

import mujoco
import numpy as np

from robot_bridge.evaluate.population import Population
from robot_bridge.evaluate.scored_task import Judgement, ScoredTask, Trial
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.policy.commands import Commands
from robot_bridge.policy.contract import Contract, Term
from robot_bridge.policy.policy import Policy
from robot_bridge.robot.description import Robot
from robot_bridge.tasks.mirror import Mirror
from robot_bridge.types import Array

__all__ = ["Judgement", "Step", "Task", "Trial"]


@dataclass(eq=False)
class Step:
    """A batch of simulated robots just after a tick. Every array has a row for each robot.

    Attributes:
        sim: The simulation, which holds the truth: `sim.angles`, `sim.trunk`, `sim.free_body(name)` and so on.
        contract: That of the policy in training. Its `default_pose` is in rad, and the same for all.
        commands: The commands and outside values that it observes.
        ticks: Since each robot's episode began.
        targets: What was sent to the servos in this tick and the two before, newest first: (robots, 3, joints), in rad.
        guarded: Whether the collision guard changed the target.
        greatest_push: The most speed that a push adds at full `difficulty`, in m/s. The next is `until_push` s away.
        difficulty: `train` raises it from 0 to 1 early on. Pushes and the `failure_cost` grow with it, and so may a
            reward's penalties. The `demonstration` fades.
    """

    sim: VectorSim
    contract: Contract
    default_pose: Array
    commands: Commands
    ticks: Array
    targets: Array
    guarded: Array
    greatest_push: Array
    until_push: Array
    difficulty: float = 1.0
    _memory: dict[str, Array] = field(default_factory=dict)

    def command(self, *names: str) -> Array:
        """These commands or outside values, of shape (robots, names)."""
        return self.commands.values[:, [self.commands.names.index(name) for name in names]]

    def sensor(self, name: str) -> Array:
        """The reading of one of the scene's named sensors, of shape (robots, width)."""
        return self.sim.sensors.extra(self.sim.sensordata)[name]

    def memory(self, name: str, *shape: int) -> Array:
        """An array of shape (robots, *shape) to write in. It lasts from tick to tick, and each episode starts at 0."""
        if name not in self._memory:
            self._memory[name] = np.zeros((len(self.sim), *shape))
        return self._memory[name]

    def forget(self, robots: Array) -> None:
        """Begin new episodes for these robots."""
        for values in (self.ticks, self.guarded, *self._memory.values()):
            values[robots] = 0


class Task(ScoredTask):
    """Something for a robot to do, which `evaluate`, `make_env` and `train` all take.

    A subclass gives `contract`, `reward` and `judge`. Every other method has a default.

    Attributes:
        episode_seconds: The length of an episode in training.
        command_seconds: How long commands stand in training before they are drawn again, on average.
        training_push: The greatest speed that a push adds to a walker in training, unless the ranges go higher, in m/s.
        timestep: The physics step in training, at most, in s. Tests always take the usual 2 ms.
        solver_tolerance: MuJoCo's, in training. A coarser one is quicker, but light objects need a fine one.
        foresight: How far ahead the learner counts rewards, in s, once the `difficulty` is full.
        failure_cost: What a fall or a blocked joint costs at the end of a training, as a multiple of the rewards lost.
        estimated: The usual sizes of the first `privileged` values, if the policy is to learn to work those out.
        exploration: The standard deviation of the actions as training starts.
        needs_table: Whether an arm must come closer to its table than the guard usually allows.
    """

    episode_seconds = 5.0
    command_seconds = float("inf")
    training_push = 0.0
    timestep = 0.005
    solver_tolerance = 1e-5
    foresight = 0.5
    failure_cost = 0.0
    estimated: tuple[float, ...] = ()
    exploration = 0.5
    needs_table = False

    @abstractmethod
    def contract(self, robot: Robot) -> Contract:
        """What a policy that is trained for this task observes and drives. Its actions run from -1 to 1."""

    @abstractmethod
    def reward(self, step: Step) -> Array:
        """Each robot's reward for the tick. Keep it above 0 and about 1, or ending the episode by a fall would pay."""

    def draw(self, contract: Contract, count: int, rng: np.random.Generator) -> Mapping[str, Array]:
        """`count` values of each command, for training. By default they are drawn evenly from the contract's ranges."""
        return {
            name: rng.uniform(command.low, command.high, count)
            for name, command in contract.commands.items()
            if command.low is not None and command.high is not None
        }

    def trial(self, robot: Robot, number: int | None, rng: np.random.Generator) -> Trial:
        """By default, commands as training draws them."""
        drawn = self.draw(self.contract(robot), 1, rng)
        return Trial({name: float(values[0]) for name, values in drawn.items()})

    def simplify(self, spec: mujoco.MjSpec, robot: Robot) -> None:
        """Take out of the scene what only slows training down. Tests keep all of it."""

    def harder(self) -> "Task":
        """The task on which `train` chooses among checkpoints. A test that they all pass cannot tell them apart."""
        return self

    def trimmed(self, policy: Policy, population: Population, count: int) -> Contract:
        """The contract that `train` gives its chosen policy, after trying it on up to `count` robots if need be."""
        return policy.contract

    def privileged(self, step: Step) -> Array:
        """What only the value network sees besides the observation, of shape (robots, width)."""
        return np.zeros((len(step.sim), 0))

    def demonstration(self, step: Step) -> Array | None:
        """Rough targets for the next tick, in rad, of shape (robots, joints). `train` copies them less and less."""
        return None

    def emphasis(self, term: Term) -> float:
        """How much the networks make of an observation term at first, so that a few values do not drown among many."""
        return 1.0

    def mirror(self, robot: Robot) -> Mirror | None:
        """How left and right swap, if the task is the same in a mirror. Training then learns from both sides."""
        return None
