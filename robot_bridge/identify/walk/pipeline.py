"""From logs of which some are walks to a profile."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from robot_bridge.identify.fit import forms, law_fit
from robot_bridge.identify.fit.estimates import repeats_of
from robot_bridge.identify.fit.pipeline import STAGE, Attempt, Fit, completed, counter, first_fit
from robot_bridge.identify.fit.plausibility import usual_stiffness, with_doubts
from robot_bridge.identify.fit.refusals import with_motion
from robot_bridge.identify.fit.scoring import evenly_spaced
from robot_bridge.identify.fit.screening import without_spikes
from robot_bridge.identify.fit.segments import Piece, split
from robot_bridge.identify.walk import solver
from robot_bridge.identify.walk.law_fit import fit_walking_law
from robot_bridge.identify.walk.loads import Walker
from robot_bridge.identify.walk.screening import fittable_walks
from robot_bridge.logs.log import Doubt, Log
from robot_bridge.types import Progress, no_progress

FITTED_SECONDS, SCORED_SECONDS = 60.0, 12.0  # More of a gait would only repeat itself.
# The centre's height is fitted too, but it takes up the accelerometer's errors and ends further off than the model's.
REPORTED = ("com_x", "com_y", "imu_roll", "imu_pitch", "imu_delay")
ODD_WEIGHT = 1.2  # The factor by which both the weight and the servos must be off, for the weight to be doubted.


def fit_walks(
    walks: Sequence[Log],
    on_stand: Sequence[Log] = (),
    *,
    variant: str | None = None,
    mass_spread: float = 1.0,
    weight: float | None = None,
    progress: Progress = no_progress,
) -> Fit:
    """As `fit_logs`, with the trunk and the IMU too. `weight` is the whole robot's in kg, if it was weighed."""
    progress(STAGE, 0.0)
    upright, notes = fittable_walks(walks)
    cleaned, spikes = zip(*map(without_spikes, with_motion(upright)), strict=True)
    fitted, held_out, gaps = split(cleaned)
    fitted, held_out = _at_most(fitted, FITTED_SECONDS), _at_most(held_out, SCORED_SECONDS)
    rounds = solver.PASSES * solver.ROUNDS + 2 * forms.ROUNDS
    advance = counter(progress, rounds + (law_fit.FIRST_ROUNDS + law_fit.LAST_ROUNDS if on_stand else 0))
    stand = first_fit(on_stand, variant, mass_spread, advance) if on_stand else None
    law = fit_walking_law(cleaned, fitted, stand.law if stand else None, variant, mass_spread, weight, advance)
    flaws = [*(flaw for found in spikes for flaw in found), *gaps]
    both = Attempt(list(cleaned), fitted, held_out, flaws, notes, law)
    if stand:
        both = Attempt(
            stand.logs + both.logs,
            stand.fitted + fitted,
            stand.held_out + held_out,
            stand.flaws + flaws,
            stand.notes + notes,
            law,
        )
    fit = completed(both, advance)
    progress(STAGE, 1.0)

    assert law.uncertainty is not None
    body = {name: law.uncertainty.estimate((name, "")) for name in REPORTED}
    found = {
        "world": {name: estimate for name, estimate in body.items() if estimate.source == "fitted"},
        "repeat_spread": repeats_of(stand.law) if stand else {},
    }
    doubts = list(_odd_weight(law, weight)) if weight else []
    return replace(fit, profile=with_doubts(fit.profile.model_copy(update=found), doubts))


def _odd_weight(law: law_fit.LawFit, weight: float) -> Iterator[Doubt]:
    """Every torque follows the stated weight, so a slip in it shows as servos that are off in the same way."""
    drawn = sum(Walker(law.start.robot).link_masses.values()) + law.start.world["payload"]
    stiffness = usual_stiffness(law)
    shared = min(weight / drawn, stiffness) if weight > drawn else min(drawn / weight, 1 / stiffness)
    if shared > ODD_WEIGHT:
        yield Doubt(
            f"At a `weight` of {weight:g} kg, where the model weighs {drawn:.2f} kg, the servos come out "
            f"{stiffness:.1f} times as strong as their type. Weigh the robot again, with its battery.",
            shared,
        )


def _at_most(pieces: Sequence[Piece], seconds: float) -> list[Piece]:
    return [pieces[index] for index in evenly_spaced(pieces, seconds)]
