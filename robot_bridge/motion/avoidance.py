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


class Arms(NamedTuple):
    """How a batch of arms really moves, (robots, joints) in rad and rad/s, and the seconds that their step takes."""

    position: Array
    speed: Array
    seconds: float


class Trailing(NamedTuple):
    """The lowest and highest that each joint is or could come, from its target, less the lag and sag allowed for."""

    lowest: Array
    highest: Array

    @property
    def distance(self) -> Array:
        return np.asarray(np.maximum(np.maximum(-self.lowest, self.highest), 0))


class Avoidance:
    """Keeps the targets of a batch of arms clear.

    Args:
        model: The arms' clearances.
        stiffness: Of each servo, (robots, joints), in N m/rad.
        acceleration: Each servo's limit, (robots, joints), in rad/s². It may be infinite.

    Attributes:
        guarded: Whether each robot's last step would have met the table, and the arm itself: (robots, 2).
        paced: Whether that step was changed for another reason: it came near too fast, or the arm trailed.
    """

    def __init__(self, model: ClearanceModel, stiffness: Array, acceleration: Array) -> None:
        self._model, self.stiffness, self._acceleration = model, stiffness, acceleration
        self.guarded, self.paced = np.zeros((len(stiffness), 2), bool), np.zeros(len(stiffness), bool)
        self._sent = np.full(stiffness.shape, np.nan)
        self._least = np.zeros((len(stiffness), len(model.steepness)))
        self._measured_at: Array | None = None
        self._tilting = model.steepness * ~model.turntables
        self._curvature = CURVATURE / np.maximum(self._tilting.max(axis=1, initial=0), MARGIN)

    def step(self, previous: Array, wanted: Array, bounds: tuple[Array, Array], arms: Arms | None) -> Array:
        """The safe targets that are nearest to `wanted`, within the low and high `bounds`. All are (robots, joints)."""
        step = wanted - previous
        self.guarded[:], self.paced[:] = False, False
        if not self._is_far_from_everything(previous, step, arms):
            wanted = wanted + (self._bent(previous, step, bounds, arms) - step)
        self._sent = wanted
        return wanted

    def sent(self, targets: Array) -> None:
        """Say that these went out in place of the last step's. Any overlap that they add is then undone."""
        self._sent = targets

    def _bent(self, previous: Array, step: Array, bounds: tuple[Array, Array], arms: Arms | None) -> Array:
        measured = self._model.measure(previous, self.stiffness)
        self._measured_at, self._sag = previous.copy(), measured.sag
        touches = arms is not None and self._model.may_touch
        self._spare = beyond_least = self._spare_clearances(previous, measured.clearances)
        if touches:
            self._spare, beyond_least = self._before_and_after_touch(previous, measured)
        trailing = self._trailing(previous, arms)
        at_risk = self._most_loss(step, trailing)
        if (at_risk <= self._spare).all():
            return step

        urgency = (at_risk - np.minimum(self._spare, 0)) / np.maximum(self._spare, MARGIN)
        watched = _largest(urgency, WATCHED_CHECKS)
        slopes = self._model.slopes(measured, watched).astype(float)
        robots = np.arange(len(step))[:, None]
        spare = self._spare[robots, watched]
        if arms is not None and touches:
            spare = np.minimum(spare + _creep(slopes, previous, measured.sag, arms), beyond_least[robots, watched])
        slid = _slid(step, slopes, -APPROACH * spare, bounds[0] - previous, bounds[1] - previous)
        bent = _paced(slid, slopes, spare - self._curving(trailing)[robots, watched], trailing)

        changed = np.abs(bent - step).max(axis=1) > NOTICEABLE
        left = beyond_least[robots, watched] + np.einsum("rcj,rj->rc", slopes, step)
        would_hit = changed[:, None] & (left < 0)
        of_table = watched < self._model.table_checks
        self.guarded = np.column_stack([(would_hit & of_table).any(axis=1), (would_hit & ~of_table).any(axis=1)])
        self.paced = changed & ~would_hit.any(axis=1)
        return bent

    def _is_far_from_everything(self, previous: Array, step: Array, arms: Arms | None) -> bool:
        """Judged from the last measurement, which saves most of them in the open."""
        if self._measured_at is None:
            return not len(self._model.steepness)
        strayed = np.abs(previous - self._measured_at) @ self._model.steepness.T
        return bool((strayed + self._most_loss(step, self._trailing(previous, arms)) <= self._spare).all())

    def _most_loss(self, step: Array, trailing: Trailing) -> Array:
        """A check with more than this to spare changes nothing."""
        distance = trailing.distance
        loss = (np.abs(step) / APPROACH + distance) @ self._model.steepness.T
        return np.asarray(loss + self._curving(trailing) if distance.any() else loss)

    def _curving(self, trailing: Trailing) -> Array:
        return np.asarray(self._curvature * (trailing.distance @ self._tilting.T) ** 2)

    def _spare_clearances(self, previous: Array, clearances: Array) -> Array:
        """What each check may still lose. A folded arm starts with overlap, which may only shrink."""
        self._least[(previous != self._sent).any(axis=1)] = -np.inf  # Something else has moved that arm's targets.
        self._least = np.maximum(self._least, np.minimum(clearances, MARGIN))
        return np.asarray(clearances - self._least)

    def _before_and_after_touch(self, previous: Array, measured: Measurement) -> tuple[Array, Array]:
        """What each check of an arm that may touch can lose before it could be touching, and in all.

        Such an arm may also lie down folded, as it does between a person's episodes, where it leans on itself.
        """
        tables, clearances = self._model.table_checks, measured.clearances
        in_fold = self._model.is_nearly_folded(previous)[:, None] & (np.arange(clearances.shape[1]) >= tables)
        self._least = np.where(in_fold, np.minimum(self._least, clearances), self._least)
        before = clearances - self._least
        in_all = np.where(in_fold, np.maximum(before, clearances + FOLD_DEPTH), before)
        before[:, :tables] = np.minimum(before[:, :tables], np.maximum(measured.before_touch, 0))
        return before, in_all

    def _trailing(self, previous: Array, arms: Arms | None) -> Trailing:
        if arms is None:
            return Trailing(np.full_like(previous, np.pi), np.full_like(previous, -np.pi))
        lag = arms.position - previous
        stop = lag + arms.speed * (COASTING_TIME + np.abs(arms.speed) / (2 * self._acceleration))
        return Trailing(
            np.minimum(lag, stop) + np.maximum(self._sag, 0) + USUAL_LAG,
            np.maximum(lag, stop) + np.minimum(self._sag, 0) - USUAL_LAG,
        )


def _creep(slopes: Array, previous: Array, sag: Array, arms: Arms) -> Array:
    """The clearance that a touching check seems to have: one slow step, unless the arm has stopped following."""
    lead = np.einsum("rcj,rj->rc", slopes, arms.position - previous)
    from_sag = np.maximum(-np.einsum("rcj,rj->rc", slopes, sag), 0)
    allowed = np.minimum(TOUCH_LEAD, TOUCH_TURN * np.linalg.norm(slopes, axis=2))
    return np.asarray((allowed + from_sag - lead).clip(0, TOUCH_SPEED * arms.seconds / APPROACH))


def _largest(values: Array, count: int) -> Array:
    """The columns of each row's largest values, in no order."""
    count = min(count, values.shape[1])
    return np.argpartition(values, -count, axis=1)[:, -count:]


def _slid(step: Array, slopes: Array, least_gain: Array, low: Array, high: Array) -> Array:
    """The step that is nearest to `step`, within `low` to `high`, for which slopes·step >= least_gain.

    This is Hildreth's method: each round moves along the slope of the one check that is furthest from its due.
    """
    robot = np.arange(len(step))
    squares = np.einsum("rcj,rcj->rc", slopes, slopes) + FLAT
    pushes, lengths = np.zeros(least_gain.shape), np.sqrt(squares)
    unbounded = slid = step
    for _ in range(PROJECTIONS):
        shortfall = least_gain - np.einsum("rcj,rj->rc", slopes, slid)
        changes = np.maximum(shortfall / squares, -pushes)
        moves = np.abs(changes) * lengths
        if not (unsettled := moves.max(axis=1) > SETTLED).any():
            break
        check = moves.argmax(axis=1)
        change = changes[robot, check] * unsettled
        pushes[robot, check] += change
        unbounded = unbounded + change[:, None] * slopes[robot, check]
        slid = np.minimum(np.maximum(unbounded, low), high)
    # In a tight corner the rounds run out, and the arm takes only as much of the step as is safe.
    loss, allowed = -np.einsum("rcj,rj->rc", slopes, slid), np.maximum(-least_gain, 0) + MARGIN / 2
    return np.asarray(slid * (allowed / np.maximum(loss, allowed)).min(axis=1, keepdims=True))


def _paced(step: Array, slopes: Array, spare: Array, trailing: Trailing) -> Array:
    """`step`, with the joints that head for an obstacle held back until the others have really moved away from it."""
    at_worst = np.where(slopes > 0, trailing.lowest[:, None], trailing.highest[:, None]) * slopes
    room = np.maximum(spare + _summed(np.minimum(at_worst, 0)), 0)
    changes = slopes * step[:, None]
    gain, loss = _summed(np.maximum(np.minimum(changes, at_worst), 0)), -_summed(np.minimum(changes, 0))
    allowed = TRUSTED_GAIN * gain + APPROACH * room + MARGIN / 2
    if (loss <= allowed).all():
        return step
    shares = allowed / np.maximum(loss, allowed)
    return np.asarray(step * np.where(changes < 0, shares[..., None], 1).min(axis=1))


def _summed(values: Array) -> Array:
    """Over the joints. NumPy's own sum is slow along so short an axis."""
    return np.asarray(np.einsum("rcj->rc", values))
