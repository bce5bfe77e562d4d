"""The control rates that a robot's bus can carry."""

from robot_bridge.bus.registers import BAUD_RATES
from robot_bridge.bus.transport import BITS_PER_BYTE
from robot_bridge.errors import InputError
from robot_bridge.robot.description import Robot

BYTES_PER_TICK, BYTES_PER_JOINT = 16, 21  # Of one read and one write.
SLOWEST_RATE = 1.0  # Hz


def require_rate(robot: Robot, rate: float) -> None:
    """Raise InputError unless the robot can be read and written `rate` times a second."""
    joints = len(robot.joints)
    fastest = BAUD_RATES[0] / BITS_PER_BYTE / (BYTES_PER_TICK + BYTES_PER_JOINT * joints)
    if not SLOWEST_RATE <= rate <= fastest:
        raise InputError(
            f"the rate cannot be {rate:g} Hz.\nThe bus to {joints} servos allows {SLOWEST_RATE:g} to {fastest:.0f} Hz."
        )
