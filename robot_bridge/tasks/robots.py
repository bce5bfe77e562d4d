"""The simulated robots that a policy trains on."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from robot_bridge.calibration.model import Calibration
from robot_bridge.errors import InputError
from robot_bridge.evaluate.population import ASSUMED_SPREAD, Population, load_population
from robot_bridge.evaluate.world_checks import WorldChecker
from robot_bridge.evaluate.world_syntax import Value, read_worlds
from robot_bridge.evaluate.worlds import REGISTERS
from robot_bridge.motion.config import SafetyConfig
from robot_bridge.profile.parameters import SERVO_PARAMETERS
from robot_bridge.profile.profile import Profile, assumed_profile
from robot_bridge.profile.ranges import Ranges
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.profile.sampling import Range
from robot_bridge.robot.description import Robot, load_robot
from robot_bridge.tasks.task import Task
from robot_bridge.types import StrPath

logger = logging.getLogger(__name__)

Vary: TypeAlias = Mapping[str, Value] | str | Sequence[str]
"""Changes on top of the ranges: `{"torque_limit": (1.4, 1.9)}`, or texts such as `torque_limit=1.4..1.9`."""


class TrainingRobots(NamedTuple):
    """What episodes are drawn from.

    Attributes:
        population: The robots that the real one may turn out to be, their scene and their limits.
        wide: Its ranges with their margins for training.
        vary: The user's changes, which are applied after either.
    """

    population: Population
    wide: tuple[Range, ...]
    vary: tuple[Range, ...]

    @property
    def tested(self) -> Population:
        """Those that a policy is judged on."""
        return replace(self.population, ranges=(*self.population.ranges, *self.vary))


def training_robots(
    task: Task,
    profile: StrPath | Profile | None,
    robot: StrPath | Robot | None,
    model: StrPath | None,
    ranges: StrPath | Ranges | None,
    calibration: StrPath | Calibration | None,
    safety: SafetyConfig | None,
    vary: Vary,
) -> TrainingRobots:
    """As `evaluate` would find them, except that the servo law drives the joints in any `model`."""
    if profile is None and robot is None:
        raise InputError("there is no robot to train for.\nGive a `profile` from identify, or a `robot`.")
    if profile is None and robot is not None and model is not None:
        profile = assumed_profile(typical_params(load_robot(robot)), ASSUMED_SPREAD)
    likely, wide = (
        load_population(profile, model, robot, ranges, calibration, safety, task, for_training)
        for for_training in (False, True)
    )
    if task.needs_table and not likely.safety.allow_table:
        logger.warning(f"The guard keeps the arm from the table, which {task.name} needs. Add `allow_table=True`.")
    return TrainingRobots(likely, wide.ranges, _as_ranges(vary, likely, task))


def _as_ranges(vary: Vary, population: Population, task: Task) -> tuple[Range, ...]:
    """`vary` as ranges. A servo's parameter is drawn for each joint apart, unless it names one. Raises InputError."""
    if not vary:
        return ()
    checker = WorldChecker(population, [population.nominal], task.episode_seconds)
    ranges: list[Range] = []
    for world in read_worlds({"vary": vary} if isinstance(vary, Mapping) else vary):
        for parameter, target, operation, low, high in checker.checked(world, None)[0].changes:
            if parameter in REGISTERS:
                raise InputError(f"{parameter} is a register, which a policy's contract sets.\nLeave it out of `vary`.")
            each = population.robot.joint_names if parameter in SERVO_PARAMETERS and target is None else [target]
            ends = {"centre": (low + high) / 2, "low": low, "high": high}
            ranges += [Range(parameter=parameter, target=name, operation=operation, **ends) for name in each]
    return tuple(ranges)
