"""`make_env`: a task on simulated robots, for any library that speaks Gymnasium."""

from typing import TYPE_CHECKING, Unpack

from robot_bridge.calibration.model import Calibration
from robot_bridge.errors import InputError, require_seed
from robot_bridge.motion.config import SafetyConfig, SafetyOptions, with_options
from robot_bridge.profile.profile import Profile
from robot_bridge.profile.ranges import Ranges
from robot_bridge.robot.description import Robot
from robot_bridge.tasks.built_in import find_task
from robot_bridge.tasks.environment import Environment
from robot_bridge.tasks.robots import Vary, training_robots
from robot_bridge.tasks.task import Task
from robot_bridge.types import StrPath

if TYPE_CHECKING:
    from robot_bridge.tasks.gymnasium_env import TaskVectorEnv


def make_env(
    task: str | Task,
    profile: StrPath | Profile | None = None,
    num_envs: int = 1,
    *,
    robot: StrPath | Robot | None = None,
    model: StrPath | None = None,
    ranges: StrPath | Ranges | None = None,
    vary: Vary = (),
    calibration: StrPath | Calibration | None = None,
    safety: SafetyConfig | None = None,
    seed: int = 0,
    jobs: int = 1,
    **limits: Unpack[SafetyOptions],
) -> "TaskVectorEnv":
    """A Gymnasium vector environment on the servo law, through the observations, actions and limiter of `run`.

    Each episode has a robot that is newly drawn from the ranges. Give the trained policy the environment's `contract`.

    Args:
        task: `walk`, `reach`, `lift`, or a `Task`.
        profile: The measured robot.
        num_envs: How many robots run side by side.
        robot: A robot with typical servos, in place of a profile.
        model: An MJCF scene, in place of the robot's own.
        ranges: What the robots are drawn from. By default the profile's.
        vary: Changes on top of the ranges, such as `{"torque_limit": (1.4, 1.9)}`.
        calibration: The one that `run` will use. By default the profile's, or else a typical one.
        safety: The limits that `run` will have.
        seed: Chooses the robots, commands and noise, until `reset` is given another.
        jobs: How many cores share the physics.
        **limits: Any field of `safety`, such as `allow_table=True`.
    """
    try:
        from robot_bridge.tasks.gymnasium_env import TaskVectorEnv
    except ModuleNotFoundError:
        raise InputError("Gymnasium is not installed.\nRun: pip install gymnasium") from None
    require_seed(seed)
    if jobs < 1:
        raise InputError(f"`jobs` cannot be {jobs}.\nGive 1 or more.")
    chosen = find_task(task)
    robots = training_robots(chosen, profile, robot, model, ranges, calibration, with_options(safety, limits), vary)
    return TaskVectorEnv(lambda seed: Environment(chosen, robots, num_envs, seed=seed, threads=jobs), seed)
