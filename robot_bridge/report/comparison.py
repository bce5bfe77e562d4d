"""The report of `compare`."""

from pathlib import Path

import numpy as np

from robot_bridge.compare.result import Comparison
from robot_bridge.compare.verdict import Diagnosis, Trial
from robot_bridge.compare.wording import describe
from robot_bridge.report import plots
from robot_bridge.report.page import write_page

SHOWN_METRICS = 12


def write_comparison(path: Path, result: Comparison, trial: Trial, diagnosis: Diagnosis | None) -> Path:
    explained = diagnosis.after if diagnosis and diagnosis.causes else None
    ends = np.cumsum([window.judged.sum() for window in trial.windows])
    return write_page(
        path,
        "comparison.html.j2",
        result=result,
        robot=trial.centre.robot,
        sources=[log.source for log in trial.run.logs],
        policy=trial.run.policy.policy.name if trial.run.policy else None,
        describe=describe,
        shown=SHOWN_METRICS,
        traces=[
            (window.title, _lag_behind_goals(trial, explained, index, slice(end - window.judged.sum(), end)))
            for index, (window, end) in enumerate(zip(trial.windows, ends, strict=True))
        ],
    )


def _lag_behind_goals(trial: Trial, explained: Trial | None, index: int, rows: slice) -> plots.Figure:
    """Angles minus goals, since the angles themselves hide a degree or two."""
    window, replay = trial.windows[index], trial.replay
    t = window.began + window.log.t[window.judged]
    panels = {}
    for joint, name in enumerate(trial.centre.robot.joint_names):
        goal = replay.goal[joint, rows]
        plants = np.degrees(replay.plants[:, joint, rows] - goal)
        panels[f"{name} (°)"] = traces = [
            plots.band(t, plants.min(axis=0), plants.max(axis=0), "unseen plants"),
            plots.line(t, np.degrees(replay.measured[joint, rows] - goal), "real run", plots.INK),
        ]
        if explained:
            changed = np.degrees(explained.replay.central[joint, rows] - goal)
            traces.append(plots.line(t, changed, "with the suspects", plots.ORANGE, dash="dot"))
    return plots.stacked(panels, x="time (s)")
