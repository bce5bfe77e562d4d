"""The half of `identify` that needs a simulator: fit and score."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from robot_bridge.export.actuators import model_spec
from robot_bridge.identify.fit.meaning import UNEXPLAINED
from robot_bridge.identify.fit.pipeline import Fit, fit_logs
from robot_bridge.identify.fit.plausibility import widened
from robot_bridge.identify.fit.remarks import fits_poorly, remarks
from robot_bridge.identify.fit.scoring import envelope, score_pieces
from robot_bridge.identify.fit.screening import Flaw
from robot_bridge.identify.fit.zero_frame import ZeroFrame
from robot_bridge.logs.log import Log
from robot_bridge.physics.replay import as_logged, replay_logs, replay_mjcf
from robot_bridge.physics.scene import scene_spec
from robot_bridge.profile.profile import Profile
from robot_bridge.profile.ranges import Ranges, all_ranges
from robot_bridge.report.identification import HeldOut, report_text
from robot_bridge.robot.mjcf import compile_spec
from robot_bridge.types import Progress

EXACT_MASS_SPREAD = 0.1  # Of the usual allowance: even weighed links have uncertain centres.
STAGE = "Scoring on held-out motion"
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


def fit_and_score(
    logs: Sequence[Log], variant: str | None, exact_masses: bool, previous: Profile | None, progress: Progress
) -> Fitted:
    """Fit `logs` at the robot's true angles, and give the profile in the frame of the owner's calibration."""
    frame = ZeroFrame.of(logs)
    logs = frame.corrected(logs)
    fit = fit_logs(logs, variant=variant, mass_spread=EXACT_MASS_SPREAD if exact_masses else 1, progress=progress)
    profile, held_out = _scored(fit, progress)
    spec = model_spec(profile, latency=profile.loop_latency.value)
    compile_spec(spec)
    profile = frame.restored(profile)
    profile = profile.model_copy(update={"remarks": (*profile.remarks, *remarks(profile, logs, previous))})
    flaws = [*fit.flaws, *_held_out_collisions(fit, profile, held_out)]
    return Fitted(profile, all_ranges(profile), spec.to_xml(), held_out, flaws)


def _scored(fit: Fit, progress: Progress) -> tuple[Profile, HeldOut]:
    progress(STAGE, 0.0)
    profile, params = fit.profile, fit.profile.params()
    logs = [piece.log for piece in fit.held_out]
    payloads = {log.payload for log in logs}
    predictions = {"law": replay_logs([as_logged(params, log, payload=len(payloads) > 1) for log in logs], logs)}
    specs = {str(form): model_spec(profile, form, "free") for form in profile.forms}
    for done, (name, spec) in enumerate((specs | {"stock": scene_spec(params.robot, "free")}).items(), 1):
        progress(STAGE, done / STEPS)
        predictions[name] = replay_mjcf(spec, logs, params)
    scores = {name: score_pieces(fit.held_out, predicted) for name, predicted in predictions.items()}
    profile = profile.model_copy(update={"scores": scores})
    if fits_poorly(profile) and all(log.stop_reason is None for log in logs):
        profile = widened(profile, UNEXPLAINED)  # Another tool's log may hold a fault that no check has found.
    summary, bands = envelope(profile, fit.held_out)
    progress(STAGE, 1.0)
    return profile.model_copy(update={"envelope": summary}), HeldOut(fit.held_out, predictions, bands)


def _held_out_collisions(fit: Fit, profile: Profile, held_out: HeldOut) -> Iterator[Flaw]:
    typical = math.radians(profile.scores["law"].mae_deg)
    for piece, prediction in zip(held_out.pieces, held_out.predictions["law"], strict=True):
        yield from piece.without(flaw for flaw in fit.flaws if flaw.kind == "clamped goal").collisions(
            prediction, typical
        )
