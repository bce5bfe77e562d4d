"""`hardware-check`: experiments that settle what public sources leave open about the firmware."""

import math
from collections.abc import Callable
from typing import NamedTuple

from robot_bridge.bus import packets
from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import ATTEMPTS
from robot_bridge.calibration.model import wrapped
from robot_bridge.maintenance.guide import PERIOD, Guide, HandStep
from robot_bridge.maintenance.probe import MOVE_TIME, STEP, ServoProbe
from robot_bridge.maintenance.scan import at_baud

BOOT_TIME = 1.5
ABSENT_ID = 253
FEEBLE = 10  # Duty in 0.1 %: too little to turn the gears, yet visible in Present_Load.
BEFORE_SEAM = 30  # Counts.
FAST, FACTORY = 254, 50  # Accelerations.
CLEARLY_SLOWER = 1.15  # Ratio of two moves' times.
LONG_GOAL_TIME, CLEAR_DELAY = 1000, 0.15  # ms, s
NARROW_LIMIT = 1000  # Counts.


class FirmwareTrial(NamedTuple):
    """One experiment. `run` gives one of `answers`, or None if it could not tell.

    The first answer is the emulator's, and means yes to the `question`. The second means no.
    """

    key: str
    question: str
    answers: tuple[str, ...]
    run: Callable[[ServoProbe, Guide], str | None]


def _locked_writes(probe: ServoProbe, guide: Guide) -> str:
    return "apply" if probe.takes(reg.LED_ALARM_CONDITION, _other_alarm(probe)) else "drop"


def _locked_writes_last(probe: ServoProbe, guide: Guide) -> str | None:
    if not probe.takes(reg.LED_ALARM_CONDITION, _other_alarm(probe)):
        return "lost"
    transport = probe.bus.transport
    probe.quiet_until = transport.now() + BOOT_TIME
    transport.write(packets.request(probe.id, packets.Instruction.REBOOT))
    transport.sleep_until(probe.quiet_until)
    if probe.get(reg.TORQUE_LIMIT) != reg.MAX_TORQUE_LIMIT.get(probe.found):
        return None  # It did not reboot.
    return "saved" if probe.get(reg.LED_ALARM_CONDITION) == _other_alarm(probe) else "lost"


def _sync_read(probe: ServoProbe, guide: Guide) -> str | None:
    def answers(*ids: int) -> bool:
        return any(probe.id in probe.bus.sync_read(ids, reg.ID.address, 1) for _ in range(ATTEMPTS))

    if not answers(probe.id):
        return None
    absent = ABSENT_ID - 1 if probe.id == ABSENT_ID else ABSENT_ID
    return "gap" if answers(absent, probe.id) else "stall"


def _baud_ack(probe: ServoProbe, guide: Guide) -> str | None:
    bus = probe.bus
    with at_baud(bus, reg.BAUD_RATES[1]):  # Fails now, before any change, if the adapter cannot follow.
        pass
    probe.other_baud = reg.BAUD_RATES[1]
    acknowledged = bus.write(probe.id, reg.BAUD_RATE, 1)
    with at_baud(bus, probe.other_baud):
        switched = bus.present((probe.id,))
    return str(int(acknowledged)) if switched and reg.RESPONSE_STATUS_LEVEL.get(probe.found) else None


def _goal_powers(probe: ServoProbe, guide: Guide) -> str:
    probe.set(reg.GOAL_POSITION, probe.start)
    return "yes" if probe.get(reg.TORQUE_ENABLE) == 1 else "no"


def _state_reset(probe: ServoProbe, guide: Guide) -> str:
    _hold(probe)
    probe.bus.reset_state(probe.id)
    return "powered" if probe.get(reg.TORQUE_ENABLE) == 1 else "limp"


def _torque_on(probe: ServoProbe, guide: Guide) -> str | None:
    """Leave a goal one step away, set while the servo had no strength to follow it. Then only turn torque on."""
    cap = probe.get(reg.TORQUE_LIMIT)
    probe.set(reg.TORQUE_LIMIT, 0)
    probe.set(reg.GOAL_POSITION, probe.start + probe.step)
    probe.set(reg.TORQUE_ENABLE, 0)
    probe.watch(MOVE_TIME / 2)
    probe.set(reg.TORQUE_LIMIT, cap)
    probe.set(reg.TORQUE_ENABLE, 1)
    moved = abs(reg.PRESENT_POSITION.get(probe.watch(MOVE_TIME)[-1][1]) - probe.start)
    can_move = probe.half_time() is not None
    return "snap" if moved > STEP / 2 else "hold" if can_move else None


def _zero_acceleration(probe: ServoProbe, guide: Guide) -> str | None:
    if not probe.takes(reg.MAXIMUM_ACCELERATION, FAST):
        return None
    _hold(probe)
    times = []
    for acceleration in (FAST, FACTORY, 0):
        probe.set(reg.ACCELERATION, acceleration)
        times.append(probe.half_time())
    fast, slow, zero = times
    if fast is None or slow is None or zero is None or slow < CLEARLY_SLOWER * fast:
        return None
    return "maximum" if abs(zero - fast) < abs(zero - slow) else "50"


def _goal_time(probe: ServoProbe, guide: Guide) -> str | None:
    _hold(probe)
    plain = probe.half_time()
    probe.set(reg.GOAL_TIME, LONG_GOAL_TIME)
    timed = probe.half_time()
    if plain is None:
        return None
    return "ignored" if timed is not None and timed < plain + CLEAR_DELAY else "used"


def _load_sign(probe: ServoProbe, guide: Guide) -> str | None:
    _hold(probe)
    push = sum(reg.PRESENT_LOAD.get(memory) for _, memory in probe.there_and_back()) * probe.step
    return "negative" if push < 0 else "positive" if push > 0 else None


def _setpoint_register(probe: ServoProbe, guide: Guide) -> str:
    _hold(probe)
    shares = [(reg.SETPOINT.get(memory) - probe.start) / probe.step for _, memory in probe.there_and_back()]
    return "yes" if math.isclose(shares[-1], 1, abs_tol=0.1) and any(0.1 < share < 0.9 for share in shares) else "no"


def _turn_counter(probe: ServoProbe, guide: Guide) -> str | None:
    """Bring the seam next to the joint, have it turned across, and see whether its own position seems far away.

    The narrow limits mean that, if we are killed here, other commands refuse the servo until its power is cycled.
    """
    offset = max(wrapped(probe.start + reg.HOMING_OFFSET.get(probe.found) + BEFORE_SEAM), -2047)
    values = {reg.MIN_POSITION_LIMIT: 0, reg.MAX_POSITION_LIMIT: NARROW_LIMIT, reg.HOMING_OFFSET: offset}
    if reg.PHASE.get(probe.found) & reg.MULTI_TURN_BIT or not all(probe.takes(*item) for item in values.items()):
        return None
    probe.bus.reset_state(probe.id)
    step = HandStep("rock", (probe.name,), f"Turn {probe.name} slowly by hand, about 10° each way.")
    while not BEFORE_SEAM <= probe.get(reg.PRESENT_POSITION) <= NARROW_LIMIT:
        if guide(step, "waiting for it to cross the encoder's seam"):
            return None
        probe.wait(PERIOD)
    probe.set(reg.TORQUE_LIMIT, FEEBLE)
    return _seems_a_turn_away(probe)


def _seems_a_turn_away(probe: ServoProbe) -> str | None:
    """A servo that has counted the turn pushes one way only, whichever side of it the goal lies."""
    pushes = set()
    for side in (-BEFORE_SEAM, 8 * BEFORE_SEAM):
        probe.set(reg.GOAL_POSITION, min(max(probe.get(reg.PRESENT_POSITION) + side, 0), NARROW_LIMIT))
        probe.wait(MOVE_TIME)
        pushes.add(probe.get(reg.PRESENT_LOAD))
    return None if 0 in pushes else "wraps" if min(pushes) < 0 < max(pushes) else "hidden"


def _other_alarm(probe: ServoProbe) -> int:
    """Which faults blink the LED is the most harmless stored setting."""
    return reg.LED_ALARM_CONDITION.get(probe.found) ^ 1


def _hold(probe: ServoProbe) -> None:
    probe.set(reg.GOAL_POSITION, probe.start)
    probe.set(reg.TORQUE_ENABLE, 1)


TRIALS = (
    FirmwareTrial(
        "locked_writes", "Does a setting take effect while the EEPROM is locked?", ("apply", "drop"), _locked_writes
    ),
    FirmwareTrial("locked_writes_last", "Is such a setting lost on a restart?", ("lost", "saved"), _locked_writes_last),
    FirmwareTrial("sync_read", "Do the servos after a silent one still answer?", ("gap", "stall"), _sync_read),
    FirmwareTrial("baud_ack", "Is a new baud rate acknowledged at the old rate?", ("1", "0"), _baud_ack),
    FirmwareTrial("goal_powers", "Does sending a target turn the motor on?", ("yes", "no"), _goal_powers),
    FirmwareTrial("state_reset", "Does a state reset turn the motor off?", ("limp", "powered"), _state_reset),
    FirmwareTrial("torque_on", "Does a motor that is turned on hold its pose?", ("hold", "snap"), _torque_on),
    FirmwareTrial(
        "zero_acceleration", "Does an Acceleration of 0 act as the maximum?", ("maximum", "50"), _zero_acceleration
    ),
    FirmwareTrial("goal_time", "Is Goal_Time ignored in position mode?", ("ignored", "used"), _goal_time),
    FirmwareTrial(
        "load_sign", "Is the load negative when it drives to higher counts?", ("negative", "positive"), _load_sign
    ),
    FirmwareTrial(
        "setpoint_register", "Does register 67 show its ramp towards the target?", ("yes", "no"), _setpoint_register
    ),
    FirmwareTrial(
        "turn_counter", "Does it count whole turns without showing them?", ("hidden", "wraps"), _turn_counter
    ),
)
