"""The simulated robots that a real run is held against."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from robot_bridge.compare.causes import Adjustment
from robot_bridge.compare.real_run import RealRun
from robot_bridge.compare.thresholds import LEAST_ERROR, LEAST_WALKING_ERROR, UNSCORED_ERROR
from robot_bridge.compare.windows import Window, choose_windows
from robot_bridge.logs.log import Log
from robot_bridge.profile.profile import Profile
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.sampling import Range, apply_draw, draw_units
from robot_bridge.profile.zeros import as_run, under_calibration
from robot_bridge.robot.settings import ACCELERATION_UNIT
from robot_bridge.types import Array, Progress

POPULATION = 2000


@dataclass(frozen=True, eq=False)
class Predictors:
    """Simulated robots, and the run that they are to predict.

    Attributes:
        run: The real run.
        windows: The stretches of it that are judged.
        centre: The robot at the centre of the ranges.
        robots: Those drawn from the ranges.
        errors: The model's own error on each joint, in rad.
        population: Many more draws, for judging a whole walk. Empty for other runs.
    """

    run: RealRun
    windows: Sequence[Window]
    centre: RobotParams
    robots: Sequence[RobotParams]
    errors: Array
    population: Sequence[RobotParams] = ()

    @property
    def errors_with_footfalls(self) -> Array:
        return np.maximum(self.errors, LEAST_WALKING_ERROR) if self.run.on_feet else self.errors

    def adjusted(self, adjustment: Adjustment) -> Self:
        """The same with every robot adjusted, and with no population, since a walk is fitted only once."""
        robots = [adjustment.applied(params) for params in self.robots]
        return replace(self, centre=adjustment.applied(self.centre), robots=robots, population=())


def draw_predictors(
    run: RealRun, profile: Profile, ranges: Sequence[Range], count: int, seed: int, progress: Progress
) -> Predictors:
    """`count` robots from `ranges`, which are about `as_run(profile)`, as a ranges.json is."""
    log = run.logs[0]
    params = (under_calibration(profile, log.calibration) if log.calibration else profile).params()
    ranges = _with_zeros_moved(ranges, as_run(profile).params(), params)
    central = apply_draw(params, ranges, np.array([entry.centre for entry in ranges]))
    drawn = draw_units(params, ranges, POPULATION if run.on_feet else count, seed)
    centre, *drawn = (_at_logged_acceleration(one, log) for one in (central, *drawn))
    windows = choose_windows(run.wholes, centre, progress)
    return Predictors(run, windows, centre, drawn[:count], _model_errors(profile), drawn if run.on_feet else ())


def _with_zeros_moved(ranges: Sequence[Range], assumed: RobotParams, actual: RobotParams) -> list[Range]:
    """The run may have corrected other zeros than the ranges assume, and no zero's error may count twice."""
    moved = []
    for entry in ranges:
        if entry.parameter == "zero_offset" and entry.operation == "replace":
            shift = actual.value(entry.parameter, entry.target) - assumed.value(entry.parameter, entry.target)
            moved.append(
                entry.model_copy(update={end: getattr(entry, end) + shift for end in ("low", "centre", "high")})
            )
        else:
            moved.append(entry)
    return moved


def _model_errors(profile: Profile) -> Array:
    joints = profile.description().joint_names
    if (score := profile.scores.get("law")) is None:
        return np.full(len(joints), UNSCORED_ERROR)
    return np.maximum([math.radians(score.joints_rms_deg.get(name, score.rms_deg)) for name in joints], LEAST_ERROR)


def _at_logged_acceleration(params: RobotParams, log: Log) -> RobotParams:
    """`params` at the acceleration setting that the log recorded, so that a change to its limit takes effect."""
    if not log.acceleration_recorded:
        return params
    settings = list(params.settings)
    for index, (name, logged) in enumerate(zip(params.robot.joint_names, log.settings, strict=True)):
        if logged.acceleration != settings[index].acceleration:
            settings[index] = settings[index].model_copy(update={"acceleration": logged.acceleration})
            params = params.changed("acceleration_limit", logged.acceleration * ACCELERATION_UNIT, target=name)
    return replace(params, settings=tuple(settings))
