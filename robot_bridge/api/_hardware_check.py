from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from robot_bridge.api._ports import PortLike, connect
from robot_bridge.api._prompts import hands_for, require_consent
from robot_bridge.bus import registers as reg
from robot_bridge.bus.frames import Status
from robot_bridge.errors import BridgeError
from robot_bridge.files import fresh_path, write_document
from robot_bridge.maintenance.calibrating import sound_memories
from robot_bridge.maintenance.eeprom import STORED
from robot_bridge.maintenance.firmware_trials import TRIALS
from robot_bridge.maintenance.guide import Guide
from robot_bridge.maintenance.numbering import joint_named
from robot_bridge.maintenance.probe import DUTY_CAP, Probe
from robot_bridge.robot.description import Joint, Robot
from robot_bridge.types import Confirm, StrPath


class Answer(BaseModel):
    key: str
    question: str
    answer: str | None = Field(description="Null if the trial could not tell")
    assumed: str = Field(description="What the emulator does by default")


class HardwareCheckResult(BaseModel):
    format_version: Literal[1] = 1
    joint: str
    firmware: str
    voltage: float
    answers: list[Answer]
    registers: dict[str, int] = Field(description="The stored registers as found")
    file: Path


def hardware_check(
    port: PortLike = None,
    robot: StrPath | Robot | None = None,
    *,
    joint: str | None = None,
    guide: Guide | None = None,
    confirm: Confirm | None = None,
    notify: Callable[[str], None] = lambda message: None,
) -> HardwareCheckResult:
    """Try one servo of a limp robot on each firmware behaviour that public sources leave open. Nothing is saved to it.

    `joint` should be one that gravity does not load. The default is the one with the widest range.
    """
    with connect(port, robot) as connection:
        bus, described, hands = connection.driver, connection.robot, hands_for(connection, guide)
        chosen = (
            joint_named(joint, described) if joint else max(described.joints, key=lambda j: j.range[1] - j.range[0])
        )
        memories = sound_memories(bus, described)
        _require_idle(memories, chosen)
        what = f"{chosen.name} will turn 7° and back several times, at {DUTY_CAP // 10} % power. Keep it clear."
        require_consent(connection, confirm, what)
        answers = []
        with Probe(bus, chosen.id, chosen.name, memories[chosen.id]).guarded() as probe:
            for index, trial in enumerate(TRIALS, 1):
                notify(f"{index}/{len(TRIALS)} {trial.question}")
                with probe.trial():
                    answer = trial.run(probe, hands)
                answers.append(Answer(key=trial.key, question=trial.question, answer=answer, assumed=trial.answers[0]))
    found = memories[chosen.id]
    result = HardwareCheckResult(
        joint=chosen.name,
        firmware=f"{reg.FIRMWARE_MAJOR.get(found)}.{reg.FIRMWARE_MINOR.get(found)}",
        voltage=reg.PRESENT_VOLTAGE.get(found) / 10,
        answers=answers,
        registers={register.name: register.get(found) for register in STORED},
        file=fresh_path("hardware-check", ".json"),
    )
    write_document(result.file, result)
    return result


def _require_idle(memories: dict[int, bytes], joint: Joint) -> None:
    if any(reg.TORQUE_ENABLE.get(memory) for memory in memories.values()):
        raise BridgeError(
            "the robot is powered, and this check needs it limp.\nSupport it and run: robot-bridge release"
        )
    memory = memories[joint.id]
    usual = not reg.OPERATING_MODE.get(memory) and reg.ANGULAR_RESOLUTION.get(memory) == 1
    if (
        not usual
        or reg.STATUS.get(memory) & ~Status.VOLTAGE.value
        or (reg.PHASE.get(memory) & reg.POLARITY_BITS).bit_count() == 1
    ):
        raise BridgeError(f"{joint.name} has a fault or an unusual mode.\nRun: robot-bridge doctor")
    position = reg.PRESENT_POSITION.get(memory) % reg.COUNTS_PER_TURN
    if not reg.MIN_POSITION_LIMIT.get(memory) <= position <= reg.MAX_POSITION_LIMIT.get(memory):
        raise BridgeError(f"{joint.name} lies outside its limits.\nTurn it to the middle of its range by hand.")
