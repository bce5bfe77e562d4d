"""Faults that owners have reported, each as the settings that bring it about."""

from typing import NamedTuple

from robot_bridge.errors import InputError
from robot_bridge.robot.description import Robot


class Scenario(NamedTuple):
    """One reported fault.

    Attributes:
        robot: The name of the robot that it suits, or None for any.
        settings: As in a URL.
    """

    robot: str | None
    settings: str


_NEW = "calibrated=0&settings=factory"

SCENARIOS = {
    "duplicate-id": Scenario("so101", f"{_NEW}&servos=1,2&id=1"),
    "wrong-supply": Scenario(None, "variant=sts3215-7.4v&voltage=12&firmware=3.9"),
    "mixed-firmware": Scenario("so101", "elbow_flex.firmware=3.9&elbow_flex.bad_sync_read=1"),
    "silent-bus": Scenario(None, "cut=0"),
    "overvoltage": Scenario(None, "voltage=16"),
    "loose-link": Scenario(None, "cut=1"),
    "interrupted-setup": Scenario("so101", f"{_NEW}&1.id=1&2.id=1&3.id=1&4.id=1"),
    "firmware-as-model": Scenario(None, "firmware=3.10"),
    "multi-turn": Scenario("so101", "calibrated=0&r18=28&shoulder_pan.position=65&shoulder_pan.turns=1&5.turns=-1"),
    "seam": Scenario("so101", "wrist_roll.turns=1"),
    "wrist-zero": Scenario("so101", "wrist_roll.position=3072"),
    "wrist-stops": Scenario("so101", "wrist_roll.stops=113:3981"),
    "old-calibration": Scenario("so101", "calibrated=0&shoulder_pan.position=56"),
    "bad-packets": Scenario(None, "corrupt=0.01"),
    "checksum-noise": Scenario("open-duck", "head_yaw.corrupt=0.2"),
    "silent-servo": Scenario("so101", "wrist_flex.silent=1@2"),
    "gripping": Scenario("so101", "gripper.obstacle=0.5"),
    "left-powered": Scenario(None, "torque=1"),
    "factory-settings": Scenario(None, "settings=factory"),
    "shaking": Scenario("so101", "r21=32&backlash=0.0175&payload=0.1"),
    "wrong-servos": Scenario("open-duck", "variant=sts3215-12v&supply=12"),
    "slow-acceleration": Scenario("open-duck", "r85=50&r41=0"),
    "slow-supply": Scenario("open-duck", "supply=5"),
    "slow-servos": Scenario("open-duck", "variant=sts3215-12v"),
    "deep-fold": Scenario("so101", "3.stop_span=3.51&3.zero_offset=0.13&2.angle=-2&4.angle=1.19"),
    "flat-battery": Scenario("open-duck", "supply=7.4&drain=0.2"),
    "weak-supply": Scenario("so101", "supply=5&supply_resistance=2"),
}


def scenario_settings(name: str, robot: Robot) -> list[str]:
    """A scenario's settings, each as NAME=VALUE. Raises InputError."""
    scenario = SCENARIOS.get(name.casefold().replace("_", "-"))
    if scenario is None:
        raise InputError(f"unknown scenario {name!r}.\nUse one of {', '.join(SCENARIOS)}.")
    if scenario.robot not in (None, robot.name):
        raise InputError(f"the scenario {name} is not for the {robot.title}.\nUse it with {scenario.robot}.")
    return scenario.settings.split("&")
