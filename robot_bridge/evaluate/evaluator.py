"""Plans each policy's runs: in the worlds that were asked for, with nothing changed, and for its sensitivity."""

import functools
import logging
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.evaluate.batches import FinishedRuns, PlannedRun, PolicyRuns
from robot_bridge.evaluate.clips import Clip, chosen_clips
from robot_bridge.evaluate.config import EvaluateConfig
from robot_bridge.evaluate.metrics import TorqueHistory
from robot_bridge.evaluate.objectives import Objective, find_objective, goal_names
from robot_bridge.evaluate.population import Population
from robot_bridge.evaluate.rollout import Episode
from robot_bridge.evaluate.scored_runs import ScoredRun, Scorer
from robot_bridge.evaluate.scored_task import ScoredTask
from robot_bridge.evaluate.sensitivity import Sensitivity, sensitivities, worsening_sweeps
from robot_bridge.evaluate.world_checks import WorldChecker
from robot_bridge.evaluate.worlds import UNCHANGED, Settings, World
from robot_bridge.policy.commands import Commands
from robot_bridge.policy.contract import Command
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.policy import Policy
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.sampling import draw_units
from robot_bridge.profile.variants import find_variant
from robot_bridge.types import Array

logger = logging.getLogger(__name__)

USUAL_ROBOTS = 32
WALKING_SPEED = 0.15  # m/s
GOAL_STREAM, TRIAL_STREAM = 2, 101  # Keep these draws apart from the others that a run makes from its seed.

Robots = Mapping[int | None, RobotParams]
"""Simulated robots by their number, which is None for the nominal one."""


@dataclass(frozen=True, eq=False)
class PolicyTest:
    """One policy's runs, and once they are done, their rows.

    Attributes:
        runs: Those in the worlds that were asked for, then those that decide the verdict, then those of `sweeps`.
        in_worlds, deciding: How many there are of the first two kinds.
        sweeps: The worlds that find its sensitivity. One run of the nominal robot follows theirs.
        commands: As its contract let them through. Zeros and drawn goals are left out.
        refusal: Why `run` would not start the policy. It then has no runs.
        too_little: Why its runs could not show that it does its task, even if all of them pass.
        rows: One for each run.
        torques: The hardest-working joints' in the first run.
        clips: A run that passes and one that fails, with nothing changed and then in each world that was asked for.
    """

    runs: PolicyRuns
    commands: dict[str, float]
    in_worlds: int = 0
    deciding: int = 0
    sweeps: Sequence[Sequence[World]] = ()
    refusal: str | None = None
    too_little: str | None = None
    rows: Sequence[ScoredRun] = ()
    torques: Mapping[str, TorqueHistory] = field(default_factory=dict)
    clips: Sequence[Clip] = ()

    def with_results(self, done: FinishedRuns) -> "PolicyTest":
        """This test, with what its runs came to."""
        in_worlds, deciding = done.clips[: self.in_worlds], done.clips[self.in_worlds :][: self.deciding]
        return replace(self, rows=done.rows, torques=done.torques, clips=chosen_clips([*deciding, *in_worlds]))

    @property
    def name(self) -> str:
        return self.runs.policy.name

    @property
    def objective(self) -> Objective | None:
        return self.runs.scorer.objective

    @property
    def world_rows(self) -> Sequence[ScoredRun]:
        return self.rows[: self.in_worlds]

    @property
    def deciding_rows(self) -> Sequence[ScoredRun]:
        return self.rows[self.in_worlds : self.in_worlds + self.deciding]

    @property
    def sensitivity_rows(self) -> Sequence[ScoredRun]:
        return self.rows[self.in_worlds + self.deciding :]

    @property
    def reported_rows(self) -> Sequence[ScoredRun]:
        """Those of the worlds that were asked for, or with none, those that decide."""
        return self.world_rows or self.deciding_rows

    def first_runs(self) -> PolicyRuns:
        """Each reported world's run on the first simulated robot."""
        reported = self.runs.planned[: self.in_worlds or self.deciding]
        return replace(self.runs, planned=[run for run in reported if run.plant in (None, 0)])

    def sensitivities(self) -> list[Sensitivity]:
        """What the policy leans on, the most first."""
        if not (self.sweeps and self.objective):
            return []
        planned = self.runs.planned[self.in_worlds + self.deciding :]
        *worsened, nominal = zip(planned, self.sensitivity_rows, strict=True)
        return sensitivities(self.sweeps, {run.world: (run, row) for run, row in worsened}, nominal, self.objective)


class Evaluator:
    """Draws the simulated robots once, so that every policy meets the same ones, with the same noise and pushes.

    If the population has no task and the config no commands, `usual_task` is given to each policy that fits it,
    provided that there are enough robots and time for it.
    """

    def __init__(self, population: Population, config: EvaluateConfig, usual_task: ScoredTask | None = None) -> None:
        self.population, self.config, self._usual_task = population, config, usual_task
        self.rated_torque = config.rated_torque or find_variant(population.nominal.variant).catalogue_torque
        self._sensors = [sensor.name for sensor in population.scene().sensors]
        self._note_once = functools.cache(logger.info)
        usual = USUAL_ROBOTS if population.randomised else 0
        count = usual if config.plants is None else config.plants
        self._nominal: Robots = {None: population.nominal}
        self._unseen: Robots = dict(enumerate(draw_units(population.nominal, population.ranges, count, config.seed)))
        self._in_worlds = self._unseen if config.plants else self._nominal
        self._shared_objective: Objective | None = None
        if population.task or config.commands or self._too_little(usual_task):
            self._usual_task = None
        self._checked_worlds(None)  # A world that no policy could run in is refused before any is loaded.

    def plan(self, policy: Policy) -> PolicyTest:
        """The runs that `policy` gets. Raises InputError if it does not fit the robot or the other policies."""
        config, population = self.config, self.population
        policy = population.as_run_takes(policy)
        controller = Controller(policy, population.robot)
        settings, commands = controller.settings, self._commands(controller)
        objective = self._objective(policy, commands)
        task = objective.task if objective else None
        scorer = Scorer(policy.contract, objective, self.rated_torque, population.safety.allow_table)
        no_runs = PolicyRuns(policy, population.robot, scorer, self._episode(), [])
        given = {name: value for name, value in _by_name(commands, commands.values).items() if abs(value) > 0}
        if refusal := population.refusal(policy):
            return PolicyTest(no_runs, given, refusal=refusal)

        def runs(worlds: Sequence[World], robots: Robots) -> list[PlannedRun]:
            pairs = [(world, number) for world in worlds for number in robots]
            return [self._run(world, number, robots[number], settings, commands, task) for world, number in pairs]

        in_worlds = runs(self._checked_worlds(settings), self._in_worlds)
        deciding = runs([UNCHANGED], self._unseen or self._nominal)
        sweeps, worsened = [], []
        if config.sensitivity and objective:
            sweeps = worsening_sweeps(WorldChecker(population, [population.nominal], config.duration), settings)
            worsened = runs([*(world for sweep in sweeps for world in sweep), UNCHANGED], self._nominal)
        planned = replace(no_runs, planned=[*in_worlds, *deciding, *worsened])
        return PolicyTest(planned, given, len(in_worlds), len(deciding), sweeps, too_little=self._too_little(task))

    def _too_little(self, task: ScoredTask | None) -> str | None:
        if task and (len(self._unseen) < task.least_robots or self.config.duration < task.least_duration):
            return (
                f"That is too little for a go on {task.name}, which needs {task.least_robots} or more simulated robots "
                f"(`plants`) and a `duration` of {task.least_duration:g} s or more."
            )
        return None

    def _episode(self) -> Episode:
        return self.population.episode(self.config.duration, self.config.settle)

    def _checked_worlds(self, settings: Settings | None) -> list[World]:
        checker = WorldChecker(self.population, self._in_worlds.values(), self.config.duration)
        worlds = []
        for asked in self.config.all_worlds:
            world, skipped = checker.checked(asked, settings)
            worlds.append(world)
            if skipped:
                self._note_once(f"{world.name} skips {' and '.join(skipped)}, which would change nothing here.")
        return worlds

    def _commands(self, controller: Controller) -> Commands:
        controller.expect_sensors(self._sensors)
        commands, wanted = controller.commands, self.config.commands or {}
        has_task = self.population.task or self._usual_task
        if not (wanted or has_task) and self.population.robot.kind == "legged" and "vx" in commands.names:
            wanted = {"vx": WALKING_SPEED}
        for name in goal_names(controller.contract, self.population.robot):
            if controller.contract.commands.get(name, Command()).default is None:
                commands.values[commands.names.index(name)] = np.nan  # A goal of 0 that nobody chose tests nothing.
        for note in commands.set(wanted):
            self._note_once(note)
        return commands

    def _objective(self, policy: Policy, commands: Commands) -> Objective | None:
        robot, task = self.population.robot, self.population.task
        if task and (misfit := task.misfit(policy.contract, robot)):
            raise InputError(f"{policy.name} cannot be tested on the task {task.name}: {misfit}")
        if self._usual_task and not self._usual_task.misfit(policy.contract, robot):
            task = self._usual_task
        if task:
            objective: Objective | None = Objective(task.name, "task_error", task.rule, task=task)
        else:
            objective = find_objective(policy.contract, robot, commands, self.config.tolerance)
        shared = self._shared_objective = self._shared_objective or objective
        if objective and shared and objective.kind != shared.kind:
            raise InputError(
                f"{policy.name} is to {objective.kind}, and the others to {shared.kind}.\nEvaluate it apart."
            )
        return objective

    def _run(
        self,
        world: World,
        number: int | None,
        params: RobotParams,
        settings: Settings,
        commands: Commands,
        task: ScoredTask | None,
    ) -> PlannedRun:
        # Each robot of each evaluation seed has a seed of its own, which all worlds and policies share.
        seed = (self.config.seed << 32) + (0 if number is None else number + 1)
        if task:
            trial = task.trial(self.population.robot, number, np.random.default_rng([seed, TRIAL_STREAM]))
            commands = _with_trial(commands, trial.commands, keep_given=bool(self.config.commands))
            if trial.push > params.world["push"]:
                params = params.changed("push", trial.push)
        values = _by_name(commands, _with_drawn_goals(commands, seed))
        return PlannedRun(world.name, number, *world.applied(params, settings, seed), seed, values)


def _by_name(commands: Commands, values: Array) -> dict[str, float]:
    return dict(zip(commands.names, values.tolist(), strict=True))


def _with_trial(commands: Commands, wanted: Mapping[str, float], keep_given: bool) -> Commands:
    """A copy with those of a trial's commands that the policy takes. A goal with a range is left to be drawn."""
    changed = copy(commands)
    changed.values = commands.values.copy()
    for column, name in enumerate(commands.names):
        is_open = np.isnan(commands.values[column])
        has_range = np.isfinite(commands.high[column] - commands.low[column])
        if name in wanted and (not has_range if is_open else not keep_given):
            changed.set({name: wanted[name]})
    return changed


def _with_drawn_goals(commands: Commands, seed: int) -> Array:
    """A value that was not given is drawn from the range that training used, or else is what `run` would make it."""
    missing = np.isnan(commands.values)
    if not missing.any():
        return commands.values
    drawn = missing & np.isfinite(commands.high - commands.low)
    low, high = commands.low[drawn], commands.high[drawn]
    filled = copy(commands)
    filled.values = np.where(missing, commands.default, commands.values)
    filled.values[drawn] = low + np.random.default_rng([seed, GOAL_STREAM]).random(len(drawn))[drawn] * (high - low)
    filled.require()
    return filled.values
