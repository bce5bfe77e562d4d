"""`setup`: give each servo its ID."""

import logging
from pathlib import Path

from pydantic import BaseModel, Field

from robot_bridge.api._ports import PortLike, connect
from robot_bridge.errors import BridgeError, InputError
from robot_bridge.files import read_json, validated
from robot_bridge.maintenance.eeprom import require_room_for_backup
from robot_bridge.maintenance.guide import Guide, HandStep, wait_for
from robot_bridge.maintenance.numbering import Assignment, Numbering, Unfinished
from robot_bridge.outputs import DEFAULT_FOLDER, write_result
from robot_bridge.robot.connection import Connection
from robot_bridge.robot.description import Robot
from robot_bridge.types import Progress, StrPath, no_progress

logger = logging.getLogger(__name__)


class SetupResult(BaseModel):
    """The servos that `setup` numbered, and what is left to do."""

    robot: str = Field(description="The robot's name")
    assigned: list[Assignment] = Field(description="The IDs that were given")
    remaining: list[str] = Field(description="The joints still to be numbered, in order")
    next_command: str = Field(description="What to run next")


def setup(
    port: PortLike = None,
    robot: StrPath | Robot | None = None,
    *,
    joint: str | None = None,
    restart: bool = False,
    guide: Guide | None = None,
    progress: Progress = no_progress,
) -> SetupResult:
    """Give servos their IDs and the usual baud rate, carrying on from where an earlier setup stopped.

    Args:
        port: A serial port or a sim:// URL. The default is the one attached adapter.
        robot: A built-in robot's name or a TOML file. New servos do not say which robot they are for.
        joint: Number only this joint's servo, whatever its ID is now.
        restart: Forget an unfinished setup.
        guide: Asks for each servo in turn. Without one, only the servo that is attached now is numbered.
        progress: Told how far a long search has got.
    """
    require_room_for_backup()
    with connect(port, robot) as connection:
        described = _robot_on(connection)
        chosen = described.joint_named(joint) if joint else None
        notes = _notes_file(connection)
        numbering = Numbering(connection.driver, described, progress)
        if notes.exists() and not restart:
            numbering.done |= set(validated(Unfinished, read_json(notes), notes, "note of an unfinished setup").done)
        if not chosen:
            numbering.take_stock()
            if numbering.done:
                done = [name for name in described.joint_names if name in numbering.done]
                logger.info("Already numbered: %s.", ", ".join(done))
        assigned = []
        in_turn = numbering.remaining if guide else numbering.remaining[:1]
        for next_joint in [chosen] if chosen else in_turn:
            if guide:
                instruction = f"Attach the {next_joint.name} servo, with no other unnumbered one, and power it."
                wait_for(guide, HandStep("attach", (next_joint.name,), instruction), connection.transport)
            assigned.append(numbering.number(next_joint, insist=chosen is not None))
            if not chosen or notes.exists():
                write_result(notes, Unfinished(done=tuple(sorted(numbering.done))), overwrite=True)
        if not numbering.remaining:
            notes.unlink(missing_ok=True)
    remaining = [] if chosen else [later.name for later in numbering.remaining]
    next_command = described.command("setup" if remaining else "doctor", port=connection.name)
    return SetupResult(robot=described.name, assigned=assigned, remaining=remaining, next_command=next_command)


def _notes_file(connection: Connection) -> Path:
    """An emulated robot's progress must not count for a real one."""
    prefix = "sim-" if connection.virtual else ""
    return DEFAULT_FOLDER / f"unfinished-setup-{prefix}{Path(connection.robot.source).stem}.json"


def _robot_on(connection: Connection) -> Robot:
    try:
        return connection.robot
    except BridgeError:
        raise InputError(
            'new servos do not say which robot they are for.\nAdd `robot="so101"`, or another robot.'
        ) from None
