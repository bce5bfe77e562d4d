"""`hardware-check`: try one servo on what public sources leave open about the firmware."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from robot_bridge.api._ports import PortLike, connect
from robot_bridge.api._prompts import hands_for
from robot_bridge.bus import registers as reg
from robot_bridge.bus.packets import Status
from robot_bridge.errors import BridgeError, SafetyError
from robot_bridge.maintenance.eeprom import stored_values
from robot_bridge.maintenance.firmware_trials import TRIALS
from robot_bridge.maintenance.guide import Guide
from robot_bridge.maintenance.preflight import sound_memories
from robot_bridge.maintenance.probe import DUTY_CAP, ServoProbe
from robot_bridge.outputs import results_file, write_result
from robot_bridge.robot.connection import Connection
from robot_bridge.robot.description import Joint, Robot
from robot_bridge.robot.leader import Role, leader_refusal, role_of
from robot_bridge.robot.model_check import check_model
from robot_bridge.runtime.consent import require_consent_to_move
from robot_bridge.types import Confirm, StrPath

logger = logging.getLogger(__name__)


class Answer(BaseModel):
    """What one trial found."""

    key: str
    question: str
    answer: str | None = Field(description="Null if the trial could not tell")
    assumed: str = Field(description="What the emulator does by default")


class HardwareCheckResult(BaseModel):
    """How one servo's firmware behaves, at a supply of `voltage` volts."""

    format_version: Literal[1] = 1
    joint: str = Field(description="The joint whose servo was tried")
    firmware: str = Field(description="Its version")
    voltage: float
    answers: list[Answer] = Field(description="What each trial found")
    registers: dict[str, int] = Field(description="The stored registers as found")
    file: Path | None = Field(description="Where this was written")


def hardware_check(
    port: PortLike = None,
    robot: StrPath | Robot | None = None,
    *,
    joint: str | None = None,
    allow_leader: bool = False,
    out: StrPath | Literal[False] | None = None,
    overwrite: bool = False,
    guide: Guide | None = None,
    confirm: Confirm | None = None,
) -> HardwareCheckResult:
    """Try one servo of a limp robot on each firmware behaviour that public sources leave open. Nothing is saved to it.

    Args:
        port: A serial port or a sim:// URL. The default is the one attached adapter.
        robot: A built-in robot's name or a TOML file. The default is the robot whose IDs answer.
        joint: One that gravity does not load. The default is the one with the widest range.
        allow_leader: Move an arm that looks like a kit's leader.
        out: The JSON file to write, or False for none. The default is a new one in ./out.
        overwrite: Let `out` replace a file.
        guide: Asks a person to turn the joint by hand. A real robot needs one.
        confirm: Asked before a real robot moves.
    """
    with ExitStack() as stack:
        file = None if out is False else stack.enter_context(results_file(out, "hardware-check", ".json", overwrite))
        connection = stack.enter_context(connect(port, robot))
        described, hands = connection.robot, hands_for(connection, guide)
        check_model(described)
        chosen = described.joint_named(joint) if joint else max(described.joints, key=lambda joint: joint.width)
        memories = sound_memories(connection.driver, described)
        if not allow_leader and role_of(described, list(memories.values())) is Role.LEADER:
            raise SafetyError(leader_refusal(described))
        _require_idle(connection, memories, chosen)
        found = memories[chosen.id]
        voltage = reg.PRESENT_VOLTAGE.get(found) / 10
        question = f"{chosen.name} will turn 7° and back several times, at {DUTY_CAP // 10} % power. Keep it clear."
        require_consent_to_move(connection, confirm, question, voltage)
        result = HardwareCheckResult(
            joint=chosen.name,
            firmware=f"{reg.FIRMWARE_MAJOR.get(found)}.{reg.FIRMWARE_MINOR.get(found)}",
            voltage=voltage,
            answers=_answers(ServoProbe(connection.driver, chosen.id, chosen.name, found), hands),
            registers=stored_values(found),
            file=file,
        )
        if file:
            write_result(file, result, overwrite or out is None)
    return result


def _answers(probe: ServoProbe, hands: Guide) -> list[Answer]:
    answers = []
    with probe.guarded():
        for number, trial in enumerate(TRIALS, 1):
            logger.info("%d/%d %s", number, len(TRIALS), trial.question)
            with probe.trial():
                answer = trial.run(probe, hands)
            answers.append(Answer(key=trial.key, question=trial.question, answer=answer, assumed=trial.answers[0]))
    return answers


def _require_idle(connection: Connection, memories: dict[int, bytes], joint: Joint) -> None:
    release, doctor = (connection.robot.command(name, port=connection.name) for name in ("release", "doctor"))
    if any(reg.TORQUE_ENABLE.get(memory) for memory in memories.values()):
        raise BridgeError(f"the robot is powered, and this check needs it limp.\nSupport it and run: {release}")
    memory = memories[joint.id]
    is_usual = reg.OPERATING_MODE.get(memory) == 0 and reg.ANGULAR_RESOLUTION.get(memory) == 1
    has_fault = reg.STATUS.get(memory) & ~Status.VOLTAGE.value
    if has_fault or not is_usual or reg.runs_away(memory):
        raise BridgeError(f"{joint.name} has a fault or an unusual mode.\nRun: {doctor}")
    position = reg.PRESENT_POSITION.get(memory) % reg.COUNTS_PER_TURN
    if not reg.MIN_POSITION_LIMIT.get(memory) <= position <= reg.MAX_POSITION_LIMIT.get(memory):
        raise BridgeError(f"{joint.name} lies outside its limits.\nTurn it to the middle of its range by hand.")
