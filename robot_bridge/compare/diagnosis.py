"""Decides whether a run needs a fault to explain it, which one, and since when."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robot_bridge.compare import thresholds as limits
from robot_bridge.compare.fit import ROUNDS, Fault, RunFit, fit_run, last_fault_error, screen_faults
from robot_bridge.compare.prediction import Predictor
from robot_bridge.identify.fit.screening import Flaw
from robot_bridge.types import Array

FINALISTS = 4  # Faults that are fitted in full.
SEARCHES = 3  # One more than MAX_CAUSES, for a change that is too small to name.
FIRST_ROUNDS = 2  # Of a walker's fits, before its legs' strain is known.


class Finding(NamedTuple):
    """A fault that a fit has.

    Attributes:
        fault: Its cause and joint.
        vector: The fitted robot.
        error: The standard deviation of the parameter, or of its logarithm.
        evidence: By how much it lowers the cost, in σ².
        share: Of the squared misfit, what it removes.
    """

    fault: Fault
    vector: Array
    error: float
    evidence: float
    share: float


@dataclass(frozen=True, eq=False)
class RunDiagnosis:
    """What the fits say of the readings that were judged.

    Attributes:
        sound: The best robot inside the ranges.
        best: The best robot with the faults that were found.
        found: Those that are large enough to name.
        alternatives: Others that do nearly as well as the first.
        since: The row at which the faults began, if that was during the run.
        collisions: The first of each log that had one. What came after it is not judged.
    """

    sound: RunFit
    best: RunFit
    found: Sequence[Finding] = ()
    alternatives: Sequence[Finding] = ()
    since: int | None = None
    collisions: Sequence[tuple[int, Flaw]] = ()

    @property
    def is_in_doubt(self) -> bool:
        """Whether the first alternative is as likely as the first fault."""
        margins = [one.evidence - one.fault.handicap for one in (*self.found[:1], *self.alternatives[:1])]
        return len(margins) > 1 and margins[0] - margins[1] < limits.EVERY_JOINT / 2

    @property
    def explained(self) -> bool:
        """Whether what is left is no more than the model's own error allows."""
        return bool(self.best.distances.max() <= limits.ERROR_ALLOWANCE)


def diagnose(predictor: Predictor, blocked: bool) -> RunDiagnosis:
    """Judge the readings that `predictor` counts. It is left counting those on which the answer rests.

    Args:
        predictor: Of the run.
        blocked: Whether `run` stopped because a joint was blocked, which no fault of a servo may then explain.
    """
    everything = predictor.counted
    whole = _search(predictor)
    diagnosis = _from_its_onset(predictor, whole) or whole
    if not (blocked or _collisions(predictor, diagnosis.best) or _has_stuck_joint(predictor, diagnosis)):
        return _without_doubtful(diagnosis)
    trusted = not blocked and not _has_stuck_joint(predictor, diagnosis)
    predictor.count_only(everything)
    free = min([whole.sound, *([whole.best] if trusted else [])], key=lambda fit: _usual_misfit(predictor, fit))
    collisions = _collisions(predictor, free)
    predictor.count_only(everything & _before(predictor, collisions))
    return replace(_without_doubtful(_search(predictor, limits.SECOND_EVIDENCE)), collisions=collisions)


def _search(predictor: Predictor, evidence: float = limits.EVIDENCE) -> RunDiagnosis:
    place = None
    gross: list[RunFit] = []
    if predictor.on_feet:
        rough = fit_run(predictor, rounds=FIRST_ROUNDS)
        # A gross fault drags the sound fit far off, so it is looked for from the middle of the ranges.
        faulty = _finalists(predictor, fit_run(predictor, rounds=0), FIRST_ROUNDS, limits.GROSS)[:1]
        gross = [fit for fit in faulty if rough.cost - fit.cost > limits.GROSS]
        predictor.settle((*gross, rough)[0].vector)
        place = rough.place
    sound = fit_run(predictor, place=place)
    diagnosis = RunDiagnosis(sound, sound)
    for _ in range(SEARCHES):
        before, needed = diagnosis.best, limits.SECOND_EVIDENCE if diagnosis.found else evidence
        fits = _finalists(predictor, before, ROUNDS, needed)
        if gross and before is sound and _key(gross[0].faults[0]) not in {_key(fit.faults[0]) for fit in fits}:
            fits.append(fit_run(predictor, gross[0].faults, gross[0].place))
        if not fits:
            break
        fits.sort(key=lambda fit: _handicapped(fit) - limits.CLOSE * _is_large(predictor, fit))
        # A fault's fit may come upon a better place in the ranges, which is no evidence for the fault.
        before = min(before, fit_run(predictor, before.faults, fits[0].place, FIRST_ROUNDS), key=lambda fit: fit.cost)
        if before.cost - _handicapped(fits[0]) < needed:
            break
        diagnosis = _with_best(predictor, diagnosis, before, fits)
        if len(diagnosis.found) == limits.MAX_CAUSES:
            break
    return replace(diagnosis, found=[one._replace(vector=diagnosis.best.vector) for one in diagnosis.found])


def _finalists(predictor: Predictor, fit: RunFit, rounds: int, needed: float) -> list[RunFit]:
    """`fit` with one more fault, for the likeliest few that differ in joint or parameter, best first."""
    had = set(map(_key, fit.faults))
    screened = screen_faults(predictor, fit)
    chosen: dict[tuple[str, str | None], list[Fault]] = {}
    for gain, fault in screened:
        key = _key(fault)
        promising = gain > max(needed / 2, screened[0][0] / 4)
        if promising and not had & {key, (fault.cause.parameter, None)} and (key in chosen or len(chosen) < FINALISTS):
            chosen.setdefault(key, []).append(fault)
    # Of one parameter's variants, the first is the likeliest, and the second is there in case the slopes misled.
    fits = [
        min((fit_run(predictor, [*fit.faults, one], fit.place, rounds) for one in variants[:2]), key=_handicapped)
        for variants in chosen.values()
    ]
    return sorted(fits, key=_handicapped)


def _key(fault: Fault) -> tuple[str, str | None]:
    return fault.cause.parameter, fault.joint


def _handicapped(fit: RunFit) -> float:
    return fit.cost + fit.faults[-1].handicap


def _with_best(predictor: Predictor, diagnosis: RunDiagnosis, before: RunFit, fits: Sequence[RunFit]) -> RunDiagnosis:
    def finding(fit: RunFit) -> Finding:
        share = 1 - np.square(fit.distances).sum() / np.square(before.distances).sum()
        error = last_fault_error(predictor, fit)
        return Finding(fit.faults[-1], fit.vector, error, before.cost - fit.cost, max(float(share), 0.0))

    best, *others = fits
    if not _is_large(predictor, best):
        return replace(diagnosis, best=best)
    found = finding(best)
    nearly = min(limits.NEARLY_AS_GOOD * found.evidence, found.evidence - limits.CLOSE)
    close = [finding(fit) for fit in others if before.cost - _handicapped(fit) > nearly and _is_large(predictor, fit)]
    alternatives = diagnosis.alternatives if diagnosis.found else close[: limits.MAX_ALTERNATIVES]
    return replace(diagnosis, best=best, found=[*diagnosis.found, found], alternatives=alternatives)


def _is_large(predictor: Predictor, fit: RunFit) -> bool:
    unknowns, (cause, joint, _) = predictor.unknowns, fit.faults[-1]
    value, usual = (unknowns.mean(vector, cause.parameter, joint) for vector in (fit.vector, unknowns.middle))
    return cause.matters(value, usual) and not unknowns.is_in_range(fit.vector, cause.parameter, joint)


def _without_doubtful(diagnosis: RunDiagnosis) -> RunDiagnosis:
    """A fault that leaves much unexplained may only be imitating something that the model lacks."""
    left = np.square(diagnosis.best.distances).sum() / max(np.square(diagnosis.sound.distances).sum(), 1e-12)
    if diagnosis.explained:
        return diagnosis
    if 1 - left >= limits.MOSTLY:
        return replace(diagnosis, found=diagnosis.found[:1])
    return RunDiagnosis(diagnosis.sound, diagnosis.sound)


def _from_its_onset(predictor: Predictor, whole: RunDiagnosis) -> RunDiagnosis | None:
    """The same for the end of the run alone, if its start needs no fault."""
    if whole.explained and not whole.found:
        return None
    everything, worst = predictor.counted, whole.sound.distances.argmax()
    counts = everything[worst, predictor.judged_rows]
    sizes = np.abs(whole.sound.misfit[worst, counts])
    change = int(np.cumsum(sizes - sizes.mean())[:-1].argmin()) + 1
    onset = int(predictor.judged_rows[counts][change])
    later = everything & (predictor.clock >= predictor.clock[onset] + limits.WARM_UP)
    shorter = min(predictor.seconds(later), predictor.seconds(everything & ~later))
    if shorter < limits.SHORTEST_FAULT - limits.WARM_UP or sizes[change:].mean() < limits.ONSET * sizes[:change].mean():
        return None
    predictor.count_only(later)
    late = _search(predictor)
    if late.found and late.explained:
        # A fault also hides while the motion does not stir it, and then it does the start no harm.
        predictor.count_only(everything & (predictor.clock < predictor.clock[onset]))
        faulty = predictor.misfit(late.best.vector[None])
        began = np.linalg.norm(faulty, axis=1).max() > limits.ONSET * fit_run(predictor).distances.max()
        if began or not whole.found:
            predictor.count_only(later)
            return replace(late, since=onset if began else None)
    predictor.count_only(everything)
    return None


def _has_stuck_joint(predictor: Predictor, diagnosis: RunDiagnosis) -> bool:
    """Enough friction explains a joint that does not move at all, but so does anything that holds it."""
    predicted = predictor.predict(diagnosis.sound.vector[None])[..., 0]
    return any(
        rows.any() and np.ptp(measured[rows]) < limits.STILL_JOINT < np.ptp(free[rows]) / 4
        for measured, free, rows in zip(predictor.measured, predicted, predictor.counted, strict=True)
    )


def _usual_misfit(predictor: Predictor, fit: RunFit) -> float:
    """One that a short collision leaves alone."""
    errors = np.abs(predictor.predict(fit.vector[None])[..., 0] - predictor.measured)
    return sum(float(np.median(own[rows])) for own, rows in zip(errors, predictor.counted, strict=True) if rows.any())


def _collisions(predictor: Predictor, fit: RunFit) -> list[tuple[int, Flaw]]:
    """For each log, the first time that a joint stayed well short of where that robot's would be."""
    error = limits.WALKING_ERROR if predictor.on_feet else float(predictor.errors.mean())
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
        early = np.where(np.array(predictor.params.robot.joint_names) == flaw.joint, limits.BEFORE_COLLISION, 0.0)
        for stretch, rows in zip(predictor.stretches, predictor.slices, strict=True):
            if stretch.parent == parent:
                clear[:, rows] = stretch.start + stretch.log.t < flaw.start - early[:, None]
    return clear
