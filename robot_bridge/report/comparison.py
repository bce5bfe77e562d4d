"""The report of `compare`."""

import numpy as np

from robot_bridge.compare.checks import Assessment
from robot_bridge.compare.diagnosis import RunDiagnosis
from robot_bridge.compare.result import CompareResult
from robot_bridge.compare.summary import describe
from robot_bridge.report import plots
from robot_bridge.report.page import page_text

SHOWN_METRICS = 12


def comparison_page(result: CompareResult, assessment: Assessment, diagnosis: RunDiagnosis | None) -> str:
    """The HTML of a comparison: the verdict, what to do, the metrics and each joint's traces."""
    predictors, explained = assessment.predictors, diagnosis.after if diagnosis and diagnosis.causes else None
    ends = np.cumsum([window.judged.sum() for window in predictors.windows])
    return page_text(
        "comparison.html.j2",
        result=result,
        robot=predictors.centre.robot,
        sources=[log.source for log in predictors.run.logs],
        policy=predictors.run.policy.policy.name if predictors.run.policy else None,
        describe=describe,
        shown=SHOWN_METRICS,
        traces=[
            (window.title, _lag_behind_goals(assessment, explained, index, slice(end - window.judged.sum(), end)))
            for index, (window, end) in enumerate(zip(predictors.windows, ends, strict=True))
        ],
    )


def _lag_behind_goals(assessment: Assessment, explained: Assessment | None, index: int, rows: slice) -> plots.Figure:
    """Angles minus goals, since the angles themselves hide a degree or two."""
    window, replay = assessment.predictors.windows[index], assessment.replay
    t = window.began + window.log.t[window.judged]
    panels = {}
    for joint, name in enumerate(assessment.predictors.centre.robot.joint_names):
        goal = replay.goal[joint, rows]
        simulated = np.degrees(replay.simulated[:, joint, rows] - goal)
        panels[f"{name} (°)"] = traces = [
            plots.band(t, simulated.min(axis=0), simulated.max(axis=0), "simulated robots"),
            plots.line(t, np.degrees(replay.measured[joint, rows] - goal), "real run", plots.INK),
        ]
        if explained:
            changed = np.degrees(explained.replay.central[joint, rows] - goal)
            traces.append(plots.line(t, changed, "with the suspects", plots.ORANGE, dash="dot"))
    return plots.stacked(panels, x="time (s)")
