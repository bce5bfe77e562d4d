"""A training as a table and a page."""

import numpy as np

from robot_bridge.report import plots
from robot_bridge.report.animation import Animation
from robot_bridge.report.evaluation import TONES, headline
from robot_bridge.report.page import page_text, significant
from robot_bridge.report.table import ResultTable
from robot_bridge.train.folder import POLICY
from robot_bridge.train.result import TrainResult

MILLION = 1e6


def checkpoints_table(result: TrainResult) -> ResultTable:
    """Each checkpoint's test."""
    rows = [
        [
            f"{entry.name}{' (chosen)' if entry.name == result.best else ''}",
            f"{entry.seconds:.0f}",
            significant(entry.reward),
            f"{entry.test.passes} of {entry.test.runs}",
            significant(entry.test.score.value),
        ]
        for entry in result.checkpoints
    ]
    caption = (
        "The newest one that no other clearly beats is chosen. A walker is pushed harder here than for its verdict."
    )
    return ResultTable("Checkpoints", ["checkpoint", "seconds", "reward", "passes", result.error_title], rows, caption)


def effort(result: TrainResult) -> str:
    """What the training took, in one line."""
    cores = f"{result.cores} core{'s' if result.cores > 1 else ''}"
    return f"{result.samples / MILLION:.1f} million samples in {result.seconds / 60:.1f} minutes on {cores}"


def training_page(result: TrainResult, animation: Animation | None) -> str:
    """The page's HTML. `animation` shows the runs behind the verdict."""
    samples, rewards = np.array(result.curve).T
    tested = np.array([entry.samples for entry in result.checkpoints]) / MILLION
    shares = [100 * entry.test.passes / entry.test.runs for entry in result.checkpoints]
    errors = np.array([entry.test.score.value for entry in result.checkpoints], float)
    scan = {
        "passes, %": [plots.markers(tested, shares, "passes", joined=True)],
        result.error_title: [plots.markers(tested, errors, "error", joined=True)],
    }
    checkpoints = plots.stacked(scan, x="million samples", panel_height=180)
    checkpoints["layout"]["yaxis"]["range"] = [-5, 105]
    return page_text(
        "training.html.j2",
        result=result,
        tone=TONES[result.verdict] if result.verdict else "",
        headline=headline(result.verdict, POLICY) if result.verdict else "The training has not ended.",
        animation=animation,
        effort=effort(result),
        curve=plots.figure([plots.line(samples / MILLION, rewards, "reward")], x="million samples", y="mean reward"),
        scan=checkpoints,
        table=checkpoints_table(result),
    )
