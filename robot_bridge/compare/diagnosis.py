"""Decides whether a run needs a fault to explain it, which one, and since when."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robot_bridge.compare.fit import ROUNDS, Fault, RunFit, fit_run, last_fault_error, screen_faults
from robot_bridge.compare.prediction import Predictor
from robot_bridge.compare.stretches import STILL_JOINT, WARM_UP
from robot_bridge.identify.fit.screening import Flaw
from robot_bridge.types import Array

ERROR_ALLOWANCE = 3.5  # Factor by which the model may be worse than usual, in a run's worst stretch.
WALKING_ALLOWANCE = 5.0  # The same on the floor, where a joint at its torque limit shows every error in its load.
MOST_FAULTS = 2
FINALISTS = 4  # Faults that are fitted in full.
ROUGH = 2  # Rounds of a fit that need only come close.
GROSS_EVIDENCE = 25.0  # From which a fault may have dragged the sound fit far off.
SECOND_EVIDENCE = 20.0  # More for a fault beside another or before a collision, which it may only be imitating.
SECOND_SHARE = 0.1  # Or this share of the first fault's, since a gross fault is never fitted exactly.
CLOSE = 3.0  # Evidence within which another fault cannot be told from the best.
NEARLY_AS_GOOD = 0.8  # Share of the best fault's evidence, from which another is an alternative.
MOSTLY = 0.85  # Share of the misfit that faults must remove, to be named while the rest is too large.
ONSET = 2.0  # Factor by which the misfit must grow, for a fault to have begun during the run.
SHORTEST_FAULT = 1.1  # s that must be judged on either side of that moment.
BEFORE_COLLISION = 1.0  # s in which the joint that met something may already have been touching it.
WALKING_ERROR = 0.02  # rad: a walker's error, in the search for a collision.
Key = tuple[str, str | None]


class Finding(NamedTuple):
    """A fault that a fit has.

    Attributes:
        fault: Its cause and joint.
        vector: The fitted robot.
        error: The standard deviation of the parameter, or of its logarithm.
        evidence: By how much it lowers the cost, in σ².
        needed: By how much it had to.
        share: Of the squared misfit, what it removes.
    """

    fault: Fault
    vector: Array
    error: float
    evidence: float
    needed: float
    share: float


@dataclass(frozen=True, eq=False)
class RunDiagnosis:
    """What the fits say of the readings that were judged.

    Attributes:
        sound: The best robot inside the ranges.
        best: The best robot with the faults that were found.
        allowance: The largest distance that the model's own error explains.
        found: Those that are large enough to name.
        alternatives: Others that do nearly as well as the first, or as well as a blocked joint.
        since: The row at which the faults began, if that was during the run.
        collisions: The first of each log that had one. What came after it is not judged.
    """

    sound: RunFit
    best: RunFit
    allowance: float
    found: Sequence[Finding] = ()
    alternatives: Sequence[Finding] = ()
    since: int | None = None
    collisions: Sequence[tuple[int, Flaw]] = ()

    @property
    def is_in_doubt(self) -> bool:
        """Whether the first alternative is as likely as the first fault."""
        margins = [one.evidence - one.needed for one in (*self.found[:1], *self.alternatives[:1])]
        return len(margins) > 1 and margins[0] - margins[1] < CLOSE / 2

    @property
    def explained(self) -> bool:
        """Whether what is left is no more than the model's own error allows."""
        return bool(self.best.distances.max() <= self.allowance)


def diagnose(predictor: Predictor, blocked: bool) -> RunDiagnosis:
    """Judge the readings that `predictor` counts. It is left counting those on which the answer rests.

    `blocked` says whether `run` stopped because a joint would not move.
    """
    everything = predictor.counted
    whole = _search(predictor)
    if not predictor.has_enough_motion:
        return whole
    if blocked and whole.explained and [one.fault.cause.parameter for one in whole.found[:1]] == ["torque_limit"]:
        # Any other fault shows in free motion too. This one shows only in the stall, which a jam explains as well.
        return replace(whole, found=[], alternatives=whole.found[:1])
    diagnosis = _from_its_onset(predictor, whole) or whole
    if (stuck := _has_stuck_joint(predictor, diagnosis)) and whole.found and whole.explained:
        predictor.count_only(everything)  # A weak joint lowers its load freely, and stands still once it has to lift.
        diagnosis, stuck = whole, _has_stuck_joint(predictor, whole)
    stuck = stuck or (blocked and not diagnosis.explained)
    if not (stuck or _collisions(predictor, diagnosis.best)):
        return _without_doubtful(diagnosis)
    predictor.count_only(everything)
    free = whole.sound if stuck else min(whole.sound, whole.best, key=lambda fit: _usual_misfit(predictor, fit))
    collisions = _collisions(predictor, free)
    predictor.count_only(everything & _before(predictor, collisions))
    return replace(_without_doubtful(_search(predictor, SECOND_EVIDENCE)), collisions=collisions)


def _search(predictor: Predictor, extra: float = 0.0) -> RunDiagnosis:
    """The best robot with a few faults. The first needs `extra` more evidence than usual."""
    rough = fit_run(predictor, rounds=ROUGH)
    # A gross fault is looked for from the middle of the ranges.
    gross = _finalists(predictor, fit_run(predictor, rounds=0), GROSS_EVIDENCE, ROUGH)[:1]
    gross = [fit for fit in gross if rough.cost - fit.cost > GROSS_EVIDENCE]
    if not gross or gross[0].faults[0].cause.parameter != "payload":  # Strain could stand in for any weight.
        predictor.settle([*gross, rough][0].vector)
    sound = best = fit_run(predictor, place=rough.place)
    found: list[Finding] = []
    alternatives: list[Finding] = []
    for _ in range(MOST_FAULTS if predictor.has_enough_motion else 0):
        more = max(SECOND_EVIDENCE, SECOND_SHARE * found[0].evidence) if found else extra
        if not (fits := _finalists(predictor, best, more, known=() if found else gross)):
            break
        # A fault's fit may come upon a better place in the ranges, which is no evidence for the fault.
        before = min(best, fit_run(predictor, best.faults, fits[0].place, ROUGH), key=lambda fit: fit.cost)
        if before.cost - _cost_with_fault(predictor, fits[0]) < more:
            break
        best = fits[0]
        if not _is_large(predictor, best):
            break
        first, *others = (_finding(predictor, before, fit) for fit in fits if _is_large(predictor, fit))
        nearly = min(NEARLY_AS_GOOD * first.evidence, first.evidence - CLOSE)
        alternatives = alternatives if found else [other for other in others if other.evidence > nearly]
        found.append(first)
    allowance = WALKING_ALLOWANCE if predictor.on_feet else ERROR_ALLOWANCE
    return RunDiagnosis(sound, best, allowance, [one._replace(vector=best.vector) for one in found], alternatives)


def _finalists(
    predictor: Predictor, fit: RunFit, extra: float, rounds: int = ROUNDS, known: Sequence[RunFit] = ()
) -> list[RunFit]:
    """`fit` with one more fault, for the likeliest few and those that are `known`, best first."""
    had, screened = set(map(_key, fit.faults)), screen_faults(predictor, fit)
    likely: dict[Key, list[Fault]] = {}
    for gain, fault in screened:
        promising = gain > max((fault.evidence_needed(predictor.on_feet) + extra) / 3, screened[0][0] / 4)
        if promising and not had & {_key(fault), (fault.cause.parameter, None)}:
            likely.setdefault(_key(fault), []).append(fault)
    # Of one parameter's variants, the first is the likeliest, and the second is there in case the slopes misled.
    faults = [fault for variants in list(likely.values())[:FINALISTS] for fault in variants[:2]]
    fits = [fit_run(predictor, [*fit.faults, fault], fit.place, rounds) for fault in faults]
    fits += [fit_run(predictor, one.faults, one.place, rounds) for one in known]
    best: dict[Key, RunFit] = {}
    for one in sorted(fits, key=lambda one: _cost_with_fault(predictor, one) - CLOSE * _is_large(predictor, one)):
        best.setdefault(_key(one.faults[-1]), one)
    return list(best.values())


def _key(fault: Fault) -> Key:
    return fault.cause.parameter, fault.joint


def _cost_with_fault(predictor: Predictor, fit: RunFit) -> float:
    return fit.cost + fit.faults[-1].evidence_needed(predictor.on_feet)


def _finding(predictor: Predictor, before: RunFit, fit: RunFit) -> Finding:
    fault, error = fit.faults[-1], last_fault_error(predictor, fit)
    needed = fault.evidence_needed(predictor.on_feet)
    return Finding(fault, fit.vector, error, before.cost - fit.cost, needed, _share_removed(before, fit))


def _share_removed(before: RunFit, after: RunFit) -> float:
    return max(1 - float(np.square(after.distances).sum() / max(np.square(before.distances).sum(), 1e-12)), 0.0)


def _is_large(predictor: Predictor, fit: RunFit) -> bool:
    unknowns, (cause, joint, _) = predictor.unknowns, fit.faults[-1]
    value, usual = (unknowns.mean(vector, cause.parameter, joint) for vector in (fit.vector, unknowns.middle))
    return cause.matters(max(value, 0.0), usual) and not unknowns.is_in_range(fit.vector, cause.parameter, joint)


def _without_doubtful(diagnosis: RunDiagnosis) -> RunDiagnosis:
    """A fault that leaves much unexplained may only be imitating something that the model lacks."""
    if diagnosis.explained:
        return diagnosis
    if _share_removed(diagnosis.sound, diagnosis.best) >= MOSTLY:
        return replace(diagnosis, found=diagnosis.found[:1])
    return RunDiagnosis(diagnosis.sound, diagnosis.sound, diagnosis.allowance)


def _from_its_onset(predictor: Predictor, whole: RunDiagnosis) -> RunDiagnosis | None:
    """The same for the end of the run alone, if its start needs no fault."""
    if whole.explained and not whole.found:
        return None
    everything, worst = predictor.counted, whole.sound.distances.argmax()
    counts = everything[worst, predictor.weighing.rows]
    sizes = np.abs(whole.sound.misfit[worst, counts])
    change = int(np.cumsum(sizes - sizes.mean())[:-1].argmin()) + 1
    onset = int(predictor.weighing.rows[counts][change])
    later = everything & (predictor.clock >= predictor.clock[onset] + WARM_UP)
    shorter = min(predictor.seconds(later), predictor.seconds(everything & ~later))
    if shorter < SHORTEST_FAULT or sizes[change:].mean() < ONSET * sizes[:change].mean():
        return None
    predictor.count_only(later)
    late = _search(predictor)
    if late.found and late.explained:
        # A fault also hides while the motion does not stir it, and then it does the start no harm.
        predictor.count_only(everything & (predictor.clock < predictor.clock[onset]))
        faulty = predictor.misfit(late.best.vector[None])
        began = np.linalg.norm(faulty, axis=1).max() > ONSET * fit_run(predictor).distances.max()
        if began or not whole.found:
            predictor.count_only(later)
            return replace(late, since=onset if began else None)
    predictor.count_only(everything)
    return None


def _has_stuck_joint(predictor: Predictor, diagnosis: RunDiagnosis) -> bool:
    """Enough friction explains a joint that does not move at all, but so does anything that holds it."""
    if diagnosis.explained and any(one.fault.cause.parameter == "acceleration_limit" for one in diagnosis.found):
        return False  # A joint cannot follow quick, small steps under a low limit.
    gaps = np.abs(predictor.predict(diagnosis.sound.vector[None])[..., 0] - predictor.measured)
    return any(
        rows.any() and np.ptp(measured[rows]) < STILL_JOINT < gap[rows].max() / 4
        for measured, gap, rows in zip(predictor.measured, gaps, predictor.counted, strict=True)
    )


def _usual_misfit(predictor: Predictor, fit: RunFit) -> float:
    """One that a short collision leaves alone."""
    errors = np.abs(predictor.predict(fit.vector[None])[..., 0] - predictor.measured)
    return sum(float(np.median(own[rows])) for own, rows in zip(errors, predictor.counted, strict=True) if rows.any())


def _collisions(predictor: Predictor, fit: RunFit) -> list[tuple[int, Flaw]]:
    """For each log, the first time that a joint stayed well short of where that robot's would be."""
    error = WALKING_ERROR if predictor.on_feet else float(predictor.errors.mean())
    predicted = np.where(predictor.counted, predictor.predict(fit.vector[None])[..., 0], np.nan)
    first: dict[int, Flaw] = {}
    for stretch, rows in zip(predictor.stretches, predictor.slices, strict=True):
        if flaws := stretch.collisions(predicted[:, rows].T, error):
            first.setdefault(stretch.parent, min(flaws, key=lambda flaw: flaw.start))
    return list(first.items())


def _before(predictor: Predictor, collisions: Sequence[tuple[int, Flaw]]) -> Array:
    """Shape (joints, rows): the readings that no collision has touched."""
    clear = np.ones(predictor.counted.shape, bool)
    for parent, flaw in collisions:
        early = np.where(np.array(predictor.params.robot.joint_names) == flaw.joint, BEFORE_COLLISION, 0.0)
        for stretch, rows in zip(predictor.stretches, predictor.slices, strict=True):
            if stretch.parent == parent:
                clear[:, rows] = stretch.start + stretch.log.t < flaw.start - early[:, None]
    return clear
