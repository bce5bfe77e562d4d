"""Holds a run against unseen plants, then changes the plants until they explain it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from robot_bridge.compare.by_fit import POPULATION, FitCheck, is_narrow, last_strides
from robot_bridge.compare.by_policy import PolicyCheck
from robot_bridge.compare.by_replay import ReplayCheck, replay_windows
from robot_bridge.compare.causes import LOOP_LATENCY, VOLTAGE, Change
from robot_bridge.compare.goal_noise import straying
from robot_bridge.compare.result import MARGIN, Metric, held_against
from robot_bridge.compare.run import Run
from robot_bridge.compare.search import NEARLY_AS_GOOD, Explanation, explanations
from robot_bridge.compare.windows import Window, choose_windows
from robot_bridge.logs.log import Log
from robot_bridge.profile.profile import Profile
from robot_bridge.profile.ranges import BATTERY_SUPPLY, MAINS_SUPPLY
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.sampling import Range, apply_draw, draw_units
from robot_bridge.robot.settings import ACCELERATION_UNIT
from robot_bridge.types import Array, Progress

# The least error, in degrees, that is expected of the model: encoder steps; or also footfalls, when walking.
ERROR_FLOOR, WALKING_ERROR_FLOOR = 0.05, 0.1
UNSCORED_ERROR = 0.25  # For a profile with no held-out score.
LATENCY_ALLOWANCE = 0.006
TOO_GROSS_TO_FIT = 1.5  # Times a limit of replay. The fit is linear.
MAX_CAUSES = 2
WORTH_TRYING = 0.3  # The least share of the misfit that a cause must remove.
MOSTLY = 0.85
SEARCHING = "Looking for the cause"


@dataclass(frozen=True, eq=False)
class Trial:
    """One set of plants, held against the run."""

    run: Run
    windows: Sequence[Window]
    centre: RobotParams
    plants: Sequence[RobotParams]
    errors: Array  # The model's own on each joint, in radians.
    population: Sequence[RobotParams] = ()  # Many more plants, to fit a walk with.

    @cached_property
    def replay(self) -> ReplayCheck:
        return ReplayCheck(self.windows, self.centre, self.plants, self._errors_with_footfalls)

    @cached_property
    def fit(self) -> FitCheck | None:
        if not (self.population and self.strides and is_narrow(self.population)):
            return None
        subtle = max(metric.excess for metric in self.replay.metrics) < TOO_GROSS_TO_FIT
        sound = all(metric.inside for metric in self.conditions)
        return FitCheck(self.strides, self.centre, self.population, self.errors) if subtle and sound else None

    @cached_property
    def strides(self) -> Window | None:
        """From the latest window in which the robot stepped."""
        return next(filter(None, map(last_strides, reversed(self.windows))), None) if self.run.on_feet else None

    @cached_property
    def policy(self) -> PolicyCheck | None:
        run, errors = self.run.policy, self._errors_with_footfalls
        return PolicyCheck(run, self.centre, self.plants, errors) if run and run.kept_its_rate else None

    @property
    def metrics(self) -> list[Metric]:
        checks = [check for check in (self.replay, self.fit, self.policy) if check]
        return [*self.conditions, *(metric for check in checks for metric in check.metrics)]

    @property
    def _errors_with_footfalls(self) -> Array:
        return np.maximum(self.errors, np.radians(WALKING_ERROR_FLOOR) * self.run.on_feet)

    @property
    def conditions(self) -> list[Metric]:
        """What the log states outright."""
        log, metrics = self.run.logs[0], []
        supply = (
            MARGIN * (BATTERY_SUPPLY if log.robot.kind == "legged" else MAINS_SUPPLY) * self.centre.value("voltage")
        )
        for name, value, allowance, unit in (
            ("voltage", log.supply_voltage, supply, "V"),
            ("loop_latency", log.loop_latency, LATENCY_ALLOWANCE, "s"),
        ):
            if value is not None:
                plants = np.array([plant.value(name) for plant in self.plants])
                metrics.append(held_against(plants, value, allowance, name, "recording", unit=unit, lowest=0))
        return metrics

    def failed_check(self) -> ReplayCheck | PolicyCheck | None:
        """Replay comes first, since it tells joints apart."""
        if not all(metric.inside for metric in self.replay.metrics):
            return self.replay
        return self.policy if self.policy and not all(metric.inside for metric in self.policy.metrics) else None

    def changed(self, change: Change) -> "Trial":
        plants = [change.applied(plant) for plant in self.plants]
        return replace(self, centre=change.applied(self.centre), plants=plants, population=())


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """`after` holds the plants with every cause applied. If it still fails, a mechanism is missing."""

    causes: list[Explanation]
    alternatives: list[Explanation]
    after: Trial


def first_trial(
    run: Run, profile: Profile, ranges: Sequence[Range], plants: int, seed: int, progress: Progress
) -> Trial:
    unit, log = profile.unit(), run.logs[0]
    central = apply_draw(unit, ranges, np.array([entry.centre for entry in ranges]))
    drawn = draw_units(unit, ranges, POPULATION if run.on_feet else plants, seed)
    centre, *drawn = (_as_set(plant, log) for plant in (central, *drawn))
    score = profile.scores.get("law")
    errors = [
        score.joints_rms_deg.get(name, score.rms_deg) if score else UNSCORED_ERROR for name in log.robot.joint_names
    ]
    windows = choose_windows(run.wholes, centre, replay_windows, progress)
    allowed = np.radians(np.maximum(errors, ERROR_FLOOR))
    if noise := max((entry.high for entry in ranges if entry.parameter == "action_noise"), default=0.0):
        allowed = np.hypot(allowed, straying(windows, centre, [noise])[0])
    return Trial(run, windows, centre, drawn[:plants], allowed, drawn)


def diagnose(trial: Trial, progress: Progress) -> Diagnosis:
    stated = [Explanation(_stated_change(m, trial.centre), 1.0) for m in trial.conditions if not m.inside]
    for cause in stated:
        trial = trial.changed(cause.change)
    fitted = _search(trial, progress)
    progress(SEARCHING, 1.0)
    # The supply changes every motor, so it leads. A late loop changes no joint's response, so it comes last.
    first = [cause for cause in stated if cause.change.cause is VOLTAGE]
    return replace(fitted, causes=[*first, *fitted.causes, *stated[len(first) :]])


def _search(start: Trial, progress: Progress) -> Diagnosis:
    trial, found, alternatives = start, list[Explanation](), list[Explanation]()
    if start.fit and (fitted := start.fit.explanations()):
        changed = start.changed(fitted[0].change)
        # If replay failed and still does, the fault is too large to be linear, or of a kind that the fit lacks.
        if changed.failed_check() is not changed.replay or start.failed_check() is not start.replay:
            trial, found, alternatives = changed, fitted[:1], fitted[1:]
    while (check := trial.failed_check()) and len(found) < MAX_CAUSES:
        progress(SEARCHING, len(found) / MAX_CAUSES)
        best, *others = explanations(check.misfit, trial.centre)
        changed = trial.changed(best.change)
        # A policy's few figures, or the little that a strong cause leaves, are easily matched by accident.
        doubtful = check is not trial.replay or any(best.share < MOSTLY <= cause.share for cause in found)
        if best.share < WORTH_TRYING or (doubtful and changed.failed_check()):
            break
        if not found:
            alternatives = [other for other in others if other.share > NEARLY_AS_GOOD * best.share]
        found.append(best)
        trial = changed
    if check is trial.replay and 1 - np.prod([1 - cause.share for cause in found]) < MOSTLY:
        return Diagnosis([], [], start)
    return Diagnosis(found, alternatives[:3], trial)


def _stated_change(metric: Metric, centre: RobotParams) -> Change:
    if metric.name == VOLTAGE.parameter:
        return Change(VOLTAGE, metric.value / centre.value(metric.name))
    return Change(LOOP_LATENCY, metric.value - centre.value(metric.name))


def _as_set(unit: RobotParams, log: Log) -> RobotParams:
    """`unit` at the acceleration setting that the log recorded, so that a change to its limit takes effect."""
    if not log.acceleration_recorded:
        return unit
    settings = list(unit.settings)
    for index, (name, logged) in enumerate(zip(unit.robot.joint_names, log.settings, strict=True)):
        if logged.acceleration != settings[index].acceleration:
            settings[index] = settings[index].model_copy(update={"acceleration": logged.acceleration})
            unit = unit.changed("acceleration_limit", logged.acceleration * ACCELERATION_UNIT, target=name)
    return replace(unit, settings=tuple(settings))
