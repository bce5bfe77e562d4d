"""Training ranges as the table in an exported file has them."""

import math
from collections.abc import Iterator, Sequence

from robot_bridge.errors import InputError
from robot_bridge.profile.parameters import (
    CORE_PARAMETERS,
    IMU_PARAMETERS,
    LOGGER_PARAMETERS,
    MASS,
    SERVO_PARAMETERS,
    WALKER_PARAMETERS,
)
from robot_bridge.profile.profile import Profile
from robot_bridge.profile.ranges import Ranges, training_ranges, voltage_as_strength
from robot_bridge.profile.robot_params import EVERY_LINK
from robot_bridge.profile.sampling import Range
from robot_bridge.profile.variants import torque_share
from robot_bridge.profile.zeros import as_run
from robot_bridge.robot.description import Robot

IN_THE_STEP = (
    *(
        "speed_limit",
        "acceleration_limit",
        "derivative_gain",
        "feedback_lag",
        "duty_droop",
        "torque_bias",
        "stall_torque",
    ),
    *("drive_friction", "load_friction", "breakaway", "load_breakaway", "stribeck_speed", "breakaway_time"),
)
EXPORTED = (*CORE_PARAMETERS, *IN_THE_STEP, "zero_offset", "backlash")


def trainer_ranges(profile: Profile, ranges: Ranges | None = None, whole_law: bool = False) -> list[Range]:
    """The law's training ranges as rows that each have one target, under the duty caps and on uncorrected masses.

    Everything that a file reads has a row, which holds the profile's value if no range has another. A target's first
    row gives its value, and any later ones scale or shift that.

    Args:
        profile: The robot.
        ranges: Those to take in place of the profile's.
        whole_law: Whether the file has the supply and every servo parameter. If not, voltage acts on motor strength.
    """
    profile = as_run(profile)
    params, robot = profile.params(), profile.description()
    stated = ranges.for_training("law") if ranges else training_ranges(profile)
    in_servos = [name for name in SERVO_PARAMETERS if name not in LOGGER_PARAMETERS] if whole_law else list(EXPORTED)
    in_world = ["loop_latency", "position_noise", "speed_noise"]
    in_world += ["voltage", "supply_resistance"] if whole_law else []
    in_world += ["gyro_noise", "accelerometer_noise", *IMU_PARAMETERS] if robot.imu_site else []
    in_world += WALKER_PARAMETERS if robot.kind == "legged" else []

    def fixed(parameter: str, target: str | None) -> Range:
        value = params.value(parameter, target)
        return Range(parameter=parameter, target=target, centre=value, low=value, high=value)

    first: dict[tuple[str, str | None], Range] = {}
    for names, targets in ((in_servos, robot.joint_names), ([MASS], robot.links), (in_world, [None])):
        first |= {(name, target): fixed(name, target) for name in names for target in targets}
    later: list[Range] = []
    stated = stated if whole_law else voltage_as_strength(stated, profile.supply_voltage, EXPORTED)
    for entry in _one_target_each(stated, robot):
        key = entry.parameter, entry.target
        if entry.parameter in SERVO_PARAMETERS and entry.parameter not in in_servos:
            continue
        held = first.setdefault(key, fixed(*key))
        if entry.operation == "replace":
            first[key], later = entry, [one for one in later if (one.parameter, one.target) != key]
        elif entry.operation == "scale" and entry.parameter == MASS and held.low == held.high:
            first[key] = _times(entry, held.centre)
        else:
            later.append(entry)
    # A mass is a factor on the model's, whatever it did to the profile's own factor.
    rows = [one.model_copy(update={"operation": "scale"}) if one.parameter == MASS else one for one in first.values()]
    return [_capped(entry, profile) for entry in (*rows, *later)]


def _one_target_each(entries: Sequence[Range], robot: Robot) -> Iterator[Range]:
    """A range for all joints or links is one draw, so its rows share a cause for all that its loadings leave."""
    for index, entry in enumerate(entries):
        if entry.parameter not in (*SERVO_PARAMETERS, MASS):
            yield entry.model_copy(update={"target": None})
            continue
        known = robot.links if entry.parameter == MASS else robot.joint_names
        if entry.target in (None, EVERY_LINK):
            own = math.floor(1e5 * math.sqrt(max(1 - math.hypot(*entry.loadings.values()) ** 2, 0))) / 1e5
            loadings = entry.loadings | ({f"range {index}": own} if own else {})
            yield from (entry.model_copy(update={"target": target, "loadings": loadings}) for target in known)
        elif entry.target in known:
            yield entry
        elif entry.parameter != MASS and (joint := robot.find_joint(str(entry.target))) is not None:
            yield entry.model_copy(update={"target": known[joint]})
        else:
            raise InputError(
                f"the ranges vary {entry.parameter} of {entry.target!r}, which the {robot.title} lacks.\n"
                f"Use one of {', '.join(known)}."
            )


def _capped(entry: Range, profile: Profile) -> Range:
    if entry.parameter != "torque_limit" or entry.operation == "scale":
        return entry
    return _times(entry, torque_share(profile.settings[str(entry.target)].duty_cap))


def _times(entry: Range, factor: float) -> Range:
    return entry.model_copy(update={name: getattr(entry, name) * factor for name in ("centre", "low", "high")})
