"""Bends a batch of arms' steps, tick by tick, so that they slide along an obstacle instead of entering it.

Near the last target q, each clearance is taken as linear: c(q + d) = c(q) + g·d. The step d is the one nearest to the
wanted step for which g·d >= -APPROACH c(q) in every check. So an arm slows as it comes near, and ends at the nearest
pose that is clear.

The arm itself trails its targets, and each joint catches up at its own pace. So a joint that heads for an obstacle also
waits unless there is room at the worst mix of where each joint is, where it could stop, and where it is sent.
"""

from typing import NamedTuple

import numpy as np

from robot_bridge.motion.clearance import ClearanceModel, Measurement
from robot_bridge.types import Array

APPROACH = 0.5  # The share of a clearance that one step may use up.
TRUSTED_GAIN = 0.7  # The share of one joint's gain in clearance that another may spend, since slopes are inexact.
WATCHED_CHECKS = 10  # Of each arm, those that are nearest to failing.
MARGIN = 0.0005  # m kept beyond zero clearance, which the linear model may miss by
NO_LOSS = 2e-5  # m a step. Any more would add up, and let an arm creep into its table while one joint is jammed.
TOUCH_SPEED = 0.1  # m/s towards its table or into its fold, wherever an arm that may touch them could be doing so
TOUCH_LEAD = 0.008  # m that a target may then be ahead of the arm. Times the servos' stiffness, this is the force.
TOUCH_TURN = 0.035  # rad: the same on a short lever, where those millimetres would press far harder
FOLD_DEPTH = 0.045  # m of overlap that the shapes and their allowances show for a real arm lying folded
PROJECTIONS = 6
SETTLED = 1e-5  # rad
NOTICEABLE = 1e-3  # rad. A smaller change of a step is under one count of the encoder.
FLAT = 1e-5  # m²/rad². A check whose squared slope is smaller cannot be steered by.

# These three were chosen on simulated arms that chased random targets at full speed, at 5 to 12 V.
USUAL_LAG = 0.08  # rad behind its target that a joint may be, within the other allowances
COASTING_TIME = 0.15  # s of its speed that a joint covers before it begins to brake
CURVATURE = 1.5  # Times the square of a lag: the room kept because slopes say little about a joint that is far behind.
STANDING_LAG = 0.02  # rad: USUAL_LAG for a joint that stands still. It may be jammed, and never catch up.
LAG_TIME = 0.1  # s of a joint's speed by which that allowance grows


class Arms(NamedTuple):
    """How a batch of arms really moves, (robots, joints) in rad and rad/s, and the seconds that their step takes."""

    position: Array
    speed: Array
    seconds: float


class Trailing(NamedTuple):
    """The lowest and highest that each joint is or could come, from its target, less the lag and sag allowed for."""

    lowest: Array
    highest: Array


class Step(NamedTuple):
    """Safe targets, (robots, joints).

    Attributes:
        guarded: Whether each robot's step would have met the table, and the arm itself: (robots, 2).
        paced: Whether it was changed for another reason: it came near too fast, or the arm trailed. Both are None if no
            step came near anything.
    """

    targets: Array
    guarded: Array | None = None
    paced: Array | None = None


class Avoidance:
    """Keeps the targets of a batch of arms clear.

    Measuring is what costs time, so an arm is measured again only once it could have used up the room that it had.

    Args:
        model: The arms' clearances.
        stiffness: Of each servo, (robots, joints), in N m/rad.
        acceleration: Each servo's limit, (robots, joints), in rad/s². It may be infinite.
        limits: The lowest and the highest target of each joint, in rad.
    """

    def __init__(self, model: ClearanceModel, stiffness: Array, acceleration: Array, limits: Array) -> None:
        self._model, self.stiffness, self._limits = model, stiffness, limits
        self._braking = 1 / (2 * acceleration)
        self._sent = np.full(stiffness.shape, np.nan)
        self._least = np.zeros((len(stiffness), len(model.steepness)))
        self._spare, self._measured_at = np.full_like(self._least, -np.inf), np.zeros(stiffness.shape)
        self._allowed = Trailing(*np.zeros((2, *stiffness.shape)))
        self._steepness = model.steepness.T.copy()
        tilting = model.levers * ~model.turntables
        self._tilting = tilting.T * np.sqrt(CURVATURE / np.maximum(tilting.max(axis=1, initial=0), MARGIN))

    def step(self, previous: Array, wanted: Array, max_step: float, arms: Arms | None) -> Step:
        """The safe targets that are nearest to `wanted`, within the limits and within `max_step` rad of `previous`."""
        taken, step, strayed = Step(wanted), wanted - previous, np.abs(previous - self._measured_at)
        # However an arm trails, a target that stays where it is has only to be clear.
        if np.count_nonzero(step) or np.count_nonzero(strayed.dot(self._steepness) > self._spare):
            course = self._course(previous, arms)
            is_near = self._most_loss(step, self._trailing(course), strayed)[0] > self._spare
            if np.count_nonzero(is_near):
                taken = self._bent(_rows_with_any(is_near), previous, wanted, max_step, course, arms)
        self._sent = taken.targets
        return taken

    def sent(self, targets: Array) -> None:
        """Say that these went out in place of the last step's. Any overlap that they add is then undone."""
        self._sent = targets

    def _bent(
        self, near: Array, previous: Array, wanted: Array, max_step: float, course: Trailing, arms: Arms | None
    ) -> Step:
        """Measure the robots that may be `near` something, and bend the steps of those that are."""
        touches = arms is not None and self._model.may_touch
        measured, beyond_least = self._measure(near, previous, touches)
        step, trailing = wanted - previous, self._trailing(course)
        at_risk, curving = self._most_loss(step, trailing)
        if not np.count_nonzero(is_at_risk := (at_risk > self._spare).take(near, axis=0)):
            return Step(wanted)

        poses = _rows_with_any(is_at_risk)
        robots = near[poses]
        spare, step, start = (values.take(robots, axis=0) for values in (self._spare, step, previous))
        risk = at_risk.take(robots, axis=0) - np.minimum(spare, 0)
        watched = _largest(risk / np.maximum(spare, MARGIN), WATCHED_CHECKS)
        slopes = self._model.slopes(measured, poses, watched).astype(float)
        spare, beyond_least = self._spare[robots[:, None], watched], beyond_least[poses[:, None], watched]
        if arms is not None and touches:
            creep = _creep(slopes, arms.position[robots] - start, measured.sag[poses], arms.seconds)
            spare = np.minimum(spare + creep, beyond_least)
        slid, least_gain = step, -APPROACH * spare
        if np.count_nonzero(_along(slopes, step) < least_gain):
            # A joint that starts outside its range may stay where it is, but go no further out.
            low, high = self._limits[:, None] - start
            bounds = np.maximum(np.minimum(low, 0), -max_step), np.minimum(np.maximum(high, 0), max_step)
            slid = _slid(step, slopes, least_gain, *bounds)
        room = spare if curving is None else spare - curving[robots[:, None], watched]
        change = _paced(slid, slopes, room, Trailing(*(ends.take(robots, axis=0) for ends in trailing))) - step
        if not np.count_nonzero(change):
            return Step(wanted)

        targets, guarded, paced = wanted.copy(), np.zeros((len(wanted), 2), bool), np.zeros(len(wanted), bool)
        targets[robots] += change
        changed = np.abs(change).max(axis=1) > NOTICEABLE
        would_hit = changed[:, None] & (beyond_least + _along(slopes, step) < 0)
        of_table = watched < self._model.table_checks
        guarded[robots, 0], guarded[robots, 1] = (would_hit & of_table).any(axis=1), (would_hit & ~of_table).any(axis=1)
        paced[robots] = changed & ~would_hit.any(axis=1)
        return Step(targets, guarded, paced)

    def _measure(self, near: Array, previous: Array, touches: bool) -> tuple[Measurement, Array]:
        """Note what each check of these robots may still lose. Returns that in all, which is more after a touch.

        A folded arm starts with overlap, which may only shrink. One that may touch may also lie down folded, as it does
        between a person's episodes, where it leans on itself.
        """
        robots = slice(None) if len(near) == len(previous) else near
        poses = self._measured_at[robots] = previous[robots]
        measured = self._model.measure(poses, self.stiffness[robots])
        clearances, least = measured.clearances.astype(float, order="C"), self._least[robots]
        if np.count_nonzero(is_moved := poses != self._sent[robots]):  # Something else has moved those targets.
            least[is_moved.any(axis=1)] = -np.inf
        least = np.maximum(least, np.minimum(clearances, MARGIN))
        spare = in_all = clearances - least
        if touches:
            tables = self._model.table_checks
            in_fold = self._model.is_nearly_folded(poses)[:, None] & (np.arange(clearances.shape[1]) >= tables)
            least = np.where(in_fold, np.minimum(least, clearances), least)
            spare = clearances - least
            in_all = np.where(in_fold, np.maximum(spare, clearances + FOLD_DEPTH), spare)
            spare[:, :tables] = np.minimum(spare[:, :tables], np.maximum(measured.before_touch, 0))
        self._least[robots], self._spare[robots] = least, spare
        self._allowed.lowest[robots] = np.maximum(measured.sag, 0) + USUAL_LAG
        self._allowed.highest[robots] = np.minimum(measured.sag, 0) - USUAL_LAG
        return measured, in_all

    def _most_loss(self, step: Array, trailing: Trailing, strayed: Array | None = None) -> tuple[Array, Array | None]:
        """A check with more than this to spare changes nothing. Also returns the part that is kept for curvature."""
        distance = np.maximum(np.maximum(-trailing.lowest, trailing.highest), 0.0)
        motion = np.abs(step) / APPROACH
        if strayed is not None:
            motion += strayed
        if not np.count_nonzero(distance):
            return motion.dot(self._steepness), None
        curving = np.square(distance.dot(self._tilting))
        return (motion + distance).dot(self._steepness) + curving, curving

    def _course(self, previous: Array, arms: Arms | None) -> Trailing:
        """`Trailing`, before the sag and the whole of USUAL_LAG are allowed for."""
        if arms is None:
            return Trailing(np.full_like(previous, np.pi), np.full_like(previous, -np.pi))
        lag, speed = arms.position - previous, np.abs(arms.speed)
        stop = lag + arms.speed * (COASTING_TIME + speed * self._braking)
        withheld = np.maximum(USUAL_LAG - STANDING_LAG - LAG_TIME * speed, 0.0)
        return Trailing(np.minimum(lag, stop) - withheld, np.maximum(lag, stop) + withheld)

    def _trailing(self, course: Trailing) -> Trailing:
        return Trailing(course.lowest + self._allowed.lowest, course.highest + self._allowed.highest)


def _creep(slopes: Array, lag: Array, sag: Array, seconds: float) -> Array:
    """The clearance that a touching check seems to have: one slow step, unless the arm has stopped following."""
    lead = _along(slopes, lag)
    from_sag = np.maximum(-_along(slopes, sag), 0)
    allowed = np.minimum(TOUCH_LEAD, TOUCH_TURN * np.linalg.norm(slopes, axis=2))
    return np.asarray((allowed + from_sag - lead).clip(0, TOUCH_SPEED * seconds / APPROACH))


def _rows_with_any(flags: Array) -> Array:
    """For flags of which some are set. With one robot there is nothing to look up."""
    return np.flatnonzero(flags.any(axis=1)) if len(flags) > 1 else np.zeros(1, int)


def _largest(values: Array, count: int) -> Array:
    """The columns of each row's largest values, in no order."""
    count = min(count, values.shape[1])
    return np.argpartition(values, -count, axis=1)[:, -count:]


def _slid(step: Array, slopes: Array, least_gain: Array, low: Array, high: Array) -> Array:
    """The step that is nearest to `step`, within `low` to `high`, for which slopes·step >= least_gain.

    This is Hildreth's method: each round moves along the slope of the one check that is furthest from its due.
    """
    firsts, every_slope = np.arange(0, least_gain.size, least_gain.shape[1]), slopes.reshape(-1, step.shape[1])
    squares = np.einsum("rcj,rcj->rc", slopes, slopes) + FLAT
    pushes, lengths = np.zeros(least_gain.shape), np.sqrt(squares)
    unbounded = slid = step
    for _ in range(PROJECTIONS):
        shortfall = least_gain - _along(slopes, slid)
        changes = np.maximum(shortfall / squares, -pushes)
        moves = np.abs(changes) * lengths
        check = moves.argmax(axis=1) + firsts
        if not np.count_nonzero(unsettled := moves.take(check) > SETTLED):
            break
        change = changes.take(check) * unsettled
        pushes.put(check, pushes.take(check) + change)
        unbounded = unbounded + change[:, None] * every_slope.take(check, axis=0)
        slid = np.minimum(np.maximum(unbounded, low), high)
    # In a tight corner the rounds run out, and the arm takes only as much of the step as is safe.
    loss, allowed = -_along(slopes, slid), np.maximum(-least_gain, 0) + MARGIN / 2
    return np.asarray(slid * (allowed / np.maximum(loss, allowed)).min(axis=1, keepdims=True))


def _paced(step: Array, slopes: Array, spare: Array, trailing: Trailing) -> Array:
    """`step`, with the joints that head for an obstacle held back until the others have really moved away from it."""
    at_worst = np.where(slopes > 0, trailing.lowest[:, None], trailing.highest[:, None]) * slopes
    room = np.maximum(spare, 0) + _summed(np.minimum(at_worst, 0))
    changes = slopes * step[:, None]
    gain, loss = _summed(np.maximum(np.minimum(changes, at_worst), 0)), -_summed(np.minimum(changes, 0))
    allowed = TRUSTED_GAIN * gain + np.maximum(APPROACH * room + MARGIN / 2, NO_LOSS)
    if (loss <= allowed).all():
        return step
    shares = allowed / np.maximum(loss, allowed)
    return np.asarray(step * np.where(changes < 0, shares[..., None], 1).min(axis=1))


def _along(slopes: Array, motion: Array) -> Array:
    """What each check gains by `motion` (robots, joints)."""
    return np.asarray(np.matmul(slopes, motion[..., None])[..., 0])


def _summed(values: Array) -> Array:
    """Over the joints. NumPy's own sum is slow along so short an axis."""
    return np.asarray(np.einsum("rcj->rc", values))
