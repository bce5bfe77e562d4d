"""Checks a robot's description against its model, before anything moves."""

from robot_bridge.errors import InputError
from robot_bridge.robot.description import BUILT_IN, Robot


def check_model(robot: Robot) -> None:
    """Raise InputError, with every fault and its cure, unless the robot's description and MJCF can be used together."""
    if robot.source in BUILT_IN:
        return  # The tests check these, which spares `doctor` the loading of MuJoCo.
    from robot_bridge.robot.model_faults import model_faults

    if faults := model_faults(robot):
        raise InputError(
            "\n".join(
                [
                    f"the description of the {robot.title} cannot be used with its model, {robot.mjcf}:",
                    *(f"  {fault}" for fault in faults),
                    "Mend those. Most are mended for you by: robot-bridge describe MODEL.xml",
                ]
            )
        )
