"""Before the identification motion: what is known of the robot, and what its owner is told."""

import logging

from robot_bridge.bus import registers as reg
from robot_bridge.errors import InputError
from robot_bridge.identify.excitation.duty import DutyEstimate
from robot_bridge.identify.excitation.routine import Routine
from robot_bridge.logs.log import PendulumLoad
from robot_bridge.profile.variants import usual_variant
from robot_bridge.robot.connection import Connection
from robot_bridge.robot.supply import LABELS, read_ratings, shared_type
from robot_bridge.runtime.session import Session

logger = logging.getLogger(__name__)

PREPARATION = {
    "arm": "Clamp its base, empty the gripper, and keep people and things out of its reach on every side.",
    "legged": "It must hang on a firm stand, with room for its legs and head to swing.",
    "bench": "Clamp the bench, and leave room for the weight to swing above level on both sides.",
}


def check_bench_load(connection: Connection, load: PendulumLoad | None) -> None:
    """Raise InputError unless a real bench has a weight, and nothing else has one."""
    robot = connection.robot
    if load and (robot.kind != "bench" or len(robot.joints) > 1):
        raise InputError(f"the {robot.title} is not a pendulum bench.\nState what it carries as a payload instead.")
    if not load and robot.source == "pendulum" and not connection.emulation:
        raise InputError("the bench's weight sets the scale of every torque.\nGive it in a CSV file, as `loads`.")


def known_variant(connection: Connection) -> str | None:
    """The type that all the servos' registers show, or None if they do not tell."""
    bus, robot = connection.driver, connection.robot
    if all(reg.MODELS.get(model) == "STS3250" for model in bus.read_all(robot.ids, reg.MODEL_NUMBER)):
        return "sts3250"
    rated = shared_type(read_ratings(bus, robot.ids))
    return None if rated is None else usual_variant(robot.variant, rated)


def duty_estimate(session: Session, variant: str | None, load: PendulumLoad | None) -> DutyEstimate:
    """What sizes the motion. With no `variant`, the supply suggests one."""
    if variant is None:
        variant = usual_variant(session.robot.variant, session.voltage)
        logger.warning(
            f"The servos do not say which type they are, so the motion is sized for {variant}, as suits the supply. "
            f"If you know, give it as `variant`. On the label, {LABELS}."
        )
    return DutyEstimate(session.robot, session.settings, variant, session.voltage, session.safety.payload, load)


def announcement(session: Session, routine: Routine) -> str:
    """What the owner is asked to agree to."""
    robot, payload = session.robot, session.safety.payload
    lines = [
        f"The {robot.title} on {session.connection.name} ({session.voltage:.1f} V) will move every joint for "
        f"{routine.seconds:.0f} s, at times at full speed, and then return to rest. Ctrl-C stops it safely.",
        PREPARATION[robot.kind],
    ]
    if robot.payload_site:
        carried = f"{1000 * payload:.0f} g" if payload else "nothing, not even a camera"
        lines.append(f"It is taken to carry {carried}. If that is wrong, so are the results: give `payload` in kg.")
    return "\n".join(lines)
