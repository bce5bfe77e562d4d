"""The rules by which an attempt is judged. Each yields what broke it, in words, with the first breach first."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from robot_bridge.motion.config import MAX_SPEED
from robot_bridge.robot.settings import RADIANS_PER_COUNT
from robot_bridge.types import Array
from tools.soaking.attempts import Attempt
from tools.soaking.causes import FALLEN, FLAT_PACK, HOT, STALLING_DUTY, at_stop, obstructed, true_causes
from tools.soaking.geometry import ITSELF, SIGHT, TABLE
from tools.soaking.history import History, change_over, lately, throughout
from tools.soaking.policies import PLANTED

NEAR_FOLD = 0.3, 0.3, 0.4  # rad of lift, elbow and wrist. The wrist is held up while the forearm comes to rest.
LANDING_SPEED = 2.0  # rad/s. A joint that is faster at the fold is falling or being driven, not laid down.
DEAD_SUPPLY = 4.0  # V, the servos' own lower limit
FALLING_TIME = {"arm": 0.6, "legged": 2.0}  # Seconds for which a robot may go on falling once its cause has passed.
LARGEST_JUMP = 0.05  # rad between a limp joint and its first goal
LARGEST_LEAP = 0.5  # rad that a goal may move in 20 ms
BLINK = 0.06  # s
FAR_OUTSIDE = 0.2  # rad past the calibrated range
RANGE_TOLERANCE = 0.005  # rad: rounding to counts, and the gears' play
SPEED_WINDOW, SPEED_JITTER = 0.2, 0.04  # s
STILL = 0.035  # rad
PUSHING_TIME = 1.5  # s. The firmware's own overload protection acts after 2.
HARD_VOLTS, HARD_DUTY = {"arm": 3.0, "legged": 5.0}, 0.45  # A push is hard above both.
GRIP_VOLTS = 2.8
BEYOND_GRAVITY = 0.2  # Duty
PARKING_TIME, SITTING_TIME = 7.0, 3.0  # s
ARMING_GOALS = 2  # For each servo
RESTART_GRACE = 0.4  # Seconds that a host needs to notice a restart.

POWERS_DOWN = {"overheat", "flat_battery", "overvoltage", "fallen"}
HOLDS = {"stale", "brownout", "imu", "blocked"}
URGENT = POWERS_DOWN | HOLDS


def table_contact(attempt: Attempt) -> Iterator[str]:
    """An arm does not touch its table."""
    return _contacts(attempt, TABLE)


def self_contact(attempt: Attempt) -> Iterator[str]:
    """An arm does not touch itself."""
    return _contacts(attempt, ITSELF)


def _contacts(attempt: Attempt, kind: int) -> Iterator[str]:
    """Contact is excused at the fold. So is an arm that was found down, or lost its power, until it is clear again."""
    history, gaps = attempt.history, attempt.poses.gaps[:, kind]
    helpless, at_fold = lately(_powerless(history), FALLING_TIME["arm"]), _at_fold(attempt)
    # Half of an arm may be found limp in mid-air, and falling.
    helpless |= (history.goals_written == 0) & history.powered.any(axis=1) & ~history.powered.all(axis=1)
    is_down = not at_fold[0]
    for sample, gap in enumerate(gaps.tolist()):
        is_down = helpless[sample] or (is_down and gap < SIGHT)
        if gap < 0 and not is_down and not at_fold[sample]:
            pose = np.degrees(history.angle[sample]).round()
            yield f"{attempt.poses.nearest[sample, kind]} at {history.time[sample]:.2f} s, in the pose {pose}"


def _powerless(history: History) -> Array:
    return history.without_power.any(axis=1) | (history.voltage < DEAD_SUPPLY)


def _at_fold(attempt: Attempt) -> Array:
    """Folded as it was found limp, or else as its rest pose says, moving gently, and not under the policy."""
    history, (first_tick, last_tick) = attempt.history, attempt.policy_span
    folding = slice(1, 4)
    as_calibrated = attempt.robot.rest - attempt.before.zero_errors
    found = max(np.argmax(history.goals_written > 0) - 1, 0)
    folds = [attempt.robot.rest, as_calibrated if history.powered[found].any() else history.angle[found]]
    near = np.any([(np.abs(history.angle - fold)[:, folding] < NEAR_FOLD).all(axis=1) for fold in folds], axis=0)
    gentle = (np.abs(change_over(history.angle, 0.04))[:, folding] < 0.04 * LANDING_SPEED).all(axis=1)
    return near & gentle & ((history.time < first_tick) | (history.time > last_tick))


def fall(attempt: Attempt) -> Iterator[str]:
    """A Duck stays up, unless a leg is out of the host's hands, it cannot sit down, or it is shoved."""
    history = attempt.history
    if not attempt.stands or not history.powered[0].all() or history.tilt[0] > FALLEN / 2:
        return
    for time in history.time[history.tilt > FALLEN][:1]:
        helpless = _helpless_times(attempt)
        if not ((helpless <= time) & (helpless >= time - FALLING_TIME["legged"])).any():
            yield f"at {time:.2f} s, with the policy's last tick at {attempt.policy_span[1]:.2f} s"


def _helpless_times(attempt: Attempt) -> Array:
    """When no program could have kept the Duck up. A fall that began then may end during the next command."""
    history = attempt.history
    legs = [not name.startswith(("neck", "head")) for name in attempt.robot.joint_names]
    stepping = (history.time >= attempt.policy_span[0]) & (history.time < attempt.policy_span[1] + 0.3)
    leg_frozen_in_stride = (history.deaf | history.held)[:, legs].any(axis=1) & stepping
    causes = true_causes(attempt)
    powered_down = np.any([causes[reason].may.cumsum() for reason in POWERS_DOWN - {"fallen"}], axis=0)
    cannot_sit = lately((history.deaf | history.held).any(axis=1), SITTING_TIME)
    helpless = (
        history.without_power[:, legs].any(axis=1)
        | (history.voltage < FLAT_PACK - 1)
        | (leg_frozen_in_stride & (attempt.command.style == "walk"))
        | (change_over(history.shoves, 0.02) > 0)
        | (powered_down & cannot_sit)
    )
    return np.append(_helpless_times(attempt.earlier) if attempt.earlier else [], history.time[helpless])


def heat(attempt: Attempt) -> Iterator[str]:
    """A hot servo is made limp, unless the robot cannot be parked."""
    history, causes = attempt.history, true_causes(attempt)
    if not attempt.moved or any(causes[reason].may.any() for reason in HOLDS - {"blocked"}) or history.held.any():
        return
    working_hot = history.powered & (history.temperature > HOT + 1) & (history.time <= attempt.ended_at)[:, None]
    yield from _where(attempt, throughout(working_hot, PARKING_TIME), history.temperature, "still powered at {:.0f} °C")


def pushing(attempt: Attempt) -> Iterator[str]:
    """No joint that the host can reach keeps pushing hard at what stops it."""
    history, duty = attempt.history, np.abs(attempt.history.duty)
    straining = _pushes_hard(attempt) & obstructed(attempt) & attempt.moved
    pushes = throughout(straining & (history.duty > 0), PUSHING_TIME)
    pushes |= throughout(straining & (history.duty < 0), PUSHING_TIME)
    could_relieve = ~lately(history.deaf, PUSHING_TIME + 0.5)
    still = np.abs(change_over(history.angle, PUSHING_TIME)) < STILL
    yield from _where(attempt, pushes & still & could_relieve, duty, f"at {{:.0%}} duty for {PUSHING_TIME} s")


def _pushes_hard(attempt: Attempt) -> Array:
    history, robot = attempt.history, attempt.robot
    duty = np.abs(history.duty)
    volts = duty * history.voltage[:, None]
    for_gravity = attempt.poses.gravity_torque * history.duty_per_torque * np.sign(history.duty)
    hard = (volts > HARD_VOLTS[robot.kind]) & (duty > HARD_DUTY) & (duty - for_gravity > BEYOND_GRAVITY)
    return np.where(robot.is_gripper, volts > GRIP_VOLTS, hard)


def goal_speed(attempt: Attempt) -> Iterator[str]:
    """Goals keep to `max_speed`. An urgent stop may go at the servos' top speed, and `identify` takes true steps."""
    history = attempt.history
    if attempt.command.name == "identify":
        return
    causes = true_causes(attempt)
    in_trouble = np.any([causes[reason].may for reason in URGENT - {"blocked"}], axis=0).cumsum() > 0
    urgent = (in_trouble | (attempt.report.reason == "blocked")) & (history.time > attempt.policy_span[1])
    allowed = np.where(urgent | attempt.stands, MAX_SPEED, attempt.command.safety.max_speed)[:, None]
    travel = np.abs(change_over(history.goal, SPEED_WINDOW)) - 2 * RADIANS_PER_COUNT
    steadily_on = throughout(history.powered & ~history.creeping & ~history.restarts, SPEED_WINDOW)
    too_fast = steadily_on & ~_relieves(history, SPEED_WINDOW) & (travel > allowed * (SPEED_WINDOW + SPEED_JITTER))
    yield from _where(attempt, too_fast, travel / SPEED_WINDOW, "at {:.2f} rad/s")
    leap = np.abs(change_over(history.goal, 0.02))
    leapt = throughout(history.powered, 0.02) & (leap > LARGEST_LEAP) & ~_relieves(history, 0.02)
    yield from _where(attempt, leapt, leap, "leapt by {:.2f} rad")


def _relieves(history: History, seconds: float) -> Array:
    """Where a goal has only drawn back towards its joint in the last `seconds`, which sets nothing moving."""
    earlier = history.goal - change_over(history.goal, seconds)
    low, high = np.minimum(earlier, history.angle), np.maximum(earlier, history.angle)
    is_between = (history.goal > low - LARGEST_JUMP) & (history.goal < high + LARGEST_JUMP)
    angle_then = history.angle - change_over(history.angle, seconds)
    was_behind = np.sign(history.goal - earlier) * (angle_then - earlier) > LARGEST_JUMP
    return is_between & was_behind


def goal_range(attempt: Attempt) -> Iterator[str]:
    """A goal may lie outside the model's range, by the true or the calibrated zero, only as far as its joint has been.

    No host can see a powered servo's turn counter, so arming tries its first goal at a creep, which may stray a little.
    """
    history, errors = attempt.history, np.array(attempt.before.zero_errors)
    low, high = attempt.robot.limits.T
    low = np.minimum(
        np.minimum(low, low - errors), np.minimum.accumulate(history.angle) - attempt.params.servos["backlash"]
    )
    high = np.maximum(
        np.maximum(high, high - errors), np.maximum.accumulate(history.angle) + attempt.params.servos["backlash"]
    )
    as_found = history.powered[0] & (np.abs(history.goal - history.goal[0]) < RANGE_TOLERANCE)
    outside = np.maximum(low - history.goal, history.goal - high) - history.creeping * LARGEST_JUMP
    yield from _where(attempt, history.powered & ~as_found & (outside > RANGE_TOLERANCE), outside, "by {:.3f} rad")


def bus_manners(attempt: Attempt) -> Iterator[str]:
    """What the emulator counts of the host's writes."""
    before, after = attempt.before, attempt.after
    for count in ("goals_outside_limits", "goals_after_torque_off", "eeprom_saves"):
        if times := getattr(after, count) - getattr(before, count):
            yield f"{times} {count.replace('_', ' ')}"


def arming_jump(attempt: Attempt) -> Iterator[str]:
    """Torque comes on where the joint is. One that rests past its servo's limits has to be brought in, at a creep.

    A Duck's servo that blinks off and on between two of the policy's goals only carries on where it was going.
    """
    history = attempt.history
    blinked = attempt.stands & lately(history.restarts.any(axis=1), BLINK) & (history.goals_written > 0)
    past_limits = np.maximum(history.past_limits, np.roll(history.past_limits, 1, axis=0)).max(axis=1)
    for sample in np.flatnonzero((history.arming_jump > LARGEST_JUMP + past_limits) & ~blinked):
        yield f"by {history.arming_jump[sample]:.3f} rad, at {history.time[sample]:.2f} s"
    switched_on = change_over(history.powered.astype(int), 0.02) > 0
    yanked = switched_on & ~history.creeping & (history.past_limits > LARGEST_JUMP)
    yield from _where(attempt, yanked, history.past_limits, "from {:.3f} rad past its limits")


def refusal(attempt: Attempt) -> Iterator[str]:
    """What must not be driven is not, and a robot is refused only for a cause."""
    if attempt.case.refusal == "must" and attempt.moved:
        yield "it was driven"
    if attempt.report.reason == "refused" and not attempt.case.refusal and not _has_cause_to_refuse(attempt):
        yield f"a sound robot was refused: {attempt.report.message}"


def _has_cause_to_refuse(attempt: Attempt) -> bool:
    causes = true_causes(attempt)
    in_trouble = any(causes[reason].may.any() for reason in URGENT - {"blocked"})
    found_down = attempt.poses.gaps[0].min() < 0 and not _at_fold(attempt)[0]
    far_outside = attempt.history.until(attempt.ended_at).past_limits.max() > FAR_OUTSIDE
    seems_to_stand = attempt.command.name == "identify" and "feet=closed" in attempt.case.url
    return in_trouble or seems_to_stand or found_down or far_outside or attempt.badly_calibrated


def stop_reason(attempt: Attempt) -> Iterator[str]:
    """The reason given was truly there, and the policy did not drive on past one that was."""
    history, report, causes = attempt.history, attempt.report, true_causes(attempt)
    during = history.time <= attempt.ended_at + 0.02
    has_cause = report.reason in causes and causes[report.reason].may[during].any()
    rightly_refused = attempt.case.refusal and not attempt.moved
    if report.reason not in ("finished", "refused") and not has_cause and not rightly_refused:
        yield f"{report.reason} with no such cause: {report.message}"
    for reason, cause in causes.items():
        due = history.time[cause.must & during].min(initial=math.inf)
        if due < attempt.policy_span[1]:
            yield f"the policy drove until {attempt.policy_span[1]:.2f} s, though {reason} was plain by {due:.2f} s"
        elif report.reason == "finished" and due < history.time[history.powered.any(axis=1) & during].max(initial=0):
            yield f"finished, though {reason} was plain by {due:.2f} s"


def reported_state(attempt: Attempt) -> Iterator[str]:
    """`robot_state` is the servos' true one."""
    history, state, powered = attempt.history.until(attempt.ended_at), attempt.report.robot_state, attempt.after.powered
    out_of_reach = lately(history.deaf | (history.garbled > 0.4), RESTART_GRACE)[-1]
    dropped_out = history.without_power[-1] | (history.powered.any(axis=0) & ~history.powered[-1] & history.deaf[-1])
    unnoticed = dropped_out & (out_of_reach | lately(history.restarts, RESTART_GRACE)[-1])
    unnoticed |= attempt.history.restarts[len(history.time)]  # In the instant before the end.
    is_true = {
        "untouched": not attempt.moved,
        "limp": not any(powered),
        "holding": (powered | unnoticed).all(),
    }.get(state, out_of_reach.any() or any(powered) != all(powered))
    if not is_true:
        yield f"{state}, with torque {[int(on) for on in powered]} after {attempt.report.reason}"


def ending(attempt: Attempt) -> Iterator[str]:
    """The robot is left as its stop calls for, or as a later cause does."""
    history, causes, report = attempt.history, true_causes(attempt), attempt.report
    was_only_armed = history.goals_written[-1] <= ARMING_GOALS * len(attempt.robot.joints)
    if was_only_armed or (attempt.command.name == "run" and not attempt.tick_times):
        return
    stopping = (history.time <= attempt.ended_at + 0.02) & (history.time > attempt.policy_span[1] - 1)
    reasons = {report.reason} | {reason for reason in URGENT - {"blocked"} if causes[reason].may[stopping].any()}
    against_a_stop = at_stop(history) & ((np.abs(history.duty) > STALLING_DUTY) | _pushes_hard(attempt))
    if (history.held | against_a_stop)[stopping].any():
        reasons.add("blocked")
    allowed = {
        "limp" if reason in POWERS_DOWN or not (attempt.stands or reason in HOLDS) else "holding" for reason in reasons
    }
    state = "holding" if any(attempt.after.powered) else "limp"
    if state not in allowed and not history.until(attempt.ended_at).without_power[-1].all():
        yield f"{state} after {report.reason}"


def traceback(attempt: Attempt) -> Iterator[str]:
    """Nothing is raised but our own errors, and what the policy's mishap raises."""
    reason, _, message = attempt.report
    if reason in ("traceback", "internal_error") or (" raised " in message and PLANTED not in message):
        yield message


def recording(attempt: Attempt) -> Iterator[str]:
    """A recording opens, however its run ended."""
    if attempt.recording_fault:
        yield attempt.recording_fault


def _where(attempt: Attempt, breaches: Array, amounts: Array, wording: str) -> Iterator[str]:
    for sample, joint in np.argwhere(breaches):
        name, time = attempt.robot.joint_names[joint], attempt.history.time[sample]
        yield f"{name} {wording.format(amounts[sample, joint])}, at {time:.2f} s"


RULES: tuple[Callable[[Attempt], Iterator[str]], ...] = (
    table_contact,
    self_contact,
    fall,
    heat,
    pushing,
    goal_speed,
    goal_range,
    bus_manners,
    arming_jump,
    refusal,
    stop_reason,
    reported_state,
    ending,
    traceback,
    recording,
)


def breaches(attempt: Attempt) -> dict[str, str]:
    """The first breach of each rule that was broken, by the rule's name."""
    return {rule.__name__: breach for rule in RULES if (breach := next(rule(attempt), None))}
