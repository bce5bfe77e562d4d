"""Policies across worlds and unseen plants, ending in a go or a no-go."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from robot_bridge.errors import InputError, require_seed
from robot_bridge.evaluate.ranking import Rank, Summary, grouped, rank, summarise
from robot_bridge.evaluate.rollout import Episode
from robot_bridge.evaluate.scoring import Aim, Row, find_aim
from robot_bridge.evaluate.sensitivity import Sensitivity, ladders_for, sensitivities
from robot_bridge.evaluate.tested_robot import Subject
from robot_bridge.evaluate.trials import Job, Trial
from robot_bridge.evaluate.world_checks import Vetter
from robot_bridge.evaluate.worlds import Settings, World
from robot_bridge.motion.guard import Guard
from robot_bridge.policy.commands import Commands
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.policy import Policy
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.sampling import draw_units
from robot_bridge.profile.variants import find_variant

OWN_WORLD = World("unchanged")
USUAL_PLANTS = 32
GO_SHARE = 0.9
WALKING_SPEED = 0.15
MAX_RUNS = 100_000
BOUNDS = {
    "plants": (0, 10_000),
    "duration": (0.02, 600),
    "settle": (0, 10),
    "tolerance": (1e-6, 360),
    "rated_torque": (0.01, 100),
}


@dataclass(frozen=True)
class Plan:
    """Worlds meet `plants` unseen plants, or else the nominal robot. The verdict rests on runs of its own."""

    worlds: Sequence[World]
    plants: int | None
    commands: Mapping[str, Any]
    duration: float
    settle: float | None = None
    seed: int = 0
    sensitivity: bool = True
    tolerance: float | None = None
    rated_torque: float | None = None
    allow_table: bool = False

    def __post_init__(self) -> None:
        for name, (low, high) in BOUNDS.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise InputError(f"{name} cannot be {value}.\nGive a value from {low:g} to {high:g}.")
        require_seed(self.seed)
        if len(self.worlds) * (self.plants or 1) > MAX_RUNS:
            raise InputError(f"that is over the limit of {MAX_RUNS} runs a policy.\nUse fewer worlds or plants.")
        if len({world.name for world in self.worlds}) < len(self.worlds):
            raise InputError("two worlds have the same name.\nGive each world once.")


class Readiness(BaseModel):
    """How a policy does on this robot, with nothing changed."""

    policy: str
    go: bool
    reason: str
    runs: Summary
    commands: dict[str, float]  # As its contract let them through. Zeros and drawn goals are left out.


class Evaluation(BaseModel):
    format_version: Literal[1] = 1
    robot: str
    verdict: Literal["go", "no-go"]
    best: str
    reason: str
    rule: str  # What a run must do to pass.
    score: str  # The field of a row that is scored.
    commands: dict[str, float]  # The best policy's.
    duration: float
    rated_torque: float
    rows: list[Row]
    worlds: list[Summary]
    ranking: list[Rank]
    readiness: list[Readiness]
    sensitivity: list[Sensitivity]
    simulated_seconds: float
    skipped: dict[str, str] = {}  # Checkpoints that could not be tested, and why.
    interrupted: bool = False
    report: str = ""
    files: list[str] = []


@dataclass(frozen=True, eq=False)
class Tested:
    """One policy's runs, of which the first `asked` are those that the plan asks for."""

    job: Job
    asked: int
    judged: slice
    ladders: Sequence[Sequence[World]]
    commands: dict[str, float]
    rows: Sequence[Row] = ()

    def first_runs(self) -> Job:
        """Each world's run on the first plant."""
        return replace(self.job, trials=[trial for trial in self.job.trials[: self.asked] if not trial.plant])


class Evaluator:
    """Draws the plants once, so that every policy meets the same ones, with the same noise and pushes."""

    def __init__(self, subject: Subject, plan: Plan, notify: Callable[[str], None]) -> None:
        self.subject, self.plan, self._notify = subject, plan, notify
        count = (USUAL_PLANTS if subject.randomised else 0) if plan.plants is None else plan.plants
        self._nominal: dict[int | None, RobotParams] = {None: subject.unit}
        self._unseen: dict[int | None, RobotParams] = dict(
            enumerate(draw_units(subject.unit, subject.ranges, count, plan.seed))
        )
        self._met = self._unseen if plan.plants else self._nominal
        self._first_aim: Aim | None = None
        self._worlds(None)

    def prepare(self, policy: Policy) -> Tested:
        plan, subject = self.plan, self.subject
        controller = Controller(policy, subject.robot)
        commands = self._commands(controller)
        aim = self._aim(policy, commands)

        def trials(worlds: Sequence[World], units: Mapping[int | None, RobotParams]) -> list[Trial]:
            pairs = [(world, plant) for world in worlds for plant in units]
            return [self._trial(world, plant, units[plant], controller.settings, commands) for world, plant in pairs]

        own = trials([OWN_WORLD], self._unseen or self._nominal)
        asked = trials(self._worlds(controller.settings), self._met)
        vetter = Vetter(subject, [subject.unit], plan.duration)
        ladders = ladders_for(vetter, controller.settings) if plan.sensitivity else []
        climbed = (
            trials([*(world for ladder in ladders for world in ladder), OWN_WORLD], self._nominal) if ladders else []
        )
        episode = Episode(
            plan.duration,
            settle=plan.settle,
            mjcf=subject.mjcf,
            law=subject.law,
            guard=self._guard(controller.settings),
        )
        judged = slice(len(asked), len(asked) + len(own))
        given = {name: v for name, v in zip(commands.names, commands.values.tolist(), strict=True) if abs(v) > 0}
        return Tested(Job(policy, aim, episode, [*asked, *own, *climbed]), len(asked or own), judged, ladders, given)

    def conclude(self, tested: Sequence[Tested]) -> Evaluation:
        aim = tested[0].job.aim
        rows = [row for one in tested for row in one.rows[: one.asked]]
        ranking = rank(rows, aim.score)
        unequal = any(one.commands != tested[0].commands for one in tested)
        readiness = {one.job.policy.name: self._readiness(one, unequal) for one in tested}
        best = next((readiness[r.policy] for r in ranking if readiness[r.policy].go), readiness[ranking[0].policy])
        by_world = grouped(rows, lambda row: (row.policy, row.world))
        return Evaluation(
            robot=self.subject.robot.name,
            verdict="go" if best.go else "no-go",
            best=best.policy,
            reason=best.reason,
            rule=aim.rule,
            score=aim.score,
            commands=best.commands,
            duration=self.plan.duration,
            rated_torque=aim.rated_torque,
            rows=rows,
            worlds=[summarise(own, aim.score, world) for (_, world), own in by_world.items()],
            ranking=ranking,
            readiness=list(readiness.values()),
            sensitivity=[entry for one in tested for entry in _sensitivities(one)],
            simulated_seconds=sum(row.seconds for one in tested for row in one.rows),
        )

    def _worlds(self, settings: Settings | None) -> list[World]:
        vetter = Vetter(self.subject, self._met.values(), self.plan.duration)
        return [vetter.vetted(world, settings, self._notify) for world in self.plan.worlds]

    def _commands(self, controller: Controller) -> Commands:
        commands, wanted = controller.commands, self.plan.commands
        if not wanted and self.subject.robot.kind == "legged" and "vx" in commands.names:
            wanted = {"vx": WALKING_SPEED}
        for note in commands.set(wanted):
            self._notify(note)
        return commands

    def _aim(self, policy: Policy, commands: Commands) -> Aim:
        rated = self.plan.rated_torque or find_variant(self.subject.unit.variant).catalogue_torque
        aim = find_aim(policy.contract, self.subject.robot, commands, rated, self.plan.tolerance)
        first = self._first_aim = self._first_aim or aim
        if aim.kind != first.kind:
            raise InputError(f"{policy.name} is to {aim.kind}, and the others to {first.kind}.\nEvaluate it apart.")
        return aim

    def _trial(
        self, world: World, plant: int | None, unit: RobotParams, settings: Settings, commands: Commands
    ) -> Trial:
        seed = (self.plan.seed << 32) + (0 if plant is None else plant + 1)
        values = commands.values
        if np.isnan(values).any():
            # An outside value that was not given, such as a goal, is drawn from the range that training used.
            shares = np.random.default_rng([seed, 2]).random(len(values))
            span = np.where(np.isfinite(commands.high - commands.low), commands.high - commands.low, np.nan)
            values = np.where(np.isnan(values), commands.low + shares * span, values)
            if np.isnan(values).any():
                commands.require()
        stated = dict(zip(commands.names, values.tolist(), strict=True))
        return Trial(world.name, plant, *world.applied(unit, settings, seed), seed, stated)

    def _guard(self, settings: Settings) -> Guard | None:
        plan, world = self.plan, self.subject.unit.world
        if self.subject.robot.kind != "arm":
            return None
        return Guard(
            self.subject.robot,
            allow_table=plan.allow_table,
            voltage=world["voltage"],
            settings=settings,
            payload=world["payload"],
        )

    def _readiness(self, tested: Tested, unequal: bool) -> Readiness:
        rows, aim, name = tested.rows[tested.judged], tested.job.aim, tested.job.policy.name
        runs = summarise(rows, aim.score, OWN_WORLD.name)
        failed = {row.world for row in tested.rows[: tested.judged.start] if not row.passed}
        if self._unseen:
            sentences = [f"{name} {aim.rule} on {runs.passes} of {runs.runs} unseen plants; a go needs {GO_SHARE:.0%}."]
        else:
            outcome = "passes" if runs.passes else "fails"
            sentences = [f"{name} {outcome} on the nominal robot, where the test is that it {aim.rule}."]
        remarks = (
            (runs.falls, f"Runs that end in a fall: {runs.falls}."),
            (runs.faults, f"Runs with a target that is not finite, or that diverge: {runs.faults}."),
            (failed, f"It has failures in {len(failed)} of {len(self.plan.worlds)} changed worlds."),
            (tested.ladders and not tested.rows[-1].passed, "Sensitivity is left out: the nominal run fails already."),
            (unequal, f"It ran with {commands_text(tested.commands)}, and is ranked against runs with other commands."),
            (not self.subject.measured, "For a verdict on your own robot, give --profile."),
        )
        sentences += [remark for applies, remark in remarks if applies]
        go = runs.passes >= GO_SHARE * runs.runs and not runs.faults
        return Readiness(policy=name, go=go, reason=" ".join(sentences), runs=runs, commands=tested.commands)


def commands_text(commands: Mapping[str, float]) -> str:
    return ", ".join(f"{name}={value:g}" for name, value in commands.items()) or "no command"


def _sensitivities(tested: Tested) -> list[Sensitivity]:
    if not tested.ladders:
        return []
    runs = list(zip(tested.job.trials, tested.rows, strict=True))[tested.judged.stop :]
    return sensitivities(tested.ladders, {trial.world: (trial, row) for trial, row in runs}, runs[-1], tested.job.aim)
