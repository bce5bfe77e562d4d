"""The robot that policies are tested on: its nominal unit, its ranges and its model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.evaluate.worlds import REGISTERS
from robot_bridge.physics.fleet import fleet_spec
from robot_bridge.physics.scene import FLOOR, PAYLOAD, read_spec
from robot_bridge.physics.stock import STOCK_PARAMETERS, stock_unit
from robot_bridge.profile.parameters import MASS, PARAMETERS
from robot_bridge.profile.profile import Form, Profile, assumed_profile, load_profile
from robot_bridge.profile.ranges import Ranges, load_ranges, ranges_for
from robot_bridge.profile.robot_params import EVERY_LINK, RobotParams, typical_params
from robot_bridge.profile.sampling import Range
from robot_bridge.robot.description import BUILT_IN, Robot, load_robot
from robot_bridge.types import StrPath

ASSUMED_SPREAD = 0.15


@dataclass(frozen=True, eq=False)
class Subject:
    unit: RobotParams
    ranges: tuple[Range, ...]
    parameters: Collection[str]  # Those that have an effect here.
    links: Sequence[str]  # The model's bodies that can move.
    mjcf: Path | None
    law: bool
    measured: bool
    randomised: bool  # Whether a verdict rests on unseen plants unless told otherwise.

    @property
    def robot(self) -> Robot:
        return self.unit.robot


def load_subject(
    profile: StrPath | Profile | None = None,
    model: StrPath | None = None,
    robot: StrPath | Robot | None = None,
    ranges: StrPath | Ranges | None = None,
) -> Subject:
    """A profile gives the servo law, in `model`'s scene if given. A model alone keeps its own actuators.

    A robot alone has servos that are typical of their type.
    """
    mjcf = Path(model).resolve() if model else None
    if profile is not None:
        found = load_profile(profile)
        unit, description = found.unit(), found.description()
        if robot is not None and load_robot(robot).name != description.name:
            raise InputError(f"the profile is of the {description.title}, not of {robot}.\nLeave out --robot.")
    elif robot is not None or mjcf is not None:
        description = _robot_in(mjcf) if robot is None else load_robot(robot)
        unit = typical_params(description)
    else:
        raise InputError("there is no robot to test on.\nGive --profile from identify, or --model, or --robot.")
    spec = fleet_spec(description, mjcf=mjcf)
    law = profile is not None or mjcf is None
    if profile is None:
        found = assumed_profile(unit, ASSUMED_SPREAD)
    if not law:
        unit = stock_unit(spec, description)
    parameters = _effective(spec, unit, law)
    entries = _stated(ranges, unit, law) if ranges else ranges_for(found) if law else _stock_ranges(unit)
    fitting = [entry for entry in entries if entry.parameter in parameters and _has_target(spec, entry)]
    moving = (body for root in spec.bodies if root.joints for body in (root, *root.find_all("body")))
    links = list(dict.fromkeys(body.name for body in moving if body.name not in ("", PAYLOAD)))
    return Subject(unit, tuple(fitting), parameters, links, mjcf, law, profile is not None, law or bool(ranges))


def _robot_in(mjcf: Path | None) -> Robot:
    names = [joint.name for joint in read_spec(str(mjcf)).joints]
    for robot in map(load_robot, BUILT_IN):
        if len({robot.find_joint(name) for name in names} - {None}) == len(robot.joints):
            return robot
    raise InputError(
        f"the joints of {mjcf} ({', '.join(names) or 'none'}) are not those of {', '.join(BUILT_IN)}.\n"
        "Give the robot's TOML file with --robot."
    )


def _stated(ranges: StrPath | Ranges, unit: RobotParams, law: bool) -> tuple[Range, ...]:
    """The form that suits the actuators. The portable one has absorbed the delay, so it would count a model's twice."""
    stated, robot = load_ranges(ranges), unit.robot
    suitable: list[Form] = ["law"] if law else ["mjcf"] if unit.servos["delay"].any() else ["portable", "mjcf"]
    form = next((form for form in suitable if form in stated.forms), None)
    if load_robot(stated.robot).name != robot.name or form is None:
        servos = "servo law" if law else f"MJCF actuators, the form {suitable[0]!r}"
        raise InputError(f"the ranges are not those of the {robot.title}'s {servos}.\nUse identify's ranges.json.")
    links = {None, EVERY_LINK, *robot.links}
    if unknown := [e.target for e in stated.forms[form] if e.parameter == MASS and e.target not in links]:
        raise InputError(f"the {robot.title} has no link {unknown[0]!r}.\nUse one of {', '.join(robot.links)}.")
    return stated.forms[form]


def _stock_ranges(unit: RobotParams) -> tuple[Range, ...]:
    """A model may state values that a profile would not, such as no armature."""
    for name, values in unit.servos.items():
        unit = unit.changed(name, np.clip(values, PARAMETERS[name].lowest, PARAMETERS[name].highest))
    return ranges_for(assumed_profile(unit, ASSUMED_SPREAD), "mjcf")


def _effective(spec: mujoco.MjSpec, unit: RobotParams, law: bool) -> set[str]:
    robot, lacking = unit.robot, {"sample_lag"}
    if not robot.imu_site:
        lacking |= {"gyro_noise", "accelerometer_noise"}
    if not (unit.bench_load and unit.bench_load.mass):
        lacking |= {"bearing_friction"}
    if spec.body(PAYLOAD) is None:
        lacking |= {"payload"}
    if robot.kind != "legged":
        lacking |= {"push", "floor_friction"}
    if any(FLOOR in (pair.geomname1, pair.geomname2) for pair in spec.pairs):
        lacking |= {"floor_friction"}  # An explicit contact pair has a friction of its own.
    return set((*PARAMETERS, *REGISTERS) if law else STOCK_PARAMETERS) - lacking


def _has_target(spec: mujoco.MjSpec, entry: Range) -> bool:
    return entry.parameter != MASS or entry.target in (None, EVERY_LINK) or spec.body(entry.target) is not None
