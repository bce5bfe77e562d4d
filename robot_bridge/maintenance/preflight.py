"""What must hold before `calibrate` or `hardware-check` writes to a robot."""

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import Bus
from robot_bridge.bus.errors import NoReplyError
from robot_bridge.bus.torque_off import make_limp
from robot_bridge.errors import BridgeError
from robot_bridge.maintenance.scan import USUAL_BAUD, Address
from robot_bridge.maintenance.survey import ratings_by_id, survey
from robot_bridge.maintenance.wiring_checks import shared_ids
from robot_bridge.robot.description import Robot


def sound_memories(bus: Bus, robot: Robot) -> dict[int, bytes]:
    """Each servo's registers by ID, once all are known to be present, distinct and properly supplied."""
    servos = survey(bus, [Address(servo, USUAL_BAUD) for servo in bus.present(robot.ids)], robot)
    if shared := shared_ids(servos, robot):
        raise BridgeError(
            f"two or more servos share ID {shared[0]}.\nNumber them first: {robot.command('setup', port=bus.port)}"
        )
    if missing := sorted(set(robot.ids) - {servo.id for servo in servos}):
        raise NoReplyError(missing, bus.port)
    ratings = ratings_by_id(servos)
    for servo in servos:
        if servo[reg.MODEL_NUMBER] not in reg.STS_MODELS:
            raise BridgeError(f"{servo} is not an STS3215 or STS3250.\nRun: {robot.command('doctor', port=bus.port)}")
        if fault := ratings[servo.id].fault(servo.voltage):
            raise BridgeError(f"{servo}: {fault}")
    return {servo.id: servo.memory for servo in servos}


def require_limp(bus: Bus, robot: Robot) -> None:
    """Turn the robot's torque off. Raises NoReplyError unless every servo confirms it."""
    if still_on := make_limp(bus, robot.ids):
        raise NoReplyError(still_on, bus.port)
