"""What a walk showed, in sentences for the robot's owner."""

import math
from collections.abc import Iterator, Mapping

from robot_bridge.identify.walk.loads import Walker
from robot_bridge.profile.profile import Estimate, Profile, Score

# What values above and below zero mean.
CENTRE = {"com_x": ("ahead", "behind"), "com_y": ("left", "right")}
TILT = {"imu_pitch": ("nose down", "nose up"), "imu_roll": ("left side up", "right side up")}
GRAMS = MILLIMETRES = MILLISECONDS = 1000


def describe_walk(profile: Profile, scores: Mapping[str, Score]) -> Iterator[str]:
    """`scores` are those of held-out steps on the floor."""
    robot, world = profile.description(), profile.world
    trunk, drawn = profile.link_mass[robot.links[0]], GRAMS * Walker(robot).link_masses[robot.links[0]]
    advice = "" if trunk.source == "fitted" else " To narrow that, weigh the whole robot and give its kg as `weight`."
    yield f"The trunk weighs {_amount(trunk.times(drawn))} g, where the model's weighs {drawn:.0f} g.{advice}"
    if shifts := _sided(world, CENTRE, MILLIMETRES, " mm"):
        yield f"Against the model's, the trunk's centre of mass lies {', '.join(shifts)}."
    imu = [f"sits {', '.join(tilts)}"] if (tilts := _sided(world, TILT, math.degrees(1), "°", decimals=1)) else []
    if delay := world.get("imu_delay"):
        imu.append(f"is {_amount(delay.times(MILLISECONDS))} ms late")
    if imu:
        yield f"The IMU {', and '.join(imu)}."
    stock, law, mjcf = (scores[name].rms_deg for name in ("stock", "law", "mjcf"))
    yield (
        f"Steps that the fit did not see, simulated on a floor half a second at a time, are off by {stock:.2f}° with "
        f"the stock model, {law:.2f}° with the full servo model and {mjcf:.2f}° with model.xml."
    )


def _amount(estimate: Estimate, decimals: int = 0) -> str:
    return f"{abs(estimate.value):.{decimals}f} ± {(estimate.high - estimate.low) / 2:.{decimals}f}"


def _sided(
    world: Mapping[str, Estimate], sides: Mapping[str, tuple[str, str]], factor: float, unit: str, decimals: int = 0
) -> list[str]:
    return [
        f"{_amount(world[name].times(factor), decimals)}{unit} {words[world[name].value < 0]}"
        for name, words in sides.items()
        if name in world
    ]
