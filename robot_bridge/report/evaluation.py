"""An evaluation as tables, a spreadsheet and a page."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from robot_bridge.evaluate.evaluation import Evaluation, commands_text
from robot_bridge.evaluate.ranking import Interval, Summary, grouped
from robot_bridge.evaluate.scoring import JointUse, Row
from robot_bridge.evaluate.sensitivity import Sensitivity
from robot_bridge.evaluate.trace import Trace
from robot_bridge.profile.parameters import PARAMETERS
from robot_bridge.report import plots
from robot_bridge.report.page import significant, write_page
from robot_bridge.report.spreadsheet import write_csv
from robot_bridge.report.table import Table
from robot_bridge.types import Array

SCORE_TITLES = {
    "distance_m": "distance, m",
    "yaw_rate_error_rad_s": "yaw rate error, rad/s",
    "seconds": "seconds upright",
    "tracking_error_deg": "tracking error, °",
    "reaching_error_m": "reaching error, m",
}
SHOWN_POLICIES, SHOWN_PARAMETERS, SHOWN_JOINTS = 8, 6, 4


def tables(result: Evaluation, parameters: int = SHOWN_PARAMETERS) -> list[Table]:
    """What the terminal and the page both show. Tables with nothing to say are left out."""
    found = [_worlds_table(result), _ranking_table(result), _sensitivity_table(result, parameters)]
    return [table for table in found if table.rows]


def write_rows(path: Path, rows: Sequence[Row]) -> Path:
    flat = [
        row.model_dump(exclude={"joints"})
        | {f"{joint}.{name}": share for joint, use in row.joints.items() for name, share in use}
        for row in rows
    ]
    return write_csv(path, list(flat[0]), (list(row.values()) for row in flat))


def write_torques(path: Path, trace: Trace, robot: int) -> Path:
    names = [f"{joint}.{kind}" for kind in ("torque", "shaft_torque") for joint in trace.robot.joint_names]
    t = _step_times(trace, robot)
    torques = [signal[robot, : len(t)] for signal in (trace.torque, trace.shaft_torque)]
    return write_csv(path, ["t", *names], np.column_stack([t, *torques]))


def write_report(path: Path, result: Evaluation, trace: Trace) -> Path:
    """`trace` holds one run of the best policy."""
    ladders = [entry for entry in result.sensitivity if entry.policy == result.best]
    use = _mean_use([row for row in result.rows if row.policy == result.best])
    scores = _scores_plot(result)
    return write_page(
        path,
        "evaluation.html.j2",
        result=result,
        runs=next(entry.runs for entry in result.readiness if entry.policy == result.best),
        score=SCORE_TITLES[result.score],
        weakest=ladders[0].parameter if ladders else None,
        tables=tables(result, len(ladders)),
        scores=scores,
        has_bars=any("error_y" in points for points in scores["data"]),
        ladders=[(entry.parameter, _ladder_plot(entry, result)) for entry in ladders],
        torque_use=plots.figure(
            [plots.bars(list(use), [100 * u[name] for u in use.values()], name) for name in JointUse.model_fields],
            y="% of the time",
        ),
        torques=_torque_plot(trace, result.rated_torque),
        videos=[Path(file).relative_to(path.parent).as_posix() for file in result.files if file.endswith(".gif")],
    )


def _worlds_table(result: Evaluation) -> Table:
    counted = ["falls", "walks"] if result.rows[0].distance_m is not None else []
    counted += _faults_column(result)
    runs = grouped(result.rows, lambda row: (row.policy, row.world))
    leading = {entry.policy for entry in result.ranking[:SHOWN_POLICIES]} | {result.best}

    def cells(summary: Summary) -> list[object]:
        use = _mean_use(runs[summary.policy, summary.world or ""])
        counts = [getattr(summary, name) for name in counted]
        torque = [_busiest(use, "above_rated"), _busiest(use, "at_limit")]
        return [summary.policy, summary.world, _passes(summary), _interval(summary.score), *counts, *torque]

    columns = ["policy", "world", "passes", SCORE_TITLES[result.score], *counted]
    rows = [cells(summary) for summary in result.worlds if summary.policy in leading]
    return Table("Worlds", [*columns, f"most above {result.rated_torque:g} N m", "most at its limit"], rows)


def _ranking_table(result: Evaluation) -> Table:
    go = {entry.policy: "go" if entry.go else "no-go" for entry in result.readiness}
    commands = {entry.policy: commands_text(entry.commands) for entry in result.readiness}
    unequal, faults = ["command"] if len(set(commands.values())) > 1 else [], _faults_column(result)
    rows = [
        [
            f"{entry.rank}{' (tied)' if entry.tied_with_best and entry.rank > 1 else ''}",
            entry.policy,
            _passes(entry),
            _interval(entry.pass_rate, 2),
            _interval(entry.score),
            *(entry.faults for _ in faults),
            *(commands[entry.policy] for _ in unequal),
            go[entry.policy],
        ]
        for entry in result.ranking
    ]
    columns = ["rank", "policy", "passes", "pass rate", SCORE_TITLES[result.score], *faults, *unequal, "on this robot"]
    return Table("Ranking, with 90 % intervals", columns, rows if len(rows) > 1 else [])


def _faults_column(result: Evaluation) -> list[str]:
    return ["faults"] if any(row.faulted for row in result.rows) else []


def _sensitivity_table(result: Evaluation, parameters: int) -> Table:
    def shown(policy: str) -> list[Sensitivity]:
        own = [entry for entry in result.sensitivity if entry.policy == policy]
        return own[: parameters if policy == result.best else 1]

    rows = [
        [
            entry.policy,
            _with_unit(entry.parameter),
            f"{entry.loss:.0%}",
            f"{entry.nominal:.3g}",
            f"{entry.holds_to:.3g}",
            "–" if entry.breaks_at is None else f"{entry.breaks_at:.3g}",
        ]
        for ranked in result.ranking
        for entry in shown(ranked.policy)
    ]
    return Table("Most sensitive to", ["policy", "parameter", "score lost", "nominal", "holds to", "breaks at"], rows)


def _with_unit(parameter: str) -> str:
    unit = PARAMETERS[parameter].unit if parameter in PARAMETERS else "register"
    return f"{parameter}, {unit}" if unit else parameter


def _passes(summary: Summary) -> str:
    return f"{summary.passes} of {summary.runs}"


def _interval(interval: Interval, digits: int = 3) -> str:
    value, low, high = (significant(number, digits) for number in (interval.value, interval.low, interval.high))
    return value if interval.low is None else f"{value} ({low} to {high})"


def _mean_use(rows: Sequence[Row]) -> dict[str, dict[str, float]]:
    return {
        joint: {
            name: sum(getattr(row.joints[joint], name) for row in rows) / len(rows) for name in JointUse.model_fields
        }
        for joint in rows[0].joints
    }


def _busiest(use: dict[str, dict[str, float]], share: str) -> str:
    joint = max(use, key=lambda name: use[name][share])
    return f"{joint} {use[joint][share]:.0%}" if use[joint][share] >= 0.005 else "–"


def _scores_plot(result: Evaluation) -> plots.Figure:
    """Across worlds if there are several, else across policies, else across plants."""
    title = SCORE_TITLES[result.score]

    def scored(labels: list[str], summaries: Sequence[Summary], name: str) -> plots.Trace:
        values, low, high = np.array([(s.score.value, s.score.low, s.score.high) for s in summaries], float).T
        ends = np.fmin(low, values), np.fmax(high, values)
        return plots.markers(labels, values, name, interval=None if np.isnan(low).all() else ends)

    if len(result.worlds) > len(result.ranking):
        shown = [[s for s in result.worlds if s.policy == ranked.policy] for ranked in result.ranking[:SHOWN_POLICIES]]
        return plots.figure([scored([s.world or "" for s in own], own, own[0].policy) for own in shown], y=title)
    if len(result.ranking) > 1:
        return plots.figure([scored([s.policy for s in result.worlds], result.worlds, title)], y=title)
    points = [(row.plant or 0, row.scored(result.score), row.passed) for row in result.rows]
    return plots.figure(_passed_and_failed(points), x="plant", y=title)


def _passed_and_failed(points: Sequence[tuple[float, float | None, bool]]) -> list[plots.Trace]:
    x, y, passed = np.array(points, float).T
    kinds = ("passed", plots.GREEN, passed == 1), ("failed", plots.RED, passed == 0)
    return [plots.markers(x[chosen], y[chosen], name, colour) for name, colour, chosen in kinds if chosen.any()]


def _ladder_plot(entry: Sensitivity, result: Evaluation) -> plots.Figure:
    points = _passed_and_failed([(rung.value, rung.score, rung.passed) for rung in entry.rungs])
    x, y = _with_unit(entry.parameter), SCORE_TITLES[result.score]
    figure = plots.figure(points, x=x, y=y, height=240, levels={"nominal": entry.nominal_score})
    figure["layout"]["showlegend"] = False
    return figure


def _torque_plot(trace: Trace, rated: float) -> plots.Figure:
    t = _step_times(trace, 0)
    motor, shaft = trace.torque[0, : len(t)], trace.shaft_torque[0, : len(t)]
    panels = {
        trace.robot.joint_names[joint]: [
            plots.line(t, motor[:, joint], "motor", plots.BLUE),
            plots.line(t, shaft[:, joint], "shaft", plots.ORANGE),
            *(plots.line(t[[0, -1]], [side * rated] * 2, "rated", plots.GREY, dash="dash") for side in (-1, 1)),
        ]
        for joint in np.argsort(-np.square(motor).sum(axis=0))[:SHOWN_JOINTS]
    }
    return plots.stacked(panels, x="time, s")


def _step_times(trace: Trace, robot: int) -> Array:
    return np.arange(max(round(trace.stopped_at[robot] / trace.timestep), 1)) * trace.timestep
