"""The checks that hold a real run against simulated robots, in the order in which they are made."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol, cast

from robot_bridge.compare.cause_search import Explanation
from robot_bridge.compare.conditions_check import ConditionsCheck
from robot_bridge.compare.policy_check import PolicyCheck
from robot_bridge.compare.predictors import Predictors
from robot_bridge.compare.replay_check import ReplayCheck
from robot_bridge.compare.result import Metric, Source
from robot_bridge.compare.thresholds import TOO_GROSS_TO_FIT
from robot_bridge.compare.walk_check import WalkCheck, is_narrow, last_strides


class RunCheck(Protocol):
    """One way of holding the run against the simulated robots. Making one runs its simulations."""

    metrics: list[Metric]

    def explanations(self) -> list[Explanation]:
        """Changes to the robot that would explain the metrics that are outside, best first."""


Done = Mapping[Source, RunCheck]


def _check_conditions(predictors: Predictors, done: Done) -> RunCheck:
    return ConditionsCheck(predictors)


def _check_by_replay(predictors: Predictors, done: Done) -> RunCheck:
    return ReplayCheck(predictors)


def _check_whole_walk(predictors: Predictors, done: Done) -> RunCheck | None:
    """It is linear, so it is only for small faults, under the conditions that the profile expects."""
    if not (predictors.population and is_narrow(predictors.population)):
        return None
    gross = max(metric.excess for metric in done["replay"].metrics) >= TOO_GROSS_TO_FIT
    strides = last_strides(predictors.windows)
    return WalkCheck(strides, predictors) if strides and _passes(done["recording"]) and not gross else None


def _check_policy(predictors: Predictors, done: Done) -> RunCheck | None:
    run = predictors.run.policy
    return PolicyCheck(run, predictors) if run and run.kept_its_rate else None


CHECKS: Mapping[Source, Callable[[Predictors, Done], RunCheck | None]] = {
    "recording": _check_conditions,
    "replay": _check_by_replay,
    "fit": _check_whole_walk,
    "policy": _check_policy,
}
"""Each is given the checks before it, and returns None if it does not apply."""

SEARCHED: tuple[Source, ...] = ("replay", "policy")
"""The checks whose failure starts a search for a cause. Replay comes first, since it tells joints apart."""


@dataclass(frozen=True, eq=False)
class Assessment:
    """The checks that were made on one set of simulated robots."""

    predictors: Predictors
    checks: Done

    @property
    def metrics(self) -> list[Metric]:
        return [metric for check in self.checks.values() for metric in check.metrics]

    @property
    def inside(self) -> bool:
        return all(map(_passes, self.checks.values()))

    @property
    def unexplained(self) -> Source | None:
        """The first of SEARCHED that fails."""
        return next((name for name in SEARCHED if name in self.checks and not _passes(self.checks[name])), None)

    @property
    def replay(self) -> ReplayCheck:
        return cast(ReplayCheck, self.checks["replay"])


def assess(predictors: Predictors, *, whole: bool = True) -> Assessment:
    """Make each check that applies. Unless `whole`, stop at the first of SEARCHED that fails."""
    done: dict[Source, RunCheck] = {}
    for name, make in CHECKS.items():
        if (check := make(predictors, done)) is not None:
            done[name] = check
            if not whole and name in SEARCHED and not _passes(check):
                break
    return Assessment(predictors, done)


def _passes(check: RunCheck) -> bool:
    return all(metric.inside for metric in check.metrics)
