"""`profile.json`: a robot's identified parameters, each with how well it is known."""

import math
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from robot_bridge.calibration.stored import StoredCalibration
from robot_bridge.errors import InputError
from robot_bridge.files import Document, read_json, validated
from robot_bridge.logs.log import PendulumLoad
from robot_bridge.profile.parameters import (
    CORE_PARAMETERS,
    LATER_PARAMETERS,
    MASS,
    OPTIONAL_PARAMETERS,
    SERVO_PARAMETERS,
    require_possible,
)
from robot_bridge.profile.robot_params import RobotParams, default_world
from robot_bridge.profile.sampling import Correlations
from robot_bridge.profile.variants import find_variant
from robot_bridge.robot.description import Robot, load_robot
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.types import StrPath

MjcfForm = Literal["mjcf", "portable"]
Form = Literal["law", "mjcf", "portable"]
"""The full servo law; stock MuJoCo 4 actuators; or plain position actuators for MuJoCo 3 and MJX."""
SERVO_MODELS: dict[Form, str] = {
    "law": "the full servo model",
    "mjcf": "plain MuJoCo actuators",
    "portable": "plain actuators for MuJoCo 3 and MJX",
}
"""What users are told that each form is."""


class Estimate(Document):
    """A value with its 90 % interval, and whether the data or a prior set it."""

    value: float
    low: float
    high: float
    source: Literal["fitted", "prior"]

    def times(self, factor: float) -> Self:
        """The same with its value and interval scaled by a positive `factor`."""
        return self.model_copy(update={name: getattr(self, name) * factor for name in ("value", "low", "high")})

    def plus(self, shift: float) -> Self:
        """The same with its value and interval moved by `shift`."""
        return self.model_copy(update={name: getattr(self, name) + shift for name in ("value", "low", "high")})

    def at_most(self, other: Self) -> Self:
        """The lesser of two quantities."""
        ends = {"low": min(self.low, other.low), "high": min(self.high, other.high)}
        return min(self, other, key=lambda estimate: estimate.value).model_copy(update=ends)


NOTHING = Estimate(value=0.0, low=0.0, high=0.0, source="prior")
Joints = dict[str, dict[str, Estimate]]
Loadings = dict[str, dict[str, Correlations]]
"""Joint, then parameter, then shared cause: the correlation of the parameter's error with that cause."""


class MeasuredZero(Document):
    """Where gravity shows a joint's zero to be, under the profile's `calibration`."""

    offset: float = Field(ge=-math.pi / 2, le=math.pi / 2, description="What the joint reads at its true zero, in rad")
    bound: float = Field(gt=0, le=math.pi / 2, description="How far `offset` may be from the truth, in rad")


class FormFit(Document):
    """A simpler form's own fit, which absorbs what the form cannot express.

    Both have the core parameters. `mjcf` uses the actuator's `delay`; in `portable` it is 0, since MJX lacks it.
    They are fitted on the model's own link masses and the stated `payload`, so that they carry over to any copy of it.
    """

    joints: Joints
    loadings: Loadings = {}
    payload: float = Field(0.0, ge=0, le=5)
    kv_share: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(
        {}, description="For each joint, the share of its damping that is the actuator's kv. The rest is the joint's"
    )

    def held_to_stall(self, law: Joints) -> Self:
        """The same with torque limits that lift no more than the `law`'s stall torques.

        A lower limit alone would slow the joints too. So damping moves into the actuator, where the limit covers it,
        until the top speed is what it was. Gentle motion does not change.
        """
        joints, shares = dict(self.joints), {}
        for name, own in self.joints.items():
            limit, friction, stall = own["torque_limit"], own["friction"].value, law[name]["stall_torque"]
            if 0 < stall.value < limit.value - friction:
                joints[name] = own | {"torque_limit": limit.at_most(stall.plus(friction))}
                shares[name] = 1 - stall.value / (limit.value - friction)
        return self.model_copy(update={"joints": joints, "kv_share": shares})


class Score(Document):
    """Error of a simulation that saw only the goals and the first pose."""

    rms_deg: float = Field(description="Root mean square, in degrees")
    mae_deg: float = Field(description="Mean absolute error, in degrees")
    joints_rms_deg: dict[str, float] = Field({}, description="The root mean square by joint")


class Envelope(Document):
    """Held-out motion against the lowest and highest of robots drawn from the ranges, give or take one count."""

    inside: float = Field(description="The share of readings that lie inside")
    width_deg: float
    plants: int = Field(description="How many simulated robots were drawn")
    seconds: float


class Provenance(Document):
    """Where a profile came from, and what its reader must know of how it was made."""

    tool: str = ""
    created: str = ""
    logs: tuple[str, ...] = ()
    seconds_fitted: float = 0.0
    seconds_held_out: float = 0.0
    notes: tuple[str, ...] = ()


class Profile(Document):
    """What `identify` found out about one robot. `profile.parameters` lists the parameters and their units.

    Attributes:
        variant: The servo type, such as `sts3215-12v`.
        supply_voltage: The supply with no load, in V. The servo parameters hold at it, and at `settings`.
        supply_resistance: In ohm.
        payload: Kilograms at the robot's payload site.
        bench_load: What a pendulum bench swung.
        loop_latency: Seconds from a reading to the arrival of the goal that answers it.
        settings: Each joint's gains and limits.
        joints: Each joint's estimate of each parameter of the full servo law.
        seen_torque: The largest load that each joint was seen to drive, in N m. Beyond it, the law is an assumption.
        loadings: How those estimates' errors go together.
        forms: The fits of the simpler forms, which plain MuJoCo can run.
        envelope: How much held-out motion the ranges cover.
    """

    format_version: Literal[1] = 1
    robot: str = Field(description="A built-in robot's name, or the path of a robot's TOML file")
    variant: str
    supply_voltage: float = Field(gt=0, le=30)
    supply_resistance: float = Field(0.0, ge=0, le=20)
    payload: float = Field(0.0, ge=0, le=5)
    bench_load: PendulumLoad | None = None
    calibration: StoredCalibration | None = Field(None, description="The one under which the robot was measured")
    zeros: dict[str, MeasuredZero] = Field({}, description="Only of the joints whose zeros gravity showed")
    loop_latency: Estimate
    settings: dict[str, ServoSettings]
    joints: Joints
    seen_torque: dict[str, Annotated[float, Field(ge=0)]] = {}
    link_mass: dict[str, Estimate] = Field({}, description="Factors on the model's link masses")
    world: dict[str, Estimate] = Field({}, description="Other world parameters, such as imu_pitch, where known")
    loadings: Loadings = {}
    repeat_spread: dict[str, dict[str, float]] = Field(
        {}, description="Standard deviation between logs: of the logarithm, or for delay and offsets of the value"
    )
    forms: dict[MjcfForm, FormFit] = {}
    scores: dict[str, Score] = Field({}, description="On held-out motion: law, mjcf, portable and stock")
    envelope: Envelope | None = None
    remarks: tuple[str, ...] = Field((), description="What an owner should look into")
    provenance: Provenance = Provenance()

    @field_validator("joints")
    @classmethod
    def _with_later_parameters(cls, joints: Joints) -> Joints:
        return {name: own | {p: NOTHING for p in LATER_PARAMETERS if p not in own} for name, own in joints.items()}

    @model_validator(mode="after")
    def _is_complete_and_physical(self) -> Self:
        fits = [(self.joints, tuple(SERVO_PARAMETERS)), *((fit.joints, CORE_PARAMETERS) for fit in self.forms.values())]
        for joints, required in fits:
            if set(joints) != set(self.settings):
                raise ValueError("joints and settings must name the same joints")
            for joint, estimates in joints.items():
                if missing := [name for name in required if name not in estimates]:
                    raise ValueError(f"{joint} lacks {', '.join(missing)}")
                for name in estimates.keys() & SERVO_PARAMETERS.keys():
                    require_possible(name, estimates[name].value, f"{joint}.{name}")
        if self.calibration and set(self.calibration.joints) != set(self.settings):
            raise ValueError("calibration and settings must name the same joints")
        if unknown := self.zeros.keys() - self.settings.keys():
            raise ValueError(f"zeros names {', '.join(sorted(unknown))}, which settings lacks")
        require_possible("loop_latency", self.loop_latency.value, "loop_latency")
        for name, estimate in self.world.items():
            if name not in OPTIONAL_PARAMETERS:
                raise ValueError(f"world.{name} is none of {', '.join(OPTIONAL_PARAMETERS)}")
            require_possible(name, estimate.value, f"world.{name}")
        for body, factor in self.link_mass.items():
            require_possible(MASS, factor.value, f"link_mass.{body}")
        if self.bench_load and not (self.bench_load.inertia > 0 and self.bench_load.gravity_torque >= 0):
            raise ValueError("bench_load needs an inertia above 0, and a gravity_torque of 0 or more")
        return self

    def estimates(self, form: Form = "law") -> Joints:
        """Each joint's estimates in one form. Raises InputError if that form was not fitted."""
        if form == "law":
            return self.joints
        if form not in self.forms:
            raise InputError(f"the profile has no fit for {SERVO_MODELS[form]}.\nRun: robot-bridge identify")
        return self.forms[form].joints

    def description(self) -> Robot:
        """The robot's design, checked against the profile's joints."""
        robot = load_robot(self.robot)
        if set(robot.joint_names) != set(self.joints):
            raise InputError(
                f"the profile has joints {', '.join(self.joints)}, but the {robot.title} has "
                f"{', '.join(robot.joint_names)}.\nUse a profile of this robot."
            )
        return robot

    def params(self) -> RobotParams:
        """The robot at the centre of every interval, for the full law."""
        robot = self.description()
        find_variant(self.variant)
        names = robot.joint_names
        return RobotParams(
            robot=robot,
            variant=self.variant,
            servos={p: np.array([self.joints[name][p].value for name in names]) for p in SERVO_PARAMETERS},
            settings=tuple(self.settings[name] for name in names),
            reference_voltage=self.supply_voltage,
            world=default_world(self.supply_voltage)
            | {
                "payload": self.payload,
                "supply_resistance": self.supply_resistance,
                "loop_latency": self.loop_latency.value,
            }
            | {name: estimate.value for name, estimate in self.world.items()},
            link_mass={body: estimate.value for body, estimate in self.link_mass.items()},
            bench_load=self.bench_load,
        )


def load_profile(path: StrPath | Profile) -> Profile:
    """Read the profile.json at `path`, or pass on a profile that is already loaded. Raises InputError."""
    return path if isinstance(path, Profile) else validated(Profile, read_json(path), path, "profile")


def assumed_profile(params: RobotParams, spread: float = 0.15) -> Profile:
    """A profile that states `params` without measuring it: every value is a prior, give or take `spread`."""

    def prior(value: float) -> Estimate:
        low, high = sorted((value / (1 + spread), value * (1 + spread)))
        return Estimate(value=value, low=low, high=high, source="prior")

    names = params.robot.joint_names
    joints = {name: {p: prior(params.value(p, name)) for p in SERVO_PARAMETERS} for name in names}
    core = {name: {p: joints[name][p] for p in CORE_PARAMETERS} for name in names}
    forms: dict[MjcfForm, Joints] = {
        "mjcf": core,
        "portable": {name: core[name] | {"delay": NOTHING} for name in names},
    }
    return Profile(
        robot=params.robot.source,
        variant=params.variant,
        supply_voltage=params.reference_voltage,
        payload=params.world["payload"],
        loop_latency=prior(params.world["loop_latency"]),
        settings=dict(zip(names, params.settings, strict=True)),
        joints=joints,
        forms={
            form: FormFit(joints=own, payload=params.world["payload"]).held_to_stall(joints)
            for form, own in forms.items()
        },
    )
