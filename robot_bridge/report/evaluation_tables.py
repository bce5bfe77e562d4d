"""An evaluation's tables, which the terminal and the page both show."""

from collections.abc import Mapping, Sequence

from robot_bridge.evaluate.objectives import HIGHER_IS_BETTER
from robot_bridge.evaluate.ranking import RankedPolicy
from robot_bridge.evaluate.result import EvaluateResult
from robot_bridge.evaluate.scored_runs import JointUse, ScoredRun
from robot_bridge.evaluate.sensitivity import Sensitivity
from robot_bridge.evaluate.statistics import Interval, RunStatistics, grouped
from robot_bridge.evaluate.verdicts import GO_SHARE, PolicyVerdict, commands_text
from robot_bridge.evaluate.worlds import UNCHANGED
from robot_bridge.profile.parameters import PARAMETERS
from robot_bridge.report.page import significant
from robot_bridge.report.table import ResultTable

SCORE_TITLES = {
    "distance_m": "distance, m",
    "yaw_rate_error_rad_s": "yaw rate error, rad/s",
    "seconds": "seconds upright",
    "tracking_error_deg": "tracking error, °",
    "reaching_error_m": "reaching error, m",
}
MISHAPS = {"faults": "faulted", "falls": "fell", "blocked": "blocked", "guarded": "guarded", "collisions": "collided"}
SHOWN_POLICIES, SHOWN_PARAMETERS = 8, 6
LEAST_SHOWN_SHARE = 0.005  # Less would be printed as 0%.
NOTHING = "–"

Cells = Mapping[str, object]
"""One row of a table, by its columns' titles."""


def tables(result: EvaluateResult, parameters: int = SHOWN_PARAMETERS) -> list[ResultTable]:
    """The tables that have something to say. `parameters` is how many of the best policy's sensitivities are shown."""
    found = [_worlds_table(result), _sensitivity_table(result, parameters), _verdicts_table(result)]
    return [table for table in found if table.rows]


def score_title(result: EvaluateResult) -> str:
    """What the scores are, with their unit."""
    return result.error_title or SCORE_TITLES[result.score] if result.score else "score"


def has_changed_worlds(result: EvaluateResult) -> bool:
    """Whether the rows are of worlds that were asked for, and so not those that decide the verdicts."""
    return any(entry.world != UNCHANGED.name for entry in result.worlds)


def with_unit(parameter: str) -> str:
    """A parameter's name as a title, such as `delay, s`."""
    unit = PARAMETERS[parameter].unit if parameter in PARAMETERS else "register"
    return f"{parameter}, {unit}" if unit else parameter


def mean_use(rows: Sequence[ScoredRun]) -> dict[str, dict[str, float]]:
    """Each joint's `JointUse` fields, averaged over the rows."""
    return {
        joint: {
            name: sum(getattr(row.joints[joint], name) for row in rows) / len(rows) for name in JointUse.model_fields
        }
        for joint in rows[0].joints
    }


def _table(title: str, rows: Sequence[Cells], caption: str) -> ResultTable:
    """Leaves out the columns in which no row has anything to say."""
    columns = [column for column in (rows[0] if rows else ()) if any(row[column] != NOTHING for row in rows)]
    return ResultTable(title, columns, [[row[column] for column in columns] for row in rows], caption)


def _verdicts_table(result: EvaluateResult) -> ResultTable:
    """The columns stand in the order in which they decide."""
    places = {entry.policy: entry for entry in result.ranking}
    verdicts = {entry.policy: entry for entry in result.readiness}
    several, changed = len(verdicts) > 1, has_changed_worlds(result)
    unequal = len({commands_text(entry.commands) for entry in result.readiness if not entry.refused}) > 1

    def cells(entry: PolicyVerdict, place: RankedPolicy | None) -> Cells:
        in_worlds = place if changed and several else None
        ranked_on = in_worlds or entry.runs
        return {
            "rank": _rank(place) if place and several else NOTHING,
            "policy": entry.policy,
            "verdict": entry.verdict,
            "passes, unchanged": _passes(entry.runs),
            "went wrong": "run refuses it" if entry.refused else _mishaps(entry.runs),
            "faults in the worlds": in_worlds.faults if in_worlds and in_worlds.faults else NOTHING,
            "passes in the worlds": _passes(in_worlds) if in_worlds else NOTHING,
            "pass rate": NOTHING if ranked_on.pass_rate.low is None else _interval(ranked_on.pass_rate, 2),
            score_title(result): _interval(ranked_on.score),
            "command": commands_text(entry.commands) if unequal else NOTHING,
        }

    ordered = [*places, *(name for name in verdicts if name not in places)]
    caption = f"A go needs {GO_SHARE:.0%} of unchanged runs passed, and none faulted, blocked, guarded or collided."
    if len(places) > 1:
        best = "highest" if result.score in HIGHER_IS_BETTER else "lowest"
        where = " Those three are over the worlds." if changed else ""
        caption += f"\nOrder: every go first; then the fewest faults, the most passes and the {best} score.{where}"
    if several and len(places) < len(verdicts):
        caption += "\nA policy that run refuses, or whose task is not known, has no rank."
    return _table("Verdicts", [cells(verdicts[name], places.get(name)) for name in ordered], caption)


def _worlds_table(result: EvaluateResult) -> ResultTable:
    runs = grouped(result.rows, lambda row: (row.policy, row.world))
    policies = dict.fromkeys(entry.policy for entry in (*result.ranking, *result.worlds))
    shown = list(policies)[:SHOWN_POLICIES]

    def cells(entry: RunStatistics) -> Cells:
        rows = runs[entry.policy, entry.world or ""]
        use = mean_use(rows)
        return {
            "policy": entry.policy,
            "world": entry.world,
            "passes": _passes(entry),
            "went wrong": _mishaps(entry),
            score_title(result): _interval(entry.score),
            **({"distance, m": _distance(rows)} if result.task else {}),
            "walks": NOTHING if rows[0].distance_m is None else entry.walks,
            f"longest above {result.rated_torque:g} N m": _busiest(use, "above_rated"),
            "longest at its torque limit": _busiest(use, "at_limit"),
        }

    rows = [cells(entry) for policy in shown for entry in result.worlds if entry.policy == policy]
    has_intervals = any(entry.score.low is not None for entry in result.worlds)
    return _table("Worlds", rows, "Brackets hold 90% intervals." if has_intervals else "")


def _sensitivity_table(result: EvaluateResult, parameters: int) -> ResultTable:
    def shown(policy: str) -> list[Sensitivity]:
        own = [entry for entry in result.sensitivity if entry.policy == policy]
        return own[: parameters if policy == result.best else 1]

    rows = [
        {
            "policy": entry.policy,
            "parameter": with_unit(entry.parameter),
            "score lost": f"{entry.loss:.0%}",
            "nominal": _value(entry.parameter, entry.nominal),
            "last pass": _value(entry.parameter, entry.holds_to),
            "first failure": "none" if entry.breaks_at is None else _value(entry.parameter, entry.breaks_at),
        }
        for ranked in result.ranking
        for entry in shown(ranked.policy)
    ]
    return _table("Most sensitive to", rows, "The nominal robot is made worse in one way at a time, step by step.")


def _value(parameter: str, value: float) -> str:
    """The acceleration register's 0 is its highest setting."""
    return "no limit" if parameter == "acceleration" and not value else f"{value:.3g}"


def _distance(rows: Sequence[ScoredRun]) -> str:
    """The nominal robot's. Unseen robots get different commands, so their distances have no useful mean."""
    return significant(rows[0].distance_m) if rows[0].plant is None else NOTHING


def _rank(place: RankedPolicy) -> str:
    return f"{place.rank} (tied)" if place.tied_with_best and place.rank > 1 else str(place.rank)


def _passes(runs: RunStatistics) -> str:
    return NOTHING if runs.pass_rate.value is None else f"{runs.passes} of {runs.runs}"


def _mishaps(runs: RunStatistics) -> str:
    counts = {word: getattr(runs, field) for field, word in MISHAPS.items()}
    return ", ".join(f"{count} of {runs.runs} {word}" for word, count in counts.items() if count) or NOTHING


def _interval(interval: Interval, digits: int = 3) -> str:
    value, low, high = (significant(number, digits) for number in (interval.value, interval.low, interval.high))
    return value if interval.low is None else f"{value} ({low} to {high})"


def _busiest(use: Mapping[str, Mapping[str, float]], share: str) -> str:
    joint = max(use, key=lambda name: use[name][share])
    return f"{joint} {use[joint][share]:.0%}" if use[joint][share] >= LEAST_SHOWN_SHARE else NOTHING
