"""What a stand cannot show of a walker: how far it is likely to vary, and how far to train beyond that.

"Upstream" is Open Duck Playground's recipe (apirrone/Open_Duck_Playground, f82b5e7), whose policies walk on real Ducks.
"""

from collections.abc import Sequence
from typing import NamedTuple

from robot_bridge.profile.parameters import (
    ACCELEROMETER_BIAS,
    GYRO_BIAS,
    IMU_PARAMETERS,
    MASS,
    PARAMETERS,
    SLOPES,
)
from robot_bridge.profile.profile import Estimate, Profile
from robot_bridge.profile.robot_params import default_world
from robot_bridge.profile.sampling import Range


class Unmeasured(NamedTuple):
    """One parameter's spans, as (low, high) in its unit.

    Attributes:
        likely: For a robot that is built with care, on an indoor floor.
        training: For training.
        reason: Where the figures come from.
        drift: How far a measured value may change from day to day. None for what changes with the place or the
            computer, so that a measurement can only widen the spans.
    """

    likely: tuple[float, float]
    training: tuple[float, float]
    reason: str
    drift: float | None = None


def _either_way(likely: float, training: float, reason: str, drift: float | None = None) -> Unmeasured:
    return Unmeasured((-likely, likely), (-training, training), reason, drift)


UNMEASURED = {
    "floor_friction": Unmeasured((0.5, 1.0), (0.4, 1.0), "smooth floors to carpet"),
    "loop_jitter": Unmeasured((0, 0.012), (0, 0.02), "one real Duck wrote its goals 6 to 18 ms after reading"),
    # From 3 cm back a Duck cannot stand in its home pose. Upstream's 5 cm move a body of at most 0.1 kg, not the trunk.
    "com_x": Unmeasured((-0.005, 0.005), (-0.02, 0.05), "where the battery and the cables lie", 0.005),
    **dict.fromkeys(("com_y", "com_z"), _either_way(0.01, 0.05, "where the battery and the cables lie", 0.005)),
    "imu_roll": _either_way(0.035, 0.09, "a board that is screwed on askew", 0.02),
    "imu_pitch": _either_way(0.16, 0.18, "one real Duck's IMU reads 9° when upright", 0.02),
    "imu_delay": Unmeasured((0, 0.02), (0, 0.04), "the chip's filter, and a reading up to a tick old", 0.005),
    **dict.fromkeys(GYRO_BIAS, _either_way(0.02, 0.05, "a gyro that was not calibrated", 0.01)),
    **dict.fromkeys(ACCELEROMETER_BIAS, _either_way(0.2, 0.8, "an accelerometer that was not calibrated", 0.1)),
    **dict.fromkeys(SLOPES, _either_way(0.005, 0.05, "a floor that is not level")),
    "floor_roughness": Unmeasured((0, 0.003), (0, 0.01), "joints between tiles, and rugs"),
}

# Upstream draws noise evenly up to a bound, which makes its standard deviation 0.58 of that. Ours is one drawn
# standard deviation for each robot, with about upstream's mean square.
UPSTREAM = {
    "position_noise": (0.05, "upstream's ±0.03 to 0.08 rad"),
    "speed_noise": (2.5, "upstream's ±2.5 rad/s"),
    "gyro_noise": (0.1, "upstream's ±0.1 rad/s"),
    "loop_latency": (0.02, "with loop_jitter, upstream's delay of up to two ticks"),
    "push": (1.0, "upstream's pushes, which come every 5 to 10 s"),
}
UPSTREAM_ZERO = 0.03  # rad either way
UPSTREAM_BACKLASH = 0.0175  # rad in all
TRUNK_MASS = 1.3  # A factor either way. Upstream scales each link by a tenth, and adds up to 0.1 kg to the trunk.


def walker_ranges(profile: Profile) -> list[Range]:
    """The likely spans of UNMEASURED, or the profile's own estimates where it has them."""
    has_imu = bool(profile.description().imu_site)
    usual, ranges = default_world(profile.supply_voltage), []
    for name, (likely, _, reason, drift) in UNMEASURED.items():
        if name in IMU_PARAMETERS and not has_imu:
            continue
        centre, ends = usual[name], list(likely)
        if estimate := profile.world.get(name):
            centre, spare = estimate.value, drift or 0.0
            own = [min(estimate.low, centre) - spare, max(estimate.high, centre) + spare]
            if drift is not None and _is_fitted(estimate):
                ends, reason = own, f"the fitted value's 90 % interval; drift (±{drift:g})"
            else:
                ends += own
        ranges.append(_span(name, None, centre, ends, reason, _is_fitted(estimate)))
    return ranges


def mass_allowances(profile: Profile, usual: float) -> dict[str, float]:
    """The factor either way on each link's mass: `usual`, or for a trunk that a walk has weighed its wider interval."""
    robot = profile.description()
    allowances = dict.fromkeys(robot.links, usual)
    if robot.kind == "legged" and (trunk := profile.link_mass.get(robot.links[0])) and _is_fitted(trunk):
        allowances[robot.links[0]] = max(usual, trunk.high / trunk.value)
    return allowances


def training_margins(profile: Profile, likely: Sequence[Range]) -> tuple[Range, ...]:
    """How far training goes beyond the law's `likely` ranges: as far as upstream, unless it was measured."""
    robot = profile.description()
    if robot.kind != "legged":
        return ()
    margins = []
    for entry in likely:
        name, centre = entry.parameter, entry.centre
        if name in UNMEASURED and not (entry.measured and UNMEASURED[name].drift is not None):
            ends, reason = UNMEASURED[name].training, "a margin for training"
        elif name in UPSTREAM:
            ends, reason = (entry.low, UPSTREAM[name][0]), UPSTREAM[name][1]
        elif name == "zero_offset":
            ends, reason = (centre - UPSTREAM_ZERO, centre + UPSTREAM_ZERO), "upstream's ±0.03 rad"
        elif name == "backlash" and not entry.measured:
            ends, reason = (entry.low, UPSTREAM_BACKLASH), "upstream's ±0.5°"
        elif (name, entry.target) == (MASS, robot.links[0]) and not entry.measured:
            ends, reason = (1 / TRUNK_MASS, TRUNK_MASS), "another battery or computer"
        else:
            continue
        wider = _span(name, entry.target, centre, ends, reason, measured=False)
        if wider.low < entry.low or wider.high > entry.high:
            margins.append(wider.model_copy(update={"operation": entry.operation, "resample": entry.resample}))
    return tuple(margins)


def _is_fitted(estimate: Estimate | None) -> bool:
    return estimate is not None and estimate.source == "fitted"


def _span(name: str, target: str | None, centre: float, ends: Sequence[float], reason: str, measured: bool) -> Range:
    lowest, highest = PARAMETERS[name].bounds
    low, high = max(min(*ends, centre), lowest), min(max(*ends, centre), highest)
    return Range(parameter=name, target=target, centre=centre, low=low, high=high, measured=measured, reason=reason)
