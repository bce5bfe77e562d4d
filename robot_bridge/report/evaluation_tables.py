"""An evaluation's tables, which the terminal and the page both show."""

from collections.abc import Iterator, Mapping, Sequence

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
MISHAPS = {
    "faults": "faulted",
    "falls": "fell",
    "blocked": "blocked",
    "guarded": "held back",
    "collisions": "collided",
}
WORSE = {
    "torque_limit": "weaker motors",
    "stiffness": "softer servos",
    "damping": "more drag",
    "friction": "stickier gears",
    "armature": "heavier rotors",
    "loop_latency": "later commands",
    "acceleration": "slower starts",
    "backlash": "looser gears",
    "voltage": "a weaker supply",
    "mass": "heavier links",
    "payload": "a heavier load",
    "floor_friction": "a slippery floor",
    "position_noise": "noisier readings",
    "push": "harder pushes",
}
"""What it means for each parameter of the sensitivity test to get worse."""
SHOWN_POLICIES, SHOWN_PARAMETERS = 8, 6
LEAST_SHOWN_SHARE = 0.005  # Less would be printed as 0%.
NOTHING = "–"

Cells = Mapping[str, object]
"""One row of a table, by its columns' titles."""


def tables(result: EvaluateResult, parameters: int = SHOWN_PARAMETERS) -> list[ResultTable]:
    """The tables that have something to say. `parameters` is how many of the best policy's sensitivities are shown."""
    found = [
        _worlds_table(result),
        _effort_table(result),
        *_sensitivity_tables(result, parameters),
        _verdicts_table(result),
    ]
    return [table for table in found if table.rows]


def score_title(result: EvaluateResult) -> str:
    """What the scores are, with their unit."""
    return result.error_title or SCORE_TITLES[result.score] if result.score else "score"


def has_changed_worlds(result: EvaluateResult) -> bool:
    """Whether the rows are of worlds that were asked for, and so not those that decide the verdicts."""
    return any(entry.world != UNCHANGED.name for entry in result.worlds)


def with_unit(parameter: str) -> str:
    """A parameter's name as a title, such as `delay, s`."""
    unit = PARAMETERS[parameter].unit if parameter in PARAMETERS else "servo setting"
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
            "passes": _passes(entry.runs),
            "went wrong": "run refuses it" if entry.refused else _mishaps(entry.runs),
            "faults in scenarios": in_worlds.faults if in_worlds and in_worlds.faults else NOTHING,
            "passes in scenarios": _passes(in_worlds) if in_worlds else NOTHING,
            "likely pass rate": _percentages(ranked_on.pass_rate),
            score_title(result): _interval(ranked_on.score),
            "command": commands_text(entry.commands) if unequal else NOTHING,
        }

    ordered = [*places, *(name for name in verdicts if name not in places)]
    caption = f"A go needs {GO_SHARE:.0%} of the runs to pass, with nothing changed.{_about_intervals(result.ranking)}"
    if len(places) > 1:
        best = "highest" if result.score in HIGHER_IS_BETTER else "lowest"
        where = " Those three are over the scenarios." if changed else ""
        caption += f"\nOrder: every go first; then the fewest faults, the most passes and the {best} score.{where}"
    if several and len(places) < len(verdicts):
        caption += "\nA policy that run refuses, or whose task is not known, has no rank."
    return _table("Verdicts", [cells(verdicts[name], places.get(name)) for name in ordered], caption)


def _worlds_table(result: EvaluateResult) -> ResultTable:
    """Without scenarios, the verdicts' table says as much."""
    rows = [
        names
        | {
            "passes": _passes(entry),
            "went wrong": _mishaps(entry),
            score_title(result): _interval(entry.score),
            **({"distance, m": _distance(runs)} if result.task else {}),
            "walks": NOTHING if runs[0].distance_m is None else f"{entry.walks} of {entry.runs}",
        }
        for names, entry, runs in _shown_worlds(result)
        if has_changed_worlds(result)
    ]
    caption = "A scenario changes the robot or its surroundings. It does not enter the verdict."
    return _table("Scenarios", rows, caption + _about_intervals(result.worlds))


def _effort_table(result: EvaluateResult) -> ResultTable:
    rows = []
    for names, _, runs in _shown_worlds(result):
        use = mean_use(runs)
        busiest = {
            f"output above the rated {result.rated_torque:g} N m": _busiest(use, "shaft_above_rated"),
            "at its torque limit": _busiest(use, "at_limit"),
        }
        if set(busiest.values()) != {NOTHING}:
            rows.append(names | busiest)
    return _table("Hardest-working joints", rows, "Each with the share of the time that it spent there.")


def _shown_worlds(result: EvaluateResult) -> Iterator[tuple[dict[str, object], RunStatistics, Sequence[ScoredRun]]]:
    """For the best policies in each world: the cells that name the two, the statistics, and the runs."""
    runs = grouped(result.rows, lambda row: (row.policy, row.world))
    policies = dict.fromkeys(entry.policy for entry in (*result.ranking, *result.worlds))
    for policy in list(policies)[:SHOWN_POLICIES]:
        for entry in (entry for entry in result.worlds if entry.policy == policy):
            names: dict[str, object] = {
                "policy": policy if len(policies) > 1 else NOTHING,
                "scenario": entry.world if has_changed_worlds(result) else NOTHING,
            }
            yield names, entry, runs[policy, entry.world or ""]


def _about_intervals(entries: Sequence[RunStatistics]) -> str:
    return " Spans are 90% intervals." if any(entry.score.low is not None for entry in entries) else ""


def _sensitivity_tables(result: EvaluateResult, parameters: int) -> list[ResultTable]:
    """The best policy's greatest weaknesses, and the greatest of each other policy."""

    def cells(entry: Sensitivity) -> dict[str, object]:
        return {
            "parameter": with_unit(entry.parameter),
            "best estimate": _value(entry.parameter, entry.nominal),
            "still passes at": _value(entry.parameter, entry.holds_to),
            "fails at": "none" if entry.breaks_at is None else _value(entry.parameter, entry.breaks_at),
            "score lost": f"{entry.loss:.0%}",
        }

    by_policy = [[entry for entry in result.sensitivity if entry.policy == own.policy] for own in result.ranking]
    best, *others = by_policy or [[]]
    of_best = [{"change": WORSE[entry.parameter], **cells(entry)} for entry in best[:parameters]]
    of_others = [{"policy": own[0].policy, **cells(own[0])} for own in others if own]
    caption = "The robot is made worse in one way at a time, in steps. The score lost is the mean over those steps."
    return [
        _table(f"What hurts {result.best} most", of_best, caption),
        _table("What hurts the others most", of_others, "" if of_best else caption),
    ]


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


def _percentages(shares: Interval) -> str:
    return NOTHING if shares.low is None or shares.high is None else f"{shares.low:.0%} to {shares.high:.0%}"


def _interval(interval: Interval) -> str:
    value, low, high = map(significant, (interval.value, interval.low, interval.high))
    return value if interval.low is None else f"{value} ({low} to {high})"


def _busiest(use: Mapping[str, Mapping[str, float]], share: str) -> str:
    joint = max(use, key=lambda name: use[name][share])
    return f"{joint} {use[joint][share]:.0%}" if use[joint][share] >= LEAST_SHOWN_SHARE else NOTHING
