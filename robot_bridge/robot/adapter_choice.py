"""Finding the port when the user names none."""

from contextlib import closing

from robot_bridge.bus.adapters import only_adapter
from robot_bridge.bus.driver import Bus
from robot_bridge.bus.errors import BusError, PortError
from robot_bridge.bus.serial_port import SerialPort
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.leader import Role, read_role

APPEARANCES: dict[Role | None, str] = {
    Role.FOLLOWER: "looks like the follower",
    Role.LEADER: "looks like the leader",
    Role.UNKNOWN: "may be the leader: it lacks the settings that LeRobot gives a follower",
}


def default_port() -> str:
    """The device of the one attached adapter. With several, the error says which looks like the follower."""
    return only_adapter(describe=what_is_on)


def what_is_on(device: str) -> str:
    """A few words on the arm behind an adapter. Only reads are sent."""
    arm = load_robot("so101")
    try:
        with closing(Bus(SerialPort(device))) as bus:
            if not bus.present(arm.ids[:1]):
                return "no arm answers"
            return APPEARANCES[read_role(bus, arm)]
    except PortError as error:
        return "in use by another program" if error.code == "busy" else "cannot be opened"
    except BusError:
        return "no whole arm answers"
