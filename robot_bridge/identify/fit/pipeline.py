"""From logs to a profile."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from robot_bridge.identify.fit import forms, law_fit
from robot_bridge.identify.fit.balance import Moments
from robot_bridge.identify.fit.conventions import EVIDENT, in_our_convention, suspects
from robot_bridge.identify.fit.estimates import law_profile
from robot_bridge.identify.fit.meaning import reconciled
from robot_bridge.identify.fit.plausibility import (
    WEAKER_TYPE,
    check_possible,
    doubts_about,
    fit_error,
    seems_weaker_type,
    with_doubts,
)
from robot_bridge.identify.fit.refusals import with_motion
from robot_bridge.identify.fit.scoring import SCORED_JOINT_SECONDS, evenly_spaced
from robot_bridge.identify.fit.screening import Flaw, find_clamps, without_spikes
from robot_bridge.identify.fit.segments import Piece, split
from robot_bridge.logs.log import Log
from robot_bridge.profile.profile import Profile
from robot_bridge.types import Progress, no_progress

STAGE = "Fitting"
MOST_READINGS = 600_000  # More would narrow no interval, and each costs about 600 bytes.
# Shares to which another convention must cut a fit's error: to be taken, and for the next suspect to get a fit too.
CLEARLY_BETTER, PROMISING = 0.8, 0.88  # Sound real logs give 0.89 or more.
WEAKER_TYPE_NOTE = (
    "Nothing states the servo type. The arm droops as one with 7.4 V servos does, so it is fitted as that. "
    "Give `variant` and `supply` if you know them."
)


@dataclass(frozen=True)
class Fit:
    """What `fit_logs` found.

    Attributes:
        profile: Not yet scored. Its remarks are the doubts about the logs.
        held_out: Motion that the fit did not see, with the acceleration settings that were inferred from the rest.
        flaws: What was kept out of the fit.
    """

    profile: Profile
    held_out: list[Piece]
    flaws: list[Flaw]


class Attempt(NamedTuple):
    """The law, fitted to logs as they were reconciled, with what was held out or left out of that fit."""

    logs: list[Log]
    fitted: list[Piece]
    held_out: list[Piece]
    flaws: list[Flaw]
    notes: list[str]
    law: law_fit.LawFit


def fit_logs(
    logs: Sequence[Log], *, variant: str | None = None, mass_spread: float = 1.0, progress: Progress = no_progress
) -> Fit:
    """Fit the law and both MJCF forms. `mass_spread` scales how far link masses may be from the model's."""
    progress(STAGE, 0.0)
    advance = counter(progress, law_fit.FIRST_ROUNDS + law_fit.LAST_ROUNDS + 2 * forms.ROUNDS)
    fit = completed(first_fit(logs, variant, mass_spread, advance), advance)
    progress(STAGE, 1.0)
    return fit


def first_fit(logs: Sequence[Log], variant: str | None, mass_spread: float, advance: Callable[[], None]) -> Attempt:
    """The law alone, fitted to those of `logs` in which something moves."""
    moving = with_motion(logs)
    despiked, spikes = zip(*map(without_spikes, moving), strict=True)
    best = _best_attempt(despiked, variant, mass_spread, advance)
    still = [f"{log.name} has no motion, and was left out." for log in logs if log not in moving]
    flaws = [*(flaw for found in spikes for flaw in found), *best.flaws]
    return best._replace(flaws=flaws, notes=[*best.notes, *still])


def completed(best: Attempt, advance: Callable[[], None]) -> Fit:
    """The profile of a fitted law, with both MJCF forms."""
    cleaned, fitted, held_out, law = best.logs, best.fitted, best.held_out, best.law
    check_possible(law, cleaned)
    profile = law_profile(law, cleaned)
    params = profile.params()
    provenance = {
        "seconds_fitted": round(sum(float(piece.log.t[-1]) for piece in fitted), 1),
        "seconds_held_out": round(sum(float(piece.log.t[-1]) for piece in held_out), 1),
        "notes": (*profile.provenance.notes, *best.notes),
    }
    additions = {
        "forms": {
            form: forms.fit_form(form, params, profile.joints, cleaned[0].payload or 0.0, law.tracks, advance)
            for form in ("mjcf", "portable")
        },
        "provenance": profile.provenance.model_copy(update=provenance),
    }
    inferred = law.inference.by_log if law.inference else {}
    return Fit(
        with_doubts(profile.model_copy(update=additions), doubts_about(law, cleaned)),
        [_with_setting(piece, inferred.get(piece.parent)) for piece in held_out],
        [*best.flaws, *law.flaws],
    )


def _best_attempt(logs: Sequence[Log], variant: str | None, mass_spread: float, advance: Callable[[], None]) -> Attempt:
    """A real arm's friction blurs the quick account of gravity, so a convention that it only suspects gets a fit."""
    best = _attempt(logs, variant, mass_spread, advance)
    if logs[0].robot.kind != "arm" or any(log.stop_reason is not None for log in logs):
        return best
    found = suspects(Moments.of(logs))
    if not found or found[0].share < EVIDENT:  # An evident one has been undone already.
        return best
    error, rivals = fit_error(best.law), []
    for suspect in found:
        rivals.append(_attempt(in_our_convention(logs, suspect.convention), variant, mass_spread, lambda: None))
        if fit_error(rivals[0].law) > PROMISING * error:
            break
    rival = min(rivals, key=lambda attempt: fit_error(attempt.law))
    return rival if fit_error(rival.law) < CLEARLY_BETTER * error else best


def _attempt(logs: Sequence[Log], variant: str | None, mass_spread: float, advance: Callable[[], None]) -> Attempt:
    cleaned = reconciled(logs)
    fitted, held_out, gaps = split(cleaned)
    held_out = [held_out[k] for k in evenly_spaced(held_out, SCORED_JOINT_SECONDS / len(logs[0].robot.joints))]
    clamps = [flaw for log in cleaned for flaw in find_clamps(log)]
    fitted, notes = _within_memory(fitted)
    fitted = [piece.without(clamps) for piece in fitted]
    law = law_fit.fit_law(cleaned, fitted, variant, mass_spread, advance)
    if not (variant or any(log.variant or log.supply_voltage for log in cleaned)) and seems_weaker_type(law):
        law = law_fit.fit_law(cleaned, fitted, WEAKER_TYPE, mass_spread, lambda: None)
        notes = [WEAKER_TYPE_NOTE, *notes]
    return Attempt(cleaned, fitted, held_out, [*gaps, *clamps], notes, law)


def _within_memory(pieces: list[Piece]) -> tuple[list[Piece], list[str]]:
    """The pieces to fit, and a note if that is not all of them."""
    share = MOST_READINGS / sum(piece.counted.size for piece in pieces)
    if share >= 1:
        return pieces, []
    chosen = evenly_spaced(pieces, share * sum(piece.log.t[-1] for piece in pieces))
    return [pieces[k] for k in chosen], [f"The fit used an evenly spaced {share:.0%} of the motion, which is ample."]


def counter(progress: Progress, total: int) -> Callable[[], None]:
    counts = iter(range(1, total + 1))
    return lambda: progress(STAGE, next(counts) / total)


def _with_setting(piece: Piece, register: int | None) -> Piece:
    if register is None or piece.log.acceleration_recorded:
        return piece
    settings = tuple(joint.model_copy(update={"acceleration": register}) for joint in piece.log.settings)
    return replace(piece, log=replace(piece.log, settings=settings, acceleration_recorded=True))
