"""`calibrate`: what each servo should hold, and putting it there."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import Bus
from robot_bridge.bus.registers import Register
from robot_bridge.calibration.checks import doubts_about, is_every_joint
from robot_bridge.calibration.lookup import SWEEP_REGISTERS, sweep_in
from robot_bridge.calibration.model import Calibration, Sweep
from robot_bridge.errors import BridgeError
from robot_bridge.maintenance import eeprom
from robot_bridge.maintenance.calibration_findings import misplaced
from robot_bridge.robot.description import Joint, Robot

NOTABLE_LOSS = np.radians(1)

Values = dict[int, dict[Register, int]]
"""Register values to save, by servo ID."""


def joints_at_fault(robot: Robot, memories: Mapping[int, bytes]) -> list[Joint]:
    """The joints of an arm that need calibrating again, or none if that is every joint that has stops.

    A joint does if its sweep is in doubt, if it lies beyond its stops, or if its servo is in the wrong mode.
    """
    sweeps = [sweep_in(memories[servo]) for servo in robot.ids]
    positions = [reg.PRESENT_POSITION.get(memories[servo]) for servo in robot.ids]
    in_doubt = doubts_about(robot, sweeps)
    beyond_stops = misplaced(Calibration.from_sweeps(robot, sweeps, "its servos"), positions)
    modes = wanted_values(memories)
    at_fault = [
        joint
        for joint in robot.joints
        if joint in in_doubt or joint.id in beyond_stops or reg.differences(modes[joint.id], memories[joint.id])
    ]
    return [] if is_every_joint(robot, at_fault) else at_fault


def wanted_values(memories: Mapping[int, bytes], sweeps: Sequence[Sweep] = ()) -> Values:
    """Position mode and single-turn feedback, and for an arm its sweeps. A Duck's offsets stay out of its servos."""
    values = {
        servo: {reg.OPERATING_MODE: 0, reg.PHASE: reg.PHASE.get(memory) & ~reg.MULTI_TURN_BIT}
        for servo, memory in memories.items()
    }
    for servo, sweep in zip(values, sweeps, strict=False):
        values[servo] |= dict(zip(SWEEP_REGISTERS, sweep, strict=True))
    return values


def store(bus: Bus, robot: Robot, memories: Mapping[int, bytes], values: Values) -> tuple[Path | None, list[int]]:
    """Save what differs to limp servos. Returns the backup, if there was anything to save, and the IDs changed."""
    changes = {servo: reg.differences(wanted, memories[servo]) for servo, wanted in values.items()}
    changed = [servo for servo in changes if changes[servo]]
    backup = eeprom.back_up(memories) if changed else None
    try:
        for servo in changed:
            eeprom.save(bus, servo, changes[servo])
            bus.reset_state(servo)  # A turn counted under the old offset would make the next goal a full turn away.
    except (BridgeError, KeyboardInterrupt) as error:
        cause = str(error).partition("\n")[0] or "interrupted."
        raise BridgeError(
            f"saving stopped part of the way: {cause}\n"
            f"Calibrate again, or go back with: {robot.command('calibrate', '--restore', backup, port=bus.port)}"
        ) from None
    bus.set(list(values), reg.LOCK, 1)
    return backup, changed


def enter_position_mode(bus: Bus, robot: Robot, memories: Mapping[int, bytes], joints: Sequence[Joint]) -> None:
    """Before measuring, because in other modes a reading may leave out the homing offset."""
    store(bus, robot, memories, {joint.id: {reg.OPERATING_MODE: 0} for joint in joints})


def seam_warnings(robot: Robot, offsets: Mapping[str, float]) -> tuple[str, ...]:
    """A servo never crosses its encoder's seam, so a horn fitted far from zero costs its joint some range."""
    lost = np.abs(Calibration.from_offsets(robot, offsets).limits - robot.limits).max(axis=1)
    return tuple(
        f"{name} loses {np.degrees(angle):.0f}° of its range to the encoder's seam. Refit its horn nearer to zero."
        for name, angle in zip(robot.joint_names, lost, strict=True)
        if angle > NOTABLE_LOSS
    )
