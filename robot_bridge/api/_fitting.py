"""The half of `identify` that needs a simulator: fit and score."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from robot_bridge.errors import InputError
from robot_bridge.export.actuators import model_spec
from robot_bridge.identify.fit.meaning import UNEXPLAINED
from robot_bridge.identify.fit.pipeline import Fit, fit_logs
from robot_bridge.identify.fit.plausibility import widened
from robot_bridge.identify.fit.remarks import fits_poorly, remarks
from robot_bridge.identify.fit.scoring import envelope, score_pieces
from robot_bridge.identify.fit.screening import Flaw
from robot_bridge.identify.fit.segments import Piece
from robot_bridge.identify.fit.zero_frame import ZeroFrame
from robot_bridge.identify.walk.footing import is_on_its_feet
from robot_bridge.identify.walk.summary import describe_walk
from robot_bridge.logs.log import Log
from robot_bridge.physics.replay import as_logged, replay_logs, replay_mjcf
from robot_bridge.physics.scene import COARSE_TIMESTEP, Scene, scene_spec
from robot_bridge.profile.profile import Profile, Score
from robot_bridge.profile.ranges import Ranges, all_ranges
from robot_bridge.report.identification import HeldOut, report_text
from robot_bridge.robot.mjcf import compile_spec
from robot_bridge.types import Array, Progress, no_progress

if TYPE_CHECKING:
    from robot_bridge.api._identify import FitConfig
    from robot_bridge.identify.walk.replay import FloorReplay

EXACT_MASS_SPREAD = 0.1  # Of the usual allowance: even weighed links have uncertain centres.
STAGE = "Scoring on motion that the fit did not see"
STEPS = 5  # The law, three MJCFs and the ranges.


@dataclass(frozen=True)
class Fitted:
    """A scored fit, and all that its files are made from."""

    profile: Profile
    ranges: Ranges
    model_xml: str
    held_out: HeldOut
    flaws: list[Flaw]

    def report(self) -> str:
        """The page of HTML."""
        return report_text(self.profile, self.held_out, self.flaws)


def fit_and_score(logs: Sequence[Log], config: "FitConfig", progress: Progress) -> Fitted:
    """Fit `logs` at the robot's true angles, and give the profile in the frame of the owner's calibration."""
    frame = ZeroFrame.of(logs)
    logs = [replace(log, on_its_feet=is_on_its_feet(log)) for log in frame.corrected(logs)]
    fit = _fit(logs, config, progress)
    profile, held_out = _scored(fit, progress)
    spec = model_spec(profile, latency=profile.loop_latency.value)
    compile_spec(spec)
    profile = frame.restored(profile)
    profile = profile.model_copy(update={"remarks": (*profile.remarks, *remarks(profile, logs, config.previous))})
    flaws = [*fit.flaws, *_held_out_collisions(fit, profile, held_out)]
    return Fitted(profile, all_ranges(profile), spec.to_xml(), held_out, flaws)


def _fit(logs: Sequence[Log], config: "FitConfig", progress: Progress) -> Fit:
    mass_spread = EXACT_MASS_SPREAD if config.exact_masses else 1
    if walks := [log for log in logs if log.on_its_feet]:
        from robot_bridge.identify.walk.pipeline import fit_walks  # SciPy is slow to import, and only a walk needs it.

        on_stand = [log for log in logs if not log.on_its_feet]
        return fit_walks(
            walks, on_stand, variant=config.variant, mass_spread=mass_spread, weight=config.weight, progress=progress
        )
    if config.weight:
        raise InputError("`weight` serves the fit of a walk, and none of the logs is one.\nLeave it out.")
    return fit_logs(logs, variant=config.variant, mass_spread=mass_spread, progress=progress)


def _scored(fit: Fit, progress: Progress) -> tuple[Profile, HeldOut]:
    """Motion off the floor gives the scores if there is any, since it shows the servos alone."""
    progress(STAGE, 0.0)
    profile, params = fit.profile, fit.profile.params()
    steps = [piece for piece in fit.held_out if piece.log.on_its_feet]
    pieces = [piece for piece in fit.held_out if not piece.log.on_its_feet] or steps
    floor = None
    if steps:
        from robot_bridge.identify.walk.replay import FloorReplay

        floor = FloorReplay([piece.log for piece in steps], params)
    own_floor = floor if pieces is steps else None
    predictions = _predictions(profile, pieces, own_floor, progress)
    profile = profile.model_copy(update={"scores": _scores(pieces, predictions)})
    if floor:
        walking = predictions if own_floor else _predictions(profile, steps, floor, no_progress)
        notes = (*profile.provenance.notes, *describe_walk(profile, _scores(steps, walking)))
        profile = profile.model_copy(update={"provenance": profile.provenance.model_copy(update={"notes": notes})})
    if fits_poorly(profile) and all(piece.log.stop_reason is None for piece in pieces):
        profile = widened(profile, UNEXPLAINED)  # Another tool's log may hold a fault that no check has found.
    replay = own_floor.by_law if own_floor else partial(replay_logs, timestep=COARSE_TIMESTEP)
    summary, bands = envelope(profile, pieces, replay)
    progress(STAGE, 1.0)
    return profile.model_copy(update={"envelope": summary}), HeldOut(pieces, predictions, bands)


def _predictions(
    profile: Profile, pieces: Sequence[Piece], floor: "FloorReplay | None", progress: Progress
) -> dict[str, list[Array]]:
    params, logs = profile.params(), [piece.log for piece in pieces]
    payloads = {log.payload for log in logs}
    robots = [as_logged(params, log, payload=len(payloads) > 1) for log in logs]
    predictions = {"law": (floor.by_law if floor else replay_logs)(robots, logs)}
    scene: Scene = "ground" if floor else "free"
    specs = {str(form): model_spec(profile, form, scene) for form in profile.forms}
    for done, (name, spec) in enumerate((specs | {"stock": scene_spec(params.robot, scene)}).items(), 1):
        progress(STAGE, done / STEPS)
        predictions[name] = floor.by_mjcf(spec, logs) if floor else replay_mjcf(spec, logs, params)
    return predictions


def _scores(pieces: Sequence[Piece], predictions: Mapping[str, Sequence[Array]]) -> dict[str, Score]:
    driven = [piece.driven() for piece in pieces]  # An MJCF actuator cannot go limp.
    return {name: score_pieces(pieces if name == "law" else driven, found) for name, found in predictions.items()}


def _held_out_collisions(fit: Fit, profile: Profile, held_out: HeldOut) -> Iterator[Flaw]:
    typical = math.radians(profile.scores["law"].mae_deg)
    for piece, prediction in zip(held_out.pieces, held_out.predictions["law"], strict=True):
        if not piece.log.on_its_feet:
            unclamped = piece.without(flaw for flaw in fit.flaws if flaw.kind == "clamped goal")
            yield from unclamped.collisions(prediction, typical)
