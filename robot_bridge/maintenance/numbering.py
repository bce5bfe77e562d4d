"""`setup`: giving each servo its ID and the usual baud rate."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import ATTEMPTS, Bus
from robot_bridge.bus.errors import BusError
from robot_bridge.bus.shared_ids import COLLIDING, FEW_READS, sample_replies
from robot_bridge.calibration.lookup import sweep_in
from robot_bridge.errors import BridgeError
from robot_bridge.files import Document
from robot_bridge.maintenance.eeprom import back_up
from robot_bridge.maintenance.findings import listed
from robot_bridge.maintenance.scan import USUAL_BAUD, Address, at_baud, scan
from robot_bridge.robot.description import Joint, Robot
from robot_bridge.types import Progress

SETTLING = 0.05  # Seconds for a write to flash.

logger = logging.getLogger(__name__)


class Unfinished(Document):
    """The joints that an interrupted setup had numbered, whose servos may since have been unplugged."""

    format_version: Literal[1] = 1
    done: tuple[str, ...]


class Assignment(BaseModel):
    """One servo that was numbered: what it is now, what it was, and the backup of its EEPROM if that changed."""

    joint: str
    id: int
    old_id: int
    old_baud: int
    backup: Path | None


def setup_order(robot: Robot) -> list[Joint]:
    """From the far end inwards, as LeRobot does. ID 1 comes last, since every new servo has it."""
    return sorted(robot.joints, key=lambda joint: (joint.id == reg.ID.default, -joint.id))


@dataclass
class Numbering:
    """Numbers a robot's servos one at a time. `done` names the joints whose servos have their IDs."""

    bus: Bus
    robot: Robot
    progress: Progress
    done: set[str] = field(default_factory=set)

    @property
    def remaining(self) -> list[Joint]:
        """The joints still to be numbered, in order."""
        return [joint for joint in setup_order(self.robot) if joint.name not in self.done]

    def take_stock(self) -> None:
        """Count as done the joints whose IDs already answer."""
        found = self._scan()
        present = [joint for joint in self.robot.joints if Address(joint.id, USUAL_BAUD) in found]
        self.done |= {joint.name for joint in present if joint.id != reg.ID.default}
        self._require_distinct(found)
        if len(present) == len(self.robot.joints):
            self.done = set(self.robot.joint_names)

    def number(self, joint: Joint, insist: bool) -> Assignment:
        """Give the one unnumbered servo on the bus this joint's ID. `insist` also takes one that seems in use."""
        found = self._scan()
        self._require_distinct(found)
        address = self._choose(found, joint, insist)
        with at_baud(self.bus, address.baud):
            (memory,) = self.bus.read_tables([address.id])
            self._require_spare(address, memory, joint, insist)
        backup = None
        if address != (joint.id, USUAL_BAUD):
            backup = back_up({address.id: memory})
            renumber(self.bus, address, joint.id)
        self.bus.set((joint.id,), reg.LOCK, 1)
        self.done.add(joint.name)
        logger.info("%s now has ID %d.", joint.name, joint.id)
        return Assignment(joint=joint.name, id=joint.id, old_id=address.id, old_baud=address.baud, backup=backup)

    def _scan(self) -> list[Address]:
        return scan(self.bus, self.robot.ids, self.progress)

    def _require_distinct(self, found: Sequence[Address]) -> None:
        for address in found:
            with at_baud(self.bus, address.baud):
                stats = sample_replies(self.bus, address.id, 2 * FEW_READS)
            if stats.is_doubled or stats.collision_rate >= COLLIDING:
                then = f"the {self.remaining[0].name} servo" if self.remaining else "one servo"
                raise BridgeError(
                    f"two or more servos share ID {address.id}: {stats.collision_rate:.0%} of its replies are "
                    "garbled or doubled. All of them would take a new ID, so none was changed.\n"
                    f"Attach only {then}, then run setup again."
                )

    def _choose(self, found: Sequence[Address], joint: Joint, insist: bool) -> Address:
        """Servos that come earlier in the order may stay attached, so that the chain can be built up."""
        order = setup_order(self.robot)
        earlier = {Address(j.id, USUAL_BAUD) for j in order[: order.index(joint)] if insist or j.name in self.done}
        candidates = [address for address in found if address not in earlier]
        if len(found) == 1 and (insist or not self._is_taken(found[0])):
            return found[0]
        if len(candidates) == 1 and not self._is_taken(candidates[0]):
            return candidates[0]
        if not found:
            raise BridgeError(
                "no servo answers at any ID or baud rate.\nCheck its power and cable, then run setup again."
            )
        ids = [address.id for address in found]
        if len(found) == 1:
            raise BridgeError(
                f"the attached servo already has {listed(ids)}, which is another joint's.\n"
                "Attach the next servo, or to renumber this one run: "
                + self.robot.command("setup", "--joint", joint.name, port=self.bus.port)
            )
        raise BridgeError(
            f"{listed(ids)} answer, and it is not clear which is to be {joint.name}. Nothing was changed.\n"
            "Attach that servo alone, then run setup again."
        )

    def _is_taken(self, address: Address) -> bool:
        return any(address == (joint.id, USUAL_BAUD) for joint in self.robot.joints if joint.name in self.done)

    def _require_spare(self, address: Address, memory: bytes, joint: Joint, insist: bool) -> None:
        if (model := reg.MODEL_NUMBER.get(memory)) not in reg.STS_MODELS:
            raise BridgeError(f"the attached servo is a {reg.MODELS.get(model, f'model {model}')}.\nAttach an STS3215.")
        if not insist and address.id != joint.id and address.id in self.robot.ids and sweep_in(memory).is_swept:
            raise BridgeError(
                f"the servo on ID {address.id} holds a calibration, so it seems to be part of a robot already.\n"
                f"If servos are missing, run: {self.robot.command('doctor', port=self.bus.port)}\n"
                f'To renumber it anyway, add `joint="{joint.name}"`.'
            )


def renumber(bus: Bus, address: Address, new_id: int) -> None:
    """Give the servo at `address` the usual baud rate and a new ID.

    The ID goes last, so that a servo which has its ID is finished. Acknowledgements may be lost in the change.
    """
    try:
        with at_baud(bus, address.baud):
            bus.set((address.id,), reg.TORQUE_ENABLE, 0)
            bus.set((address.id,), reg.LOCK, 0)
        _move(bus, address, reg.BAUD_RATE, 0, Address(address.id, USUAL_BAUD))
        _move(bus, Address(address.id, USUAL_BAUD), reg.ID, new_id, Address(new_id, USUAL_BAUD))
    finally:
        for baud in {address.baud, USUAL_BAUD}:  # It may have stopped anywhere on the way.
            with at_baud(bus, baud):
                bus.write(address.id, reg.LOCK, 1)
                bus.write(new_id, reg.LOCK, 1)


def _move(bus: Bus, old: Address, register: reg.Register, value: int, new: Address) -> None:
    if old == new:
        return
    for _ in range(ATTEMPTS):
        with at_baud(bus, old.baud):
            bus.write(old.id, register, value)
            bus.transport.sleep_until(bus.transport.now() + SETTLING)
        if bus.present((new.id,)):
            return
    raise BusError(f"servo ID {old.id} did not take its new {register.name}.\nCheck its cable, then run setup again.")
