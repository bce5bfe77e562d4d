"""The report of `compare`."""

import numpy as np

from robot_bridge.compare.comparison import Comparison
from robot_bridge.compare.metrics import simulated_traces
from robot_bridge.compare.result import CompareResult
from robot_bridge.compare.suspects import describe
from robot_bridge.report import plots
from robot_bridge.report.page import page_text

SHOWN_METRICS = 12


def comparison_page(result: CompareResult, comparison: Comparison, policy: str | None) -> str:
    """The HTML of a comparison: the verdict, what to do, the metrics and each joint's traces."""
    return page_text(
        "comparison.html.j2",
        result=result,
        robot=comparison.expected.params.robot,
        sources=[run.log.source for run in comparison.runs],
        policy=policy,
        describe=describe,
        shown=SHOWN_METRICS,
        traces=_lags_behind_targets(comparison),
    )


def _lags_behind_targets(comparison: Comparison) -> list[tuple[str, plots.Figure]]:
    """For each stretch, angles minus targets, since the angles themselves hide a degree or two."""
    predictor, diagnosis = comparison.predictor, comparison.diagnosis
    if predictor is None or diagnosis is None:
        return []
    drawn = simulated_traces(predictor, comparison.expected, diagnosis)
    traces = np.dstack([drawn, predictor.predict(diagnosis.best.vector[None]), predictor.measured])
    lags, figures = np.degrees(traces - predictor.goals[..., None]), []
    for stretch, rows in zip(predictor.stretches, predictor.slices, strict=True):
        t, panels = stretch.start + stretch.log.t, {}
        for name, own in zip(predictor.params.robot.joint_names, lags[:, rows], strict=True):
            simulated, fitted, real = own[:, :-2], own[:, -2], own[:, -1]
            panels[f"{name} (°)"] = [
                plots.band(t, simulated.min(axis=1), simulated.max(axis=1), "simulated robots"),
                plots.line(t, real, "real run", plots.INK),
                plots.line(t, fitted, "closest simulated robot", plots.ORANGE, dash="dot"),
            ]
        figures.append((stretch.title, plots.stacked(panels, x="time (s)")))
    return figures
