"""An evaluation as a page."""

from collections.abc import Mapping, Sequence

import numpy as np

from robot_bridge.evaluate.metrics import TorqueHistory
from robot_bridge.evaluate.result import EvaluateResult
from robot_bridge.evaluate.sensitivity import Sensitivity
from robot_bridge.evaluate.statistics import RunStatistics
from robot_bridge.evaluate.verdicts import Verdict
from robot_bridge.report import plots
from robot_bridge.report.animation import Animation
from robot_bridge.report.evaluation_tables import SHOWN_POLICIES, WORSE, mean_use, score_title, tables, with_unit
from robot_bridge.report.page import page_text

TONES = {"go": "good", "no-go": "bad", "not-scored": "warn"}
TORQUE_USES = {
    "above_rated": "motor above the rated torque",
    "shaft_above_rated": "shaft above the rated torque",
    "at_limit": "at its torque limit",
}


def headline(verdict: Verdict, policy: str | None) -> str:
    """The verdict as what to do with `policy`, which is None if there are several and none is the best."""
    return {
        "go": f"Go: {policy} works in simulation, so give it a careful first run on the robot.",
        "no-go": f"No-go: keep {policy or 'these policies'} off the robot.",
        "not-scored": f"Not scored: watch {policy or 'each policy'} in simulation before you trust it on the robot.",
    }[verdict]


def evaluation_page(
    result: EvaluateResult, torques: Mapping[str, TorqueHistory], animation: Animation | None, videos: Sequence[str]
) -> str:
    """The page's HTML.

    Args:
        result: What it shows.
        torques: By joint, in the best policy's first run. Empty if there is no such run.
        animation: That policy's robot in motion.
        videos: The paths of that policy's videos, from the page's folder.
    """
    sensitivities = [entry for entry in result.sensitivity if entry.policy == result.best]
    *details, verdicts = tables(result, len(sensitivities))
    return page_text(
        "evaluation.html.j2",
        result=result,
        headline=headline(result.verdict, result.best),
        tone=TONES[result.verdict],
        runs=next((entry.runs for entry in result.readiness if entry.policy == result.best and result.rule), None),
        score=score_title(result),
        weakest=WORSE[sensitivities[0].parameter] if sensitivities else None,
        tables=[verdicts, *details],
        scores=_scores_plot(result) if result.ranking else None,
        has_bars=len(result.worlds) > 1 and any(entry.score.low is not None for entry in result.worlds),
        sensitivities=[(WORSE[entry.parameter], _sensitivity_plot(entry, result)) for entry in sensitivities],
        torque_use=_use_plot(result) if torques else None,
        torques=_torque_plot(torques, result.rated_torque) if torques else None,
        animation=animation,
        videos=videos,
    )


def _scores_plot(result: EvaluateResult) -> plots.Figure:
    """Across worlds if there are several, else across policies, else across simulated robots."""
    title = score_title(result)
    by_policy = [[entry for entry in result.worlds if entry.policy == ranked.policy] for ranked in result.ranking]

    def scored(labels: list[str], statistics: Sequence[RunStatistics], name: str) -> plots.Series:
        values, low, high = np.array([(s.score.value, s.score.low, s.score.high) for s in statistics], float).T
        ends = np.fmin(low, values), np.fmax(high, values)
        return plots.markers(labels, values, name, interval=None if np.isnan(low).all() else ends)

    if len(by_policy[0]) > 1:
        shown = by_policy[:SHOWN_POLICIES]
        return plots.figure([scored([s.world or "" for s in own], own, own[0].policy) for own in shown], y=title)
    if len(result.worlds) > 1:
        return plots.figure([scored([entry.policy for entry in result.ranking], result.ranking, title)], y=title)
    points = [
        (row.plant or 0, None if row.faulted else getattr(row, str(result.score)), bool(row.passed))
        for row in result.rows
    ]
    return plots.figure(_passed_and_failed(points), x="simulated robot", y=title)


def _passed_and_failed(points: Sequence[tuple[float, float | None, bool]]) -> list[plots.Series]:
    x, y, passed = np.array(points, float).T
    kinds = ("passed", plots.GREEN, passed == 1), ("failed", plots.RED, passed == 0)
    return [plots.markers(x[chosen], y[chosen], name, colour) for name, colour, chosen in kinds if chosen.any()]


def _sensitivity_plot(entry: Sensitivity, result: EvaluateResult) -> plots.Figure:
    points = _passed_and_failed([(step.value, step.score, step.passed) for step in entry.rungs])
    x, y = with_unit(entry.parameter), score_title(result)
    return plots.figure(points, x=x, y=y, height=240, levels={"best estimate": entry.nominal_score}, legend=False)


def _use_plot(result: EvaluateResult) -> plots.Figure:
    use = mean_use([row for row in result.rows if row.policy == result.best])
    bars = [
        plots.bars(list(use), [100 * own[name] for own in use.values()], label) for name, label in TORQUE_USES.items()
    ]
    return plots.figure(bars, y="% of the time")


def _torque_plot(torques: Mapping[str, TorqueHistory], rated: float) -> plots.Figure:
    panels = {
        joint: [
            plots.line(t, motor, "motor", plots.BLUE),
            plots.line(t, shaft, "shaft", plots.ORANGE),
            *(plots.line(t[[0, -1]], [side * rated] * 2, "rated", plots.GREY, dash="dash") for side in (-1, 1)),
        ]
        for joint, (t, motor, shaft) in torques.items()
    }
    return plots.stacked(panels, x="time, s")
