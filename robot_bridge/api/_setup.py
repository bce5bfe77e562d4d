from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel, Field

from robot_bridge.api._ports import PortLike, connect
from robot_bridge.errors import BridgeError, InputError
from robot_bridge.files import read_json, validated, write_document
from robot_bridge.maintenance.guide import Guide, Step, wait_for
from robot_bridge.maintenance.numbering import Assignment, Numbering, Unfinished, joint_named
from robot_bridge.robot.connection import Connection
from robot_bridge.robot.description import Robot
from robot_bridge.types import Progress, StrPath, no_progress


class Setup(BaseModel):
    robot: str
    assigned: list[Assignment]
    remaining: list[str] = Field(description="The joints still to be numbered, in order")


def setup(
    port: PortLike = None,
    robot: StrPath | Robot | None = None,
    *,
    joint: str | None = None,
    restart: bool = False,
    guide: Guide | None = None,
    progress: Progress = no_progress,
    notify: Callable[[str], None] = lambda message: None,
) -> Setup:
    """Give servos their IDs and the usual baud rate, carrying on from where an earlier setup stopped.

    `guide` asks for each servo in turn. Without one, only the servo that is attached now is numbered: as `joint`,
    or as the next in order. `restart` forgets the unfinished setup.
    """
    with connect(port, robot) as connection:
        described = _robot_on(connection)
        chosen = joint_named(joint, described) if joint else None
        notes = Path("out", f"unfinished-setup-{'sim-' * connection.virtual}{Path(described.source).stem}.json")
        numbering = Numbering(connection.driver, described, progress, notify)
        if notes.exists() and not restart:
            numbering.done |= set(validated(Unfinished, read_json(notes), notes, "note of an unfinished setup").done)
        if not chosen:
            numbering.take_stock()
            if numbering.done:
                notify(f"Already numbered: {', '.join(n for n in described.joint_names if n in numbering.done)}.")
        assigned = []
        for next_joint in [chosen] if chosen else numbering.remaining[: None if guide else 1]:
            if guide:
                instruction = f"Attach the {next_joint.name} servo, with no other unnumbered one, and power it."
                wait_for(guide, Step("attach", (next_joint.name,), instruction), connection.transport)
            assigned.append(numbering.number(next_joint, insist=chosen is not None))
            if not chosen or notes.exists():
                write_document(notes, Unfinished(done=tuple(sorted(numbering.done))))
        if not numbering.remaining:
            notes.unlink(missing_ok=True)
    remaining = [] if chosen else [later.name for later in numbering.remaining]
    return Setup(robot=described.name, assigned=assigned, remaining=remaining)


def _robot_on(connection: Connection) -> Robot:
    try:
        return connection.robot
    except BridgeError:
        raise InputError("new servos do not say which robot they are for.\nAdd --robot so101 or open-duck.") from None
