"""What the owner is told, and asked, before anything is done to a real robot."""

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

from robot_bridge.errors import InputError
from robot_bridge.robot.connection import Connection
from robot_bridge.robot.leader import LEADER_EVIDENCE, Role, leader_doubt, read_role
from robot_bridge.robot.supply import (
    FULL_TWO_CELL_PACK,
    HIGH_TYPE,
    LABELS,
    battery_cells,
    read_ratings,
    shared_type,
    type_that_suits,
)
from robot_bridge.runtime.safety.stops import named
from robot_bridge.types import Confirm

if TYPE_CHECKING:  # Commands that never move a robot ask too, and should not have to load these.
    from robot_bridge.policy.controller import Controller
    from robot_bridge.runtime.session import Session

SUPPLY_TOLERANCE = 0.2  # Of the trained voltage. A full two-cell pack is 14 % over.

logger = logging.getLogger(__name__)


def require_consent(connection: Connection, confirm: Confirm | None, question: str) -> None:
    """Put `question` to the owner of a real robot, if there is a `confirm` to ask with. Raises InputError on a no."""
    if _can_ask(connection, confirm) and confirm and not confirm(question):
        raise InputError("cancelled, so nothing was done.")


def require_consent_to_move(connection: Connection, confirm: Confirm | None, question: str, voltage: float) -> None:
    """`require_consent`, with any doubt about the arm or its supply of `voltage`. Unasked, the doubts are logged."""
    found = list(doubts(connection, voltage))
    if not _can_ask(connection, confirm):
        for doubt in found:
            logger.warning(doubt)
    require_consent(connection, confirm, "\n".join([question, *found]))


def ask(session: "Session", what: str, confirm: Confirm | None) -> None:
    """Ask before the session's robot does `what`, and say how it will end. Raises InputError on a no."""
    session.messages.flush()
    ending = "eases to its home pose and holds it" if session.stands else "returns to rest and goes limp"
    robot = f"The {session.robot.title} on {session.connection.name} ({session.voltage:.1f} V)"
    question = f"{robot} will {what}. At the end, or on Ctrl-C, it {ending}. Clear the space around it."
    require_consent_to_move(session.connection, None if session.dry_run else confirm, question, session.voltage)


def doubts(connection: Connection, voltage: float) -> Iterator[str]:
    """What the servos cannot tell, and the owner can see: which arm this is, and whether `voltage` suits it."""
    bus, robot = connection.driver, connection.robot
    role, ratings = read_role(bus, robot), read_ratings(bus, robot.ids)
    if role is Role.LEADER:
        yield f"This {robot.title} looks like the leader arm: {LEADER_EVIDENCE}."
    if role is Role.UNKNOWN:
        yield leader_doubt(robot)
    if at_risk := [joint for joint, rating in enumerate(ratings) if rating.may_be_ruined_by(voltage)]:
        yield (
            f"The type of {named(robot, at_risk)} is unknown, and {voltage:.1f} V would ruin the 7.4 V type. "
            f"Check the label: {LABELS}."
        )
    if shared_type(ratings) == HIGH_TYPE and battery_cells(robot, ratings, voltage) == 2:
        yield (
            f"These 12 V servos get {voltage:.1f} V, which is taken for a two-cell pack, as that gives up to "
            f"{FULL_TWO_CELL_PACK:g} V. If the pack has three cells, it is flat: charge it first."
        )


def mismatches(session: "Session", controller: "Controller") -> Iterator[str]:
    """Ways in which this robot is known not to be the one that the policy expects."""
    trained, name = controller.contract.supply_voltage, controller.policy.name
    if trained:
        expected = type_that_suits(trained)
        types = [rating.rated for rating in read_ratings(session.connection.driver, session.robot.ids)]
        if others := [joint for joint, rated in enumerate(types) if rated not in (None, expected)]:
            yield (
                f"{name} was trained for {expected:g} V servos, and {named(session.robot, others)} is set up as the "
                f"{types[others[0]]:g} V type. Expect it to tremble or lag: measure the robot with identify, "
                "and retrain."
            )
        if abs(session.voltage / trained - 1) > SUPPLY_TOLERANCE:
            feel = "stiffer, and may tremble" if session.voltage > trained else "weaker and slower"
            yield f"{name} was trained at {trained:g} V, and gets {session.voltage:.1f} V: the joints are {feel}."
    if session.guard and (obstacle := session.guard.obstacle(controller.start_pose)):
        yield f"In the policy's start pose {obstacle}, allowing for sag, so the arm starts as near to it as is safe."


def _can_ask(connection: Connection, confirm: Confirm | None) -> bool:
    return confirm is not None and not connection.virtual
