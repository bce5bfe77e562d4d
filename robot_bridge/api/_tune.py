"""`tune`: optimise a small controller under randomisation, and study how wide that should be."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, Unpack

from robot_bridge.calibration.model import Calibration
from robot_bridge.errors import InputError
from robot_bridge.evaluate.config import split_options
from robot_bridge.evaluate.population import load_population
from robot_bridge.motion.config import SafetyConfig, with_options
from robot_bridge.outputs import Content, results_folder, write_results
from robot_bridge.profile.profile import Profile
from robot_bridge.profile.ranges import Ranges
from robot_bridge.report.widths import tuning_page
from robot_bridge.robot.description import Robot
from robot_bridge.tune.config import TuneConfig, TuneOptions
from robot_bridge.tune.study import TuneResult, study_widths
from robot_bridge.tune.torque_joint import TorqueJoint
from robot_bridge.tune.tracker import TrackingTask, tracking_task
from robot_bridge.types import Progress, StrPath, no_progress

__all__ = ["TuneConfig", "TuneResult", "tune"]

POLICY, PAGE, DOCUMENT = "policy.onnx", "tuning.html", "tuning.json"


def tune(
    profile: StrPath | Profile | None = None,
    *,
    robot: StrPath | Robot | None = None,
    ranges: StrPath | Ranges | None = None,
    calibration: StrPath | Calibration | None = None,
    config: TuneConfig | None = None,
    safety: SafetyConfig | None = None,
    jobs: int | None = None,
    out: StrPath | Literal[False] | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
    **options: Unpack[TuneOptions],
) -> TuneResult:
    """Tune a tracking policy for an arm or a bench. With no profile and no robot, repeat the published experiment.

    Args:
        profile: The measured robot to tune for.
        robot: A robot with typical servos, in place of a profile.
        ranges: What is randomised at width 1. By default the profile's ranges.
        calibration: The one that `run` will use. By default the profile's, or else a typical one.
        config: The widths to tune at, and how hard to search.
        safety: The limits that `run` will have. The policy's motion is made to fit inside them.
        jobs: How many cores to use. By default all.
        out: The folder for the results, or the policy's ONNX file. By default a new folder under ./out. False writes
            nothing.
        overwrite: Replace earlier results there.
        progress: Is told each stage, and the share of it that is done.
        **options: Any field of `config` or `safety`, such as `widths=[0, 1, 2]` or `table_height=0.02`.
    """
    limits, search_options = split_options(options)
    config, safety = replace(config or TuneConfig(), **search_options), with_options(safety, limits)
    task: TrackingTask | TorqueJoint = TorqueJoint()
    if profile is not None or robot is not None:
        task = tracking_task(load_population(profile, None, robot, ranges, calibration, safety), jobs)
    elif ranges is not None or calibration is not None or safety != SafetyConfig():
        raise InputError("ranges, calibrations and limits need a robot.\nGive a `profile`, or a `robot`.")
    if out is False:
        return study_widths(task, config, progress)[0]

    policy_name = POLICY
    if out is not None and Path(out).suffix.casefold() == ".onnx":
        if isinstance(task, TorqueJoint):
            raise InputError("the published experiment makes no policy.\nGive `out` a folder, or add a `profile`.")
        out, policy_name = Path(out).parent, Path(out).name
    names = [PAGE, DOCUMENT] if isinstance(task, TorqueJoint) else [policy_name, PAGE, DOCUMENT]
    with results_folder(out, "tune", names, overwrite) as folder:
        result, onnx = study_widths(task, config, progress)
        files: dict[Path, Content] = {}
        if onnx:
            result.policy = str(folder / policy_name)
            files[folder / policy_name] = onnx
        result.report = str(folder / PAGE)
        write_results(files | {folder / PAGE: tuning_page(result), folder / DOCUMENT: result}, overwrite)
    return result
