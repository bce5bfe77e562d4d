"""What the user is told before a robot moves."""

from collections.abc import Iterator

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.policy.controller import Controller
from robot_bridge.robot.supply import rated_voltage
from robot_bridge.runtime.safety.stops import named
from robot_bridge.runtime.session import Session
from robot_bridge.types import Confirm

SUPPLY_TOLERANCE = 0.2  # Of the trained voltage. A full two-cell pack is 14 % over.


def mismatches(session: Session, controller: Controller) -> Iterator[str]:
    """Ways in which this robot is not the one that the policy expects."""
    trained, name = controller.contract.supply_voltage, controller.policy.name
    if trained:
        types = np.array([rated_voltage(limit) for limit in session.voltage_limits])
        if (other := types != rated_voltage(trained)).any():
            yield (
                f"{name} was trained for {rated_voltage(trained):g} V servos, and {named(session.robot, other)} is set "
                f"up as the {types[other][0]:g} V type. Expect it to tremble or lag: measure the robot with identify, "
                "and retrain."
            )
        if abs(session.voltage / trained - 1) > SUPPLY_TOLERANCE:
            feel = "stiffer, and may tremble" if session.voltage > trained else "weaker and slower"
            yield f"{name} was trained at {trained:g} V, and gets {session.voltage:.1f} V: the joints are {feel}."
    if session.guard and (obstacle := session.guard.obstacle(controller.start_pose)):
        yield f"In the policy's start pose {obstacle}, allowing for sag, so the arm starts as near to it as is safe."


def ask(session: Session, what: str, confirm: Confirm | None) -> None:
    """Ask before a real robot does `what`. Raises InputError on a no."""
    session.messages.flush()
    if confirm is None or session.connection.virtual or session.dry_run:
        return
    ending = "eases to its home pose and holds it" if session.stands else "returns to rest and goes limp"
    robot = f"The {session.robot.title} on {session.connection.name} ({session.voltage:.1f} V)"
    if not confirm(f"{robot} will {what}. At the end, or on Ctrl-C, it {ending}. Clear the space around it."):
        raise InputError("cancelled, so nothing was done.")
