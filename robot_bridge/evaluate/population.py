"""The simulated robots that policies are tested on: a nominal one, the ranges about it, and the limits of `run`."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import mujoco
import numpy as np

from robot_bridge.calibration.files import read_calibration
from robot_bridge.calibration.model import Calibration
from robot_bridge.errors import InputError
from robot_bridge.evaluate.rollout import Episode
from robot_bridge.evaluate.scored_task import ScoredTask
from robot_bridge.evaluate.worlds import REGISTERS
from robot_bridge.frames.match import robot_of
from robot_bridge.motion.config import SafetyConfig
from robot_bridge.motion.control_rate import require_rate
from robot_bridge.physics.mjcf_actuators import MJCF_PARAMETERS, mjcf_params
from robot_bridge.physics.scene import PAYLOAD, closed_loop_spec, find_joints
from robot_bridge.policy.contract import OBJECT_SENSOR
from robot_bridge.policy.policy import Policy
from robot_bridge.profile.parameters import IMU_PARAMETERS, LOGGER_PARAMETERS, MASS, PARAMETERS, WALKER_PARAMETERS
from robot_bridge.profile.profile import Form, Profile, assumed_profile, load_profile
from robot_bridge.profile.ranges import Ranges, load_ranges, ranges_for, training_ranges, voltage_as_strength
from robot_bridge.profile.robot_params import EVERY_LINK, RobotParams, typical_params
from robot_bridge.profile.sampling import Range
from robot_bridge.profile.zeros import as_run, under_calibration, with_measured_zeros
from robot_bridge.robot.description import BUILT_IN, Robot, load_robot
from robot_bridge.robot.mjcf import FLOOR, compile_spec, read_spec
from robot_bridge.runtime.loop import with_gait_rate
from robot_bridge.types import StrPath

logger = logging.getLogger(__name__)

ASSUMED_SPREAD = 0.15  # Either way, for a robot that was not measured.


@dataclass(frozen=True, eq=False)
class Population:
    """All the robots that the real one may turn out to be, and how `run` will drive it.

    Attributes:
        nominal: The robot at the centre of the ranges.
        ranges: What unseen robots are drawn from.
        parameters: Those that have an effect here.
        links: The model's bodies that can move.
        mjcf: A model in place of the robot's own.
        law: Whether the servo law drives the joints. If not, the model's own actuators do.
        measured: Whether it comes from a profile.
        randomised: Whether a verdict rests on unseen robots unless the user says otherwise.
        calibration, safety: What the limiter is built from.
        task: The task whose objects are in the scene.
    """

    nominal: RobotParams
    ranges: tuple[Range, ...]
    parameters: Collection[str]
    links: Sequence[str]
    mjcf: Path | None
    law: bool
    measured: bool
    randomised: bool
    calibration: Calibration
    safety: SafetyConfig
    task: ScoredTask | None = None

    @property
    def robot(self) -> Robot:
        return self.nominal.robot

    def scene(self) -> mujoco.MjSpec:
        """The model as it is simulated."""
        return self._scene.copy()

    @cached_property
    def _scene(self) -> mujoco.MjSpec:
        spec = closed_loop_spec(self.robot, mjcf=self.mjcf, table_height=self.safety.table_height)
        if self.task:
            self.task.furnish(spec, self.robot)
        return spec

    def episode(self, duration: float, settle: float | None = None) -> Episode:
        """A run of `duration` seconds on these robots, after `settle` seconds in the start pose."""
        return Episode(
            duration,
            settle=settle,
            mjcf=self.mjcf,
            law=self.law,
            calibration=self.calibration,
            safety=self.safety,
            task=self.task,
        )

    def as_run_takes(self, policy: Policy) -> Policy:
        """A Duck's configuration may speed its gait up or slow it down."""
        offset = self.calibration.duck.phase_frequency_factor_offset if self.calibration.duck else 0.0
        return with_gait_rate(policy, 1 + offset) if offset else policy

    def refusal(self, policy: Policy) -> str | None:
        """Why `run` would not start the policy on this robot, in its own words, if it would not."""
        try:
            require_rate(self.robot, policy.contract.rate)
        except InputError as error:
            return " ".join(str(error).splitlines())
        return None


def load_population(
    profile: StrPath | Profile | None = None,
    model: StrPath | None = None,
    robot: StrPath | Robot | None = None,
    ranges: StrPath | Ranges | None = None,
    calibration: StrPath | Calibration | None = None,
    safety: SafetyConfig | None = None,
    task: ScoredTask | None = None,
    for_training: bool = False,
) -> Population:
    """The population that the arguments of `evaluate` describe.

    A profile gives the servo law, in `model`'s scene if given. A model alone keeps its own actuators. A robot alone
    has servos that are typical of their type. A payload that `safety` declares is carried in place of the profile's.
    With `for_training`, the servo law's ranges include their margins for training.
    """
    mjcf, safety = Path(model).resolve() if model else None, safety or SafetyConfig()
    measured = None if profile is None else load_profile(profile)
    description = _description(measured, mjcf, robot)
    measured, calibration = _calibrated(measured, calibration, description)
    spec = closed_loop_spec(description, mjcf=mjcf, visuals=False)
    if task:
        task.furnish(spec, description)
    law = measured is not None or mjcf is None
    ranges_of = training_ranges if for_training else ranges_for
    if measured:
        nominal, entries = measured.params(), ranges_of(measured)
    elif law:
        nominal = typical_params(description)
        entries = ranges_of(assumed_profile(nominal, ASSUMED_SPREAD))
    else:
        nominal = mjcf_params(spec, description)
        entries = _ranges_about_model(nominal)
    parameters = _effective(spec, nominal, law)
    entries = _stated(ranges, nominal, law, for_training) if ranges else entries
    if ranges and not law and any(entry.parameter == "damping" for entry in entries):
        _require_linear_damping(spec, description)
    if safety.payload:
        if "payload" not in parameters:
            raise InputError(f"this model of the {description.title} has no place for a payload.\nLeave out `payload`.")
        nominal, entries = _carrying(safety.payload, nominal, entries)
    moving = (body for root in spec.bodies if root.joints for body in (root, *root.find_all("body")))
    return Population(
        nominal=nominal,
        ranges=tuple(entry for entry in entries if entry.parameter in parameters and _has_target(spec, entry)),
        parameters=parameters,
        links=list(dict.fromkeys(body.name for body in moving if body.name not in ("", PAYLOAD))),
        mjcf=mjcf,
        law=law,
        measured=measured is not None,
        randomised=law or bool(ranges),
        calibration=calibration,
        safety=replace(safety, payload=nominal.world["payload"]),
        task=task,
    )


def _description(profile: Profile | None, mjcf: Path | None, robot: StrPath | Robot | None) -> Robot:
    if profile:
        description = profile.description()
        if robot is not None and load_robot(robot).name != description.name:
            raise InputError(f"the profile is of the {description.title}, not of {robot}.\nLeave out `robot`.")
        return description
    if robot is not None:
        return load_robot(robot)
    if mjcf is None:
        raise InputError("there is no robot to test on.\nGive a `profile` from identify, or a `model`, or a `robot`.")
    spec = read_spec(mjcf)
    spec.compiler.discardvisual = True
    if found := robot_of(compile_spec(spec)):
        return found
    names = ", ".join(joint.name for joint in spec.joints) or "none"
    raise InputError(
        f"{mjcf}, with the joints {names}, is no model of {', '.join(BUILT_IN)}.\nGive its TOML file as the `robot`."
    )


def _calibrated(
    profile: Profile | None, given: StrPath | Calibration | None, robot: Robot
) -> tuple[Profile | None, Calibration]:
    """The calibration that `run` would use with this profile, and the profile as it reads under that."""
    if given is None:
        profile = as_run(profile) if profile else None
        stored = profile.calibration if profile else None
        return profile, stored.restored(robot, "the profile") if stored else Calibration.typical(robot)
    calibration = given if isinstance(given, Calibration) else read_calibration(given, robot)
    if calibration.robot.joint_names != robot.joint_names:
        raise InputError(f"the calibration is not of the {robot.title}.\nGive that robot's, or none.")
    for warning in calibration.warnings:
        logger.warning(warning)
    if profile is None:
        return None, calibration
    calibration = with_measured_zeros(calibration, profile)
    return under_calibration(profile, calibration), calibration


def _carrying(payload: float, nominal: RobotParams, entries: Sequence[Range]) -> tuple[RobotParams, tuple[Range, ...]]:
    """The robot with another payload, in kg, and its ranges with the payload's moved along."""

    def moved(entry: Range) -> Range:
        if entry.parameter != "payload" or entry.operation != "replace":
            return entry
        ends = np.array([entry.low, entry.high]) + payload - entry.centre
        low, high = ends.clip(0, PARAMETERS["payload"].highest).tolist()
        return entry.model_copy(update={"centre": payload, "low": low, "high": high, "distribution": "uniform"})

    return nominal.changed("payload", payload), tuple(map(moved, entries))


def _stated(ranges: StrPath | Ranges, params: RobotParams, law: bool, for_training: bool) -> tuple[Range, ...]:
    """The form that suits the actuators. The portable one has absorbed the delay, so it would count a model's twice."""
    stated, robot = load_ranges(ranges), params.robot
    suitable: list[Form] = ["law"]
    if not law:
        suitable = ["mjcf"] if params.servos["delay"].any() else ["portable", "mjcf"]
    form = next((form for form in suitable if form in stated.forms), None)
    if load_robot(stated.robot).name != robot.name or form is None:
        servos = "full servo model" if law else f"plain MuJoCo actuators ({suitable[0]!r} in the file)"
        raise InputError(f"the ranges are not those of the {robot.title}'s {servos}.\nUse identify's ranges.json.")
    links = {None, EVERY_LINK, *robot.links}
    if unknown := [e.target for e in stated.forms[form] if e.parameter == MASS and e.target not in links]:
        raise InputError(f"the {robot.title} has no link {unknown[0]!r}.\nUse one of {', '.join(robot.links)}.")
    entries = stated.for_training(form) if for_training else stated.forms[form]
    return entries if law else voltage_as_strength(entries, stated.supply_voltage)


def _require_linear_damping(spec: mujoco.MjSpec, robot: Robot) -> None:
    """Training drops the higher terms when it draws damping. Here they would stay, on top of each draw."""
    joints = find_joints(spec, robot)
    actuators = [actuator for actuator in spec.actuators if actuator.target in {joint.name for joint in joints}]
    if any(part.damping[1:].any() for part in (*joints, *actuators)):
        raise InputError(
            "the model's servos have polynomial damping, which ranges of damping cannot replace.\n"
            "Use the copy from: robot-bridge export PROFILE --to mjcf --model MODEL.xml"
        )


def _ranges_about_model(params: RobotParams) -> tuple[Range, ...]:
    """A model may state values that a profile would not, such as no armature."""
    for name, values in params.servos.items():
        params = params.changed(name, np.clip(values, PARAMETERS[name].lowest, PARAMETERS[name].highest))
    return ranges_for(assumed_profile(params, ASSUMED_SPREAD), "mjcf")


def _effective(spec: mujoco.MjSpec, params: RobotParams, law: bool) -> set[str]:
    robot, lacking = params.robot, set(LOGGER_PARAMETERS)
    if not robot.imu_site:
        lacking |= {"gyro_noise", "accelerometer_noise", *IMU_PARAMETERS}
    if not (params.bench_load and params.bench_load.mass):
        lacking |= {"bearing_friction", "bearing_damping"}
    if spec.body(PAYLOAD) is None:
        lacking |= {"payload"}
    if spec.sensor(OBJECT_SENSOR) is None:
        lacking |= {"object_mass", "object_friction"}
    if robot.kind != "legged":
        lacking |= {"push", "floor_friction", *WALKER_PARAMETERS}
    if any(FLOOR in (pair.geomname1, pair.geomname2) for pair in spec.pairs):
        lacking |= {"floor_friction"}  # An explicit contact pair has a friction of its own.
    return set((*PARAMETERS, *REGISTERS) if law else MJCF_PARAMETERS) - lacking


def _has_target(spec: mujoco.MjSpec, entry: Range) -> bool:
    return entry.parameter != MASS or entry.target in (None, EVERY_LINK) or spec.body(entry.target) is not None
