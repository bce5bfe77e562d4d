"""A task on many simulated robots, a tick at a time, through the observations, actions and limiter of `run`."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robot_bridge.errors import InputError
from robot_bridge.evaluate.disturbances import Disturbances
from robot_bridge.evaluate.population import Population
from robot_bridge.evaluate.rollout import LEAST_VOLTAGE
from robot_bridge.motion.blocking import BlockDetector
from robot_bridge.motion.limiter import Limiter
from robot_bridge.motion.servo_batch import ServoBatch
from robot_bridge.physics.sensors import gravity_in_frame
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.joints import JointMap
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.sampling import Range, at_centres, draw_units
from robot_bridge.robot.state import has_fallen
from robot_bridge.tasks.pushes import Pushes
from robot_bridge.tasks.robots import TrainingRobots
from robot_bridge.tasks.task import Step, Task
from robot_bridge.types import Array

MOST_ROBOTS = 16_384
DRAWN_AT_ONCE = 256
WIDE_SHARE = 0.1  # Of the episodes. Some of those robots cannot walk at all, and more would make a timid policy.
NOMINAL_SHARE = 0.1  # The robot as measured is the likeliest, yet no draw from a hundred ranges comes near it.
JOINTS_ALIKE = 0.8  # How far the joints share a draw of `vary`. Drawn apart, no robot would be weak all over.
TRAINING_STREAM = 7  # So that no seed gives the robots that `evaluate` tests on.


class TickResult(NamedTuple):
    """What a tick brought each robot: its `reward`; whether it `failed` as would stop `run`; whether it `timed_out`."""

    reward: Array
    failed: Array
    timed_out: Array


class Environment:
    """Episodes of a task, each on a robot that is newly drawn from a population. Call `reset` first.

    A place in the batch keeps its supply voltage, since the limiter is built for it.

    Args:
        task: What to do.
        robots: What they are drawn from. Most are likely ones, some are the nominal one, and some from the wide ranges.
        count: How many run side by side.
        unvaried: The share of the places that `robots.vary` leaves alone.
        seed: Chooses the robots, the commands, the noise and the pushes.
        threads: How many share the physics. Results do not depend on it.

    Attributes:
        contract: What a policy that is trained here must carry.
        now: How the robots stand.
    """

    def __init__(
        self,
        task: Task,
        robots: TrainingRobots,
        count: int,
        unvaried: float = 0.0,
        seed: int = 0,
        threads: int = 1,
    ) -> None:
        if not 1 <= count <= MOST_ROBOTS:
            raise InputError(f"`num_envs` cannot be {count}.\nGive 1 to {MOST_ROBOTS}.")
        population, wide, vary = robots
        self.task, self.population = task, population
        self.contract = training_contract(task, population, vary)
        self.controller = Controller(self.contract, population.robot, count, population.calibration.travel)
        self._rng = np.random.default_rng([seed, TRAINING_STREAM])
        alike = [entry.model_copy(update={"loadings": {f"vary {entry.parameter}": JOINTS_ALIKE}}) for entry in vary]
        nominal, likely = population.nominal, population.ranges
        sources = (at_centres(nominal, likely), ()), (nominal, likely), (nominal, wide)
        plain, varied = ([self._draws(base, (*own, *more)) for base, own in sources] for more in ((), alike))
        self._sources = [plain if place < int(unvaried * count) else varied for place in range(count)]
        params, settings = [next(wide_source) for *_, wide_source in self._sources], self.controller.settings
        self._voltages = [own.world["voltage"] for own in params]
        servos = ServoBatch(population.robot, count, np.maximum(self._voltages, LEAST_VOLTAGE), settings)
        self._limiter = Limiter(population.calibration, population.safety.with_default_grip(self.contract.grip), servos)
        self._detector = BlockDetector(self._limiter)
        self._start = self._limiter.nearest(self.controller.start_pose)
        self._disturbances = Disturbances(params, self._rng.integers(2**32, size=count).tolist())

        spec = population.scene()
        task.simplify(spec, population.robot)
        spec.compiler.discardvisual, spec.option.tolerance = True, task.solver_tolerance
        self._substeps = math.ceil(round(self.controller.period / task.timestep, 6))
        timestep = self.controller.period / self._substeps
        self.sim = VectorSim(spec, params, loop_latency=True, threads=threads, timestep=timestep)
        self.sim.configure(settings)
        targets = np.repeat(self._start[:, None], 3, axis=1)
        ticks, guarded = np.zeros(count, int), np.zeros(count, bool)
        self.now = Step(
            self.sim,
            self.contract,
            JointMap(self.contract, population.robot).default_pose,
            self.controller.commands,
            ticks,
            targets,
            guarded,
            greatest_push=np.zeros(count),
            until_push=np.zeros(count),
        )
        self._pushes = Pushes(self.now, self._rng)
        self._ticks_left = np.zeros(count, int)
        self._clock = 0

    def __len__(self) -> int:
        return len(self.sim)

    def reset(self, which: Array | None = None, stagger: bool = False) -> None:
        """Start new episodes, on new robots, in the places of the mask `which` or else in all.

        With `stagger` these episodes have random lengths, so that later ones do not all end together.
        """
        places = np.arange(len(self)) if which is None else np.flatnonzero(which)
        if not len(places):
            return
        sources = np.digitize(self._rng.random(len(places)), (NOMINAL_SHARE, 1 - WIDE_SHARE * self.now.difficulty))
        params = [
            next(self._sources[place][source]).changed("voltage", self._voltages[place])
            for place, source in zip(places, sources.tolist(), strict=True)
        ]
        self.sim.set_params(params, places)
        self._disturbances.set_params(params, places)
        self.now.greatest_push[places] = [max(own.world["push"], self.task.training_push) for own in params]
        length = max(round(self.task.episode_seconds * self.controller.rate), 1)
        self._ticks_left[places] = self._rng.integers(length, size=len(places)) + 1 if stagger else length
        self._begin(places, repeat_pushes=False)

    def retry(self, which: Array) -> None:
        """Start the robots of the mask `which` again, for the time that they have left. It costs less than `reset`.

        One that a push has felled keeps its commands, and meets that push again at the same moment of its step.
        """
        if len(places := np.flatnonzero(which)):
            self._begin(places, repeat_pushes=True)

    def _begin(self, places: Array, repeat_pushes: bool) -> None:
        felled, commands = self._pushes.begin(places, repeat_pushes), self.controller.commands
        told = commands.values[felled]
        self.sim.reset(self._start[places], places)
        self.task.place(self.sim, places, self._rng)
        for part in (self.controller, self._limiter, self._detector):
            part.reset(places)
        self.now.forget(places)
        self.now.targets[places] = self._start[places, None]
        self._draw_commands(places)
        commands.values[felled] = told

    def observe(self) -> Array:
        """What the policy sees, with noise: shape (robots, width). Call it after `reset`, and before each `step`."""
        noisy = self._disturbances.noisy
        readings = {name: noisy(name, values, self._clock) for name, values in self.sim.readings().items()}
        self._state, self._duty = self.sim.state(readings), readings["duty"]
        return self.controller.observe(self._state)

    def step(self, action: ArrayLike) -> TickResult:
        """Take one tick with these actions, of shape (robots, driven joints). Reset the robots whose episodes end."""
        sim, now, state, period = self.sim, self.now, self._state, self.controller.period
        if not np.isfinite(action).all():
            raise InputError("an action is not finite.\nCheck the network, whose training may have diverged.")
        blocked = self._detector.blocked(state.position, self._duty, period).any(axis=1)
        wanted = self.controller.act(action, state)
        target = self._limiter.limit(wanted, now.targets[:, 0], state.position, state.speed, period)
        self.controller.sent(target)
        self._pushes.give()
        sim.send(self._disturbances.noisy("goal", target, self._clock))
        sim.step(self._substeps)

        self._clock += 1
        now.ticks += 1
        self._ticks_left -= 1
        now.targets = np.concatenate([target[:, None], now.targets[:, :-1]], axis=1)
        now.guarded = np.asarray(self._limiter.guarded.any(axis=1))
        failed = blocked | sim.diverged
        if sim.trunk:
            failed |= has_fallen(gravity_in_frame(sim.trunk.orientation))
        reward = np.where(failed, 0.0, self._checked("reward", self.task.reward(now), (len(self),)))
        self._draw_commands(self._about_every(self.task.command_seconds))
        return TickResult(reward, failed, (self._ticks_left <= 0) & ~failed)

    def demonstration(self) -> Array:
        """The actions that follow the task's demonstration in the next tick, if it has one."""
        targets = self._checked("demonstration", self.task.demonstration(self.now), self.sim.angles.shape)
        return self.controller.action_for(targets, self.sim.angles)

    def _checked(self, what: str, given: ArrayLike | None, shape: tuple[int, ...]) -> Array:
        values = np.asarray(given, float)
        if values.shape != shape or not np.isfinite(values).all():
            raise InputError(
                f"the {what} of {self.task.name} has the shape {values.shape}, or is not finite.\n"
                f"Give finite numbers of the shape {shape}, with a row for each robot."
            )
        return values

    def _draws(self, base: RobotParams, ranges: Sequence[Range]) -> Iterator[RobotParams]:
        while True:
            yield from draw_units(base, ranges, DRAWN_AT_ONCE, self._rng)

    def _about_every(self, seconds: float) -> Array:
        """The places at which something that comes at random, this often, comes in this tick."""
        return np.flatnonzero(self._rng.random(len(self)) < self.controller.period / seconds)

    def _draw_commands(self, places: Array) -> None:
        if not len(places):
            return
        commands = self.controller.commands
        for name, values in self.task.draw(self.contract, len(places), self._rng).items():
            if name not in commands.names:
                raise InputError(f"{self.task.name} draws {name}, which it does not observe.\nAdd it to the contract.")
            commands.values[places, commands.names.index(name)] = values


def training_contract(task: Task, population: Population, vary: Sequence[Range] = ()) -> Contract:
    """The task's contract, with the robot, the supply and the servo settings that it is trained for."""
    contract, robot = task.contract(population.robot), population.robot
    has_images = any(term.kind == "image" for term in contract.observations)
    if has_images or len(contract.inputs) > 1 or contract.action.chunk > 1:
        raise InputError(
            f"the contract of {task.name} has images, several inputs or chunks.\nUse one input of numbers."
        )
    params = at_centres(population.nominal, vary)
    stated = {
        "name": contract.name or task.name,
        "robot": contract.robot or robot.name,
        "supply_voltage": contract.supply_voltage or round(params.world["voltage"], 1) or None,
    }
    return contract.model_copy(update=stated)
