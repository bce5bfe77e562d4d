"""`train`: learn a policy for a task on simulated copies of a robot."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Literal, Unpack

import joblib

from robot_bridge.calibration.model import Calibration
from robot_bridge.errors import InputError, install_advice
from robot_bridge.evaluate.config import split_options
from robot_bridge.motion.config import SafetyConfig, with_options
from robot_bridge.outputs import require_free, results_folder
from robot_bridge.profile.profile import Profile
from robot_bridge.profile.ranges import Ranges
from robot_bridge.report.animation import animation_of
from robot_bridge.report.training import training_page
from robot_bridge.robot.description import Robot
from robot_bridge.tasks.built_in import find_task
from robot_bridge.tasks.robots import training_robots
from robot_bridge.tasks.task import Task
from robot_bridge.train.config import TrainConfig, TrainOptions
from robot_bridge.train.folder import MAIN_FILES, TrainingFolder
from robot_bridge.train.result import TrainResult
from robot_bridge.train.training import Training
from robot_bridge.types import Progress, StrPath, no_progress

__all__ = ["TrainConfig", "TrainResult", "train"]

INSTALLING = (
    f"{install_advice('train')}\n"
    "On Linux, first install PyTorch's small CPU build, as PyTorch's own install instructions describe."
)


def train(
    task: str | Task,
    *,
    profile: StrPath | Profile | None = None,
    robot: StrPath | Robot | None = None,
    model: StrPath | None = None,
    ranges: StrPath | Ranges | None = None,
    calibration: StrPath | Calibration | None = None,
    config: TrainConfig | None = None,
    safety: SafetyConfig | None = None,
    resume: StrPath | None = None,
    out: StrPath | Literal[False] | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
    **options: Unpack[TrainOptions],
) -> TrainResult:
    """Train a policy with PPO on the CPU, and keep the checkpoint that does best at the task on unseen robots.

    Ctrl-C ends the training early, and the result then says `interrupted`.

    Args:
        task: `walk`, `reach`, `lift`, or a `Task`.
        profile: The measured robot to train for.
        robot: A robot with typical servos, in place of a profile.
        model: An MJCF scene, in place of the robot's own.
        ranges: What the simulated robots are drawn from. By default the profile's.
        calibration: The one that `run` will use. By default the profile's, or else a typical one.
        config: The budget, and changes to the robots.
        safety: The limits that `run` will have.
        resume: The folder of an earlier training, which goes on there with a new budget.
        out: The folder for the results. By default a new one under ./out. False writes nothing.
        overwrite: Replace an earlier training in that folder.
        progress: Is told the share of the budget that is spent.
        **options: Any field of `config` or `safety`, such as `minutes=5` or `allow_table=True`.
    """
    try:
        from robot_bridge.train.team import Recipe, assembled
    except ModuleNotFoundError as error:
        raise InputError(f"training needs {error.name}, which is not installed.\n{INSTALLING}") from None
    limits, settings = split_options(options)
    config, chosen = replace(config or TrainConfig(), **settings), find_task(task)
    if resume is not None and out is not None and (out is False or Path(out).resolve() != Path(resume).resolve()):
        raise InputError(
            "a resumed training goes on in its own folder.\nLeave out `out`, or resume a copy of the folder."
        )
    safety = with_options(safety, limits)
    robots = training_robots(chosen, profile, robot, model, ranges, calibration, safety, config.vary)
    cores = config.jobs or joblib.cpu_count()

    with ExitStack() as stack:
        folder, earlier = None, None
        if resume is not None:
            folder = TrainingFolder(Path(resume))
            earlier = folder.earlier()
            require_free([folder.path / name for name in MAIN_FILES], overwrite=True)
        elif out is not False:
            folder = TrainingFolder(stack.enter_context(results_folder(out, "train", MAIN_FILES, overwrite)))
        seed = config.seed + (earlier.samples if earlier else 0)  # A resumed training must not meet the same robots.
        team = stack.enter_context(assembled(Recipe(chosen, robots, config.robots_on(cores), seed, cores)))
        training = Training(team, robots.tested, config, cores, folder)
        if earlier:
            training.resume(earlier)
        result = training.run(progress)
        if folder:
            folder.write_ending(result, training_page(result, animation_of(training.last_test, robots.tested.scene())))
        return result
