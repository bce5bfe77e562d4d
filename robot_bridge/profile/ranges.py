"""`ranges.json`: how wide to randomise around a profile, and why."""

import math
from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, model_validator

from robot_bridge.errors import InputError
from robot_bridge.files import Document, read_json, validated
from robot_bridge.profile.parameters import (
    CORE_PARAMETERS,
    LOGGER_PARAMETERS,
    MASS,
    PARAMETERS,
    SERVO_PARAMETERS,
    require_possible,
)
from robot_bridge.profile.profile import Estimate, Form, Profile
from robot_bridge.profile.robot_params import operated
from robot_bridge.profile.sampling import Range
from robot_bridge.profile.walker_ranges import mass_allowances, training_margins, walker_ranges
from robot_bridge.profile.zeros import as_run
from robot_bridge.robot.description import Robot
from robot_bridge.types import StrPath

# Half-widths in natural logarithms, by cause. Parameters that share a cause move together.
MAINS_SUPPLY, BATTERY_SUPPLY = 0.05, 0.12
HEAT = {"stiffness": -0.06, "torque_limit": -0.06, "stall_torque": -0.06, "damping": -0.08, "friction": -0.15}
WEAR = {"friction": 0.15, "load_friction": 0.2, "drive_friction": 0.2, "breakaway": 0.2, "backlash": 0.3}
CAUSES = {
    "supply": "the supply's voltage",
    "heat": "a winding 15 °C warmer or cooler",
    "own": "wear",
    "repeats": "the spread between logs",
}
FOLLOW_THE_SUPPLY = ("stiffness", "torque_limit", "stall_torque")
ENDS = ("centre", "low", "high")
UNSHARED = ("own", "repeats")
REPEAT_WIDTH = 1.645  # Standard deviations, to match the 90 % intervals.
LATENCY_ALLOWANCE, DELAY_ALLOWANCE = 0.002, 0.001  # s
ZERO_ALLOWANCE = 0.02  # rad
BIAS_ALLOWANCE = 0.01  # N m
LINK_MASS_ALLOWANCE = 1.1  # A factor either way.


class Ranges(Document):
    """What to randomise, for each form of a profile. Use one form's complete list with that form's actuators.

    Attributes:
        robot: A built-in robot's name, or the path of a robot's TOML file.
        forms: What the real robot may turn out to be. `evaluate` and `compare` judge on these.
        supply_voltage: The supply at which the servos' values hold, in V. None in files that do not say.
        training: How far training goes beyond that, in every form. `for_training` joins the two.
    """

    format_version: Literal[1] = 1
    robot: str
    forms: dict[Form, tuple[Range, ...]]
    supply_voltage: float | None = Field(None, gt=0, le=30)
    training: tuple[Range, ...] = ()

    @model_validator(mode="after")
    def _can_be_applied(self) -> Self:
        lists = {f"forms.{form}": entries for form, entries in self.forms.items()} | {"training": self.training}
        for place, entries in lists.items():
            for index, entry in enumerate(entries):
                label = f"{place}.{index}: {entry.parameter}"
                if entry.parameter not in PARAMETERS:
                    raise ValueError(f"{label} is none of {', '.join(PARAMETERS)}")
                for end in (entry.low, entry.high) if entry.operation == "replace" else ():
                    require_possible(entry.parameter, end, label)
        return self

    def for_training(self, form: Form = "law") -> tuple[Range, ...]:
        """One form's ranges, each stretched over the entry of `training` that has its parameter and target."""
        entries = list(self.forms[form])
        for wider in self.training:
            alike = [index for index, entry in enumerate(entries) if _key(entry) == _key(wider)]
            for index in alike:
                entries[index] = _stretched(entries[index], wider)
            if not alike and (form == "law" or wider.parameter not in SERVO_PARAMETERS):
                entries.append(wider)
        return tuple(entries)


def _key(entry: Range) -> tuple[str, str | None, str]:
    return entry.parameter, entry.target, entry.operation


def _stretched(entry: Range, wider: Range) -> Range:
    low, high = min(entry.low, wider.low), max(entry.high, wider.high)
    distribution = entry.distribution if low > 0 else "uniform"
    reason = "; ".join(filter(None, [entry.reason, wider.reason]))
    return entry.model_copy(update={"low": low, "high": high, "distribution": distribution, "reason": reason})


def load_ranges(path: StrPath | Ranges) -> Ranges:
    """Read the ranges.json at `path`, or pass on ranges that are already loaded. Raises InputError."""
    return path if isinstance(path, Ranges) else validated(Ranges, read_json(path), path, "ranges file")


def all_ranges(profile: Profile) -> Ranges:
    """Every form's ranges, for training: of the robot as it runs, with its measured zeros corrected."""
    return _ranges_of(as_run(profile), ["law", *profile.forms])


def _ranges_of(profile: Profile, forms: Sequence[Form]) -> Ranges:
    likely = {form: ranges_for(profile, form) for form in dict.fromkeys(forms)}
    margins = training_margins(profile, likely["law"])
    return Ranges(robot=profile.robot, forms=likely, supply_voltage=profile.supply_voltage, training=margins)


def training_ranges(profile: Profile, form: Form = "law") -> tuple[Range, ...]:
    """What to train on. For a walker that is far wider than `ranges_for`, wherever nothing was measured."""
    return _ranges_of(as_run(profile), ["law", form]).for_training(form)


def voltage_as_strength(
    entries: Sequence[Range], reference: float | None, expressed: Sequence[str] = CORE_PARAMETERS
) -> tuple[Range, ...]:
    """For actuators that have no supply: a range of voltage becomes one factor on their torques.

    `reference` is the voltage at which those hold, in V. Without it, that is the range's own centre.
    `expressed` are the parameters that the actuators have.
    """
    kept, factors = [entry for entry in entries if entry.parameter != "voltage"], []
    torques = [name for name in FOLLOW_THE_SUPPLY if name in expressed]
    for index, entry in enumerate(entry for entry in entries if entry.parameter == "voltage"):
        volts = reference or (entry.centre if entry.operation != "add" else 0.0)
        if volts <= 0:
            raise InputError("the ranges vary the voltage, but not from a known one.\nState their supply_voltage.")
        ends = {end: float(operated(volts, getattr(entry, end), entry.operation)) / volts for end in ENDS}
        factor = {**ends, "target": None, "operation": "scale", "loadings": {f"voltage {index}": 1.0}}
        factors += [entry.model_copy(update={"parameter": name, **factor}) for name in torques]
    return (*kept, *factors)


def ranges_for(profile: Profile, form: Form = "law") -> tuple[Range, ...]:
    """What the real robot may turn out to be, in one form.

    `delay` is the servo's own; `loop_latency` has its own range, and trainers add the two.
    """
    robot = profile.description()
    joints = profile.estimates(form)
    fit = profile if form == "law" else profile.forms[form]
    ranges = []
    for joint in robot.joint_names:
        estimates = joints[joint] | {"zero_offset": profile.joints[joint]["zero_offset"]}
        for parameter, estimate in estimates.items():
            repeats = REPEAT_WIDTH * profile.repeat_spread.get(joint, {}).get(parameter, 0.0)
            if parameter == "zero_offset":
                ranges.append(_shifted(parameter, joint, estimate, ZERO_ALLOWANCE, "calibration by hand"))
            elif parameter == "delay" and form != "portable":
                allowance = math.hypot(DELAY_ALLOWANCE, repeats)
                ranges.append(_shifted(parameter, joint, estimate, allowance, "ticks and repeats"))
            elif parameter == "torque_bias":
                allowance = math.hypot(BIAS_ALLOWANCE, repeats)
                ranges.append(_shifted(parameter, joint, estimate, allowance, "cables that shift"))
            elif parameter in SERVO_PARAMETERS and parameter not in LOGGER_PARAMETERS and estimate.value > 0:
                shared = fit.loadings.get(joint, {}).get(parameter, {})
                ranges.append(_scaled(robot, parameter, joint, estimate, shared, repeats))
    return (*ranges, *_world_ranges(profile, robot, fit.payload))


def _scaled(
    robot: Robot, parameter: str, joint: str, estimate: Estimate, loadings: dict[str, float], repeats: float
) -> Range:
    """Independent causes add in quadrature, on a logarithmic scale."""
    value = estimate.value
    interval = math.log(max(estimate.high, value) / min(max(estimate.low, value / 4), value)) / 2
    allowances = {"heat": HEAT.get(parameter, 0.0), "own": WEAR.get(parameter, 0.0), "repeats": repeats}
    if parameter in FOLLOW_THE_SUPPLY:
        allowances["supply"] = BATTERY_SUPPLY if robot.kind == "legged" else MAINS_SUPPLY
    width = math.hypot(interval, *allowances.values())
    shares = {cause: interval * loading for cause, loading in loadings.items()} | allowances
    reasons = [f"{CAUSES[cause]} (±{abs(share):.0%})" for cause, share in allowances.items() if abs(share) >= 0.005]
    lowest, highest = SERVO_PARAMETERS[parameter].bounds
    return Range(
        parameter=parameter,
        target=joint,
        centre=value,
        low=max(value * math.exp(-width), lowest),
        high=min(value * math.exp(width), highest),
        distribution="log_uniform",
        loadings={
            c: math.trunc(1000 * share / width) / 1000 for c, share in shares.items() if share and c not in UNSHARED
        },
        measured=estimate.source == "fitted",
        reason="; ".join([f"the {estimate.source} value's 90 % interval (±{interval:.0%})", *reasons]),
    )


def _shifted(parameter: str, target: str | None, estimate: Estimate, allowance: float, cause: str) -> Range:
    below = math.hypot(max(estimate.value - estimate.low, 0), allowance)
    above = math.hypot(max(estimate.high - estimate.value, 0), allowance)
    lowest, highest = PARAMETERS[parameter].bounds
    return Range(
        parameter=parameter,
        target=target,
        centre=estimate.value,
        low=max(estimate.value - below, lowest),
        high=min(estimate.value + above, highest),
        measured=estimate.source == "fitted",
        reason=f"the {estimate.source} value's 90 % interval; {cause} (±{allowance:.2g})",
    )


def _world_ranges(profile: Profile, robot: Robot, payload: float) -> list[Range]:
    def up_to(parameter: str, high: float, reason: str) -> Range:
        return Range(parameter=parameter, centre=0, low=0, high=high, measured=False, reason=reason)

    ranges = [
        _shifted("loop_latency", None, profile.loop_latency, LATENCY_ALLOWANCE, "a busier host"),
        up_to("position_noise", 0.0015, "one encoder step"),
        up_to("speed_noise", 0.077, "one step of the speed register"),
    ]
    ranges += [
        Range(
            parameter=MASS,
            target=body,
            centre=1,
            low=1 / allowance,
            high=allowance,
            distribution="log_uniform",
            operation="scale",
            resample="environment",
            measured=body in profile.link_mass and profile.link_mass[body].source == "fitted",
            reason="printed parts and cables differ from the drawing; inertia scales with mass",
        )
        for body, allowance in mass_allowances(profile, LINK_MASS_ALLOWANCE).items()
    ]
    if robot.payload_site:
        low, high = 0.8 * payload, 1.2 * payload + 0.01
        reason = "the payload (±20 %), and up to 10 g more"
        ranges.append(Range(parameter="payload", centre=payload, low=low, high=high, measured=False, reason=reason))
    if robot.imu_site:
        ranges += [
            up_to("gyro_noise", 0.05, "vibration of a walking trunk"),
            up_to("accelerometer_noise", 0.2, "vibration of a walking trunk"),
        ]
    if robot.kind == "legged":
        ranges += [up_to("push", 0.1, "a cable's tug or a nudge"), *walker_ranges(profile)]
    return ranges
