"""The order of merit among policies with one task. They met the same simulated robots, so comparisons are paired."""

from collections.abc import Collection, Mapping, Sequence

from robot_bridge.evaluate.objectives import HIGHER_IS_BETTER, Objective
from robot_bridge.evaluate.scored_runs import ScoredRun
from robot_bridge.evaluate.statistics import RunStatistics, by_robot, mean_interval, summarise
from robot_bridge.types import Array


class RankedPolicy(RunStatistics):
    """A policy's place, with the runs that it was ranked on.

    Attributes:
        rank: From 1.
        tied_with_best: Whether the runs cannot tell it from the first. None with only one simulated robot.
    """

    rank: int
    tied_with_best: bool | None


def rank(rows: Mapping[str, Sequence[ScoredRun]], objective: Objective, go: Collection[str]) -> list[RankedPolicy]:
    """Order policies: those in `go` first, then by fewest faults, then by most passes, and then by the score.

    Args:
        rows: Each policy's runs, by its name.
        objective: The task that they share.
        go: The names of those whose verdict is a go.
    """
    sign = -1 if objective.score in HIGHER_IS_BETTER else 1

    def demerits(runs: RunStatistics) -> tuple[float, ...]:
        cost = float("inf") if runs.score.value is None else sign * runs.score.value
        return runs.policy not in go, runs.faults, -runs.passes, cost

    def passes(runs: RunStatistics) -> Array:
        return by_robot(rows[runs.policy], lambda row: row.passed)

    def costs(runs: RunStatistics) -> Array:
        return sign * by_robot(rows[runs.policy], lambda row: row.score(objective))

    ordered = sorted((summarise(policy, None, own, objective) for policy, own in rows.items()), key=demerits)
    best = ordered[0]

    def tied(runs: RunStatistics) -> bool | None:
        if runs.faults > best.faults or (runs.policy in go) != (best.policy in go):
            return False
        fewer_passes = mean_interval(passes(best) - passes(runs)).low
        worse_score = mean_interval(costs(runs) - costs(best)).low
        return None if fewer_passes is None or worse_score is None else fewer_passes <= 0 and worse_score <= 0

    return [RankedPolicy(**dict(runs), rank=place, tied_with_best=tied(runs)) for place, runs in enumerate(ordered, 1)]
