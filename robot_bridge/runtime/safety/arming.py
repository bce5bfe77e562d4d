"""Taking charge of servos without moving them, whether they are limp or already hold a pose."""

import logging
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import ATTEMPTS, Bus
from robot_bridge.bus.hints import shell_command
from robot_bridge.calibration.model import LAST_COUNT, wrapped
from robot_bridge.robot.settings import RADIANS_PER_COUNT
from robot_bridge.runtime import session_registers
from robot_bridge.runtime.safety.stops import Reason, Stop, named
from robot_bridge.runtime.servos import Servos
from robot_bridge.runtime.session_registers import CREEP_SPEED, RegisterValues
from robot_bridge.types import Array

SLOWEST_CREEP = session_registers.COARSE_SPEED_UNIT  # Any less would be 0, which can mean full speed.
PROBE_TIME = 0.06
PROBE_DRIFT = 3  # Counts.
MOST_PROBES = 33  # Enough to creep 26 degrees.
FARTHEST_SETPOINT = 400  # Counts from the shaft. No pose needs more error to hold it.
RAMPED = (reg.P_GAIN, reg.TORQUE_LIMIT)
RAMP_STEPS, RAMP_TIME = 20, 0.6

logger = logging.getLogger(__name__)


def arm(
    servos: Servos,
    joints: Sequence[int],
    values: Sequence[RegisterValues],
    max_speed: float = math.inf,
    watch: Callable[[], None] = lambda: None,
) -> Array:
    """Give `joints` their register values and turn them on where they are. Returns their goals in counts.

    A joint that lies past its range creeps into it, within `max_speed` in rad/s as far as a servo can go so slowly.
    `watch` is called in each pause.
    """

    def pause(seconds: float) -> None:
        until = bus.transport.now() + seconds
        watch()
        bus.transport.sleep_until(until)

    creep = int(np.clip(max_speed / RADIANS_PER_COUNT, SLOWEST_CREEP, CREEP_SPEED))
    bus, ids = servos.bus, [servos.ids[joint] for joint in joints]
    _accept_hidden_caps(servos, joints, values)
    wanted = {servos.ids[joint]: values[joint] for joint in joints}
    found = dict(zip(ids, bus.read_tables(ids, [servos.found[joint] for joint in joints]), strict=True))
    powered = [servo for servo in ids if reg.TORQUE_ENABLE.get(found[servo]) == 1]
    first = {servo: _while_arming(wanted[servo], found[servo], servo in powered, creep) for servo in ids}
    for servo in ids:
        if servo not in powered:
            bus.reset_state(servo)  # After a turn by hand across the seam, a goal could mean a full turn.
    try:
        session_registers.apply(bus, {servo: session_registers.changes(first[servo], found[servo]) for servo in ids})
        goals = np.clip(_holding_goals(bus, ids), servos.calibration.low[joints], servos.calibration.high[joints])
        _creep_to(bus, ids, goals, partial(pause, PROBE_TIME * CREEP_SPEED / creep))
    finally:
        bus.set(ids, reg.GOAL_VELOCITY, [wanted[servo][reg.GOAL_VELOCITY] for servo in ids])
    servos.live.update(joints)
    for register in RAMPED:
        _ramp(bus, register, {servo: (first[servo][register], wanted[servo][register]) for servo in powered}, pause)
    return goals


def _accept_hidden_caps(servos: Servos, joints: Sequence[int], values: Sequence[RegisterValues]) -> None:
    """Lower `values` to what servos with a short table will hold, so that reading them back finds no change."""
    capped = []
    for joint in joints:
        if reg.MAXIMUM_ACCELERATION in values[joint]:
            continue
        if cap := session_registers.hidden_acceleration_cap(
            servos.bus, servos.ids[joint], values[joint][reg.ACCELERATION]
        ):
            values[joint][reg.ACCELERATION] = cap
            capped.append(joint)
    if capped:
        logger.warning(
            "Acceleration is capped at %d on %s, whose register table has no way to lift that. Fast moves will lag.",
            min(values[joint][reg.ACCELERATION] for joint in capped),
            named(servos.robot, capped),
        )


def _while_arming(wanted: RegisterValues, found: bytes, powered: bool, creep: int) -> RegisterValues:
    """The first goal is followed at a creep, and a servo that carries a load keeps its strength for now."""
    kept = {register: session_registers.as_found(found)[register] for register in RAMPED if powered}
    return wanted | kept | {reg.GOAL_VELOCITY: creep // session_registers.speed_unit(found)}


def _holding_goals(bus: Bus, ids: Sequence[int]) -> list[int]:
    """A powered servo holds its load by the gap between setpoint and shaft, so its goal is the setpoint."""
    goals = []
    for memory in bus.read_memory(ids, reg.TORQUE_ENABLE, reg.SETPOINT):
        position = reg.PRESENT_POSITION.get(memory) & LAST_COUNT
        held = reg.SETPOINT.get(memory) or reg.GOAL_POSITION.get(memory) or position  # Either reads 0 if unset.
        gap = wrapped(held - position) if reg.TORQUE_ENABLE.get(memory) == 1 else 0
        goals.append(position + (gap if abs(gap) <= FARTHEST_SETPOINT else 0))
    return goals


def _creep_to(bus: Bus, ids: Sequence[int], goals: Array, pause: Callable[[], None]) -> None:
    """Write the goals, which turns torque on, and wait while any joint past its range creeps into it.

    `pause` must let a creeping setpoint move further than `PROBE_DRIFT`.
    """
    bus.set(ids, reg.GOAL_POSITION, goals)
    _turn_on(bus, ids, goals)
    gaps = _gaps(bus, ids, goals)
    for probe in range(MOST_PROBES):
        pause()
        earlier, gaps = gaps, _gaps(bus, ids, goals)
        if (turning := gaps > earlier + PROBE_DRIFT).any():
            if any(torque != 1 for torque in bus.read_all(ids, reg.TORQUE_ENABLE)):
                return  # A restart also moves the setpoint. The first tick finds it, and stops for that.
            goals[turning] = [_clear_turns(bus, servo, again=probe > 0) for servo in np.compress(turning, ids).tolist()]
            gaps = _gaps(bus, ids, goals)
        elif (gaps <= PROBE_DRIFT).all() or (gaps == earlier).all():
            return


def _turn_on(bus: Bus, ids: Sequence[int], goals: Array) -> None:
    """For any that its goal has left limp. One that has just restarted has lost that goal, and would leap."""
    for servo, goal, torque in zip(ids, goals, bus.read_all(ids, reg.TORQUE_ENABLE), strict=True):
        for _ in range(ATTEMPTS if torque != 1 else 0):
            bus.set([servo], reg.GOAL_POSITION, [goal])
            bus.sync_write([servo], reg.TORQUE_ENABLE, [1])
            if bus.read(servo, reg.TORQUE_ENABLE) == 1:
                break


def _clear_turns(bus: Bus, servo: int, again: bool) -> int:
    """A setpoint that leaves its goal has set out on a full turn: the servo was powered with its counter wound."""
    bus.reset_state(servo)
    if again:
        bus.set([servo], reg.TORQUE_ENABLE, 0)
        raise Stop(
            Reason.RUNAWAY,
            f"servo ID {servo} moves away from a goal at its own position, so it was made limp.\n"
            f"Support the robot, turn its power off and on, then run: {shell_command('doctor', port=bus.port)}",
        )
    goal = bus.read(servo, reg.PRESENT_POSITION) & LAST_COUNT
    bus.set([servo], reg.GOAL_POSITION, goal)
    return goal


def _gaps(bus: Bus, ids: Sequence[int], goals: Array) -> Array:
    return np.abs([wrapped(gap) for gap in bus.read_all(ids, reg.SETPOINT) - goals])


def _ramp(bus: Bus, register: reg.Register, ends: dict[int, tuple[int, int]], pause: Callable[[float], None]) -> None:
    """A change of gain moves a loaded joint, so spread it out. Equal ratios give nearly equal moves."""
    ids = [servo for servo, (start, end) in ends.items() if start != end]
    if not ids:
        return
    starts, finals = np.array([ends[servo] for servo in ids]).T
    for values in np.geomspace(np.maximum(starts, 1), np.maximum(finals, 1), RAMP_STEPS):
        bus.sync_write(ids, register, np.rint(values).astype(int))
        pause(RAMP_TIME / RAMP_STEPS)
    bus.set(ids, register, finals)
