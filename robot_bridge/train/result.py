"""What a training leaves behind."""

from typing import Literal

from pydantic import BaseModel

from robot_bridge.evaluate.statistics import RunStatistics
from robot_bridge.evaluate.verdicts import Verdict
from robot_bridge.policy.contract import Contract


class Checkpoint(BaseModel):
    """The policy at one moment of a training.

    Attributes:
        name: Its file's, in `checkpoints/`.
        samples: How many ticks of one robot it had learned from.
        seconds: By the clock since training began, with the tests. `cpu_seconds` counts every core.
        reward: The mean for a sample since the checkpoint before.
        test: How it did at the task's `harder` form on unseen robots, which are the same for every checkpoint.
    """

    name: str
    samples: int
    seconds: float
    cpu_seconds: float
    reward: float
    test: RunStatistics


class TrainResult(BaseModel):
    """The policy that a training chose, how it does, and how it came about.

    Attributes:
        verdict: As `evaluate` gives it, on robots that neither training nor the choice has seen. None until the end.
        reason: The verdict's grounds.
        test: The runs behind the verdict.
        error_title: What the score of a test is, with its unit.
        best: The name of the checkpoint that became the policy.
        checkpoints: All of them, in order, with those from before a resume.
        curve: Pairs of a count of samples, and the mean reward of a sample about then.
        samples, seconds: In all.
        cores: How many were used.
        contract: The checkpoints'. That in `policy.onnx` is the same, but for a gait's trim.
        interrupted: Whether Ctrl-C ended the training.
        policy, report: The paths of `policy.onnx` and `training.html`. None if nothing was written.
    """

    format_version: Literal[1] = 1
    task: str
    robot: str
    verdict: Verdict | None = None
    reason: str = "The training has not ended."
    test: RunStatistics | None = None
    error_title: str
    best: str = ""
    checkpoints: list[Checkpoint] = []
    curve: list[tuple[int, float]] = []
    samples: int = 0
    seconds: float = 0.0
    cores: int
    contract: Contract
    interrupted: bool = False
    policy: str | None = None
    report: str | None = None
