"""The half of `identify` that needs a simulator: fit, score, and write the files."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from robot_bridge.export.actuators import model_spec
from robot_bridge.files import write_atomically, write_document
from robot_bridge.identify.fit.pipeline import Fit, fit_logs
from robot_bridge.identify.fit.remarks import remarks
from robot_bridge.identify.fit.scoring import envelope, score_pieces
from robot_bridge.identify.fit.screening import Flaw
from robot_bridge.logs.log import Log
from robot_bridge.physics.replay import as_logged, replay_logs, replay_mjcf
from robot_bridge.physics.scene import compile_spec, scene_spec
from robot_bridge.profile.profile import Profile
from robot_bridge.profile.ranges import all_ranges
from robot_bridge.report.identification import HeldOut, write_report
from robot_bridge.types import Progress

EXACT_MASS_SPREAD = 0.1  # Of the usual allowance: even weighed links have uncertain centres.
STAGE = "Scoring on held-out motion"


def fit_and_write(
    logs: Sequence[Log],
    folder: Path,
    *,
    variant: str | None,
    exact_masses: bool,
    previous: Profile | None,
    progress: Progress,
) -> Profile:
    fit = fit_logs(logs, variant=variant, mass_spread=EXACT_MASS_SPREAD if exact_masses else 1, progress=progress)
    profile, held_out = _scored(fit, progress)
    profile = profile.model_copy(update={"remarks": remarks(profile, logs, previous)})

    spec = model_spec(profile, latency=profile.loop_latency.value)
    compile_spec(spec)
    write_document(folder / "profile.json", profile)
    write_document(folder / "ranges.json", all_ranges(profile))
    write_atomically(folder / "model.xml", spec.to_xml())
    write_report(folder / "report.html", profile, held_out, [*fit.flaws, *_held_out_collisions(fit, profile, held_out)])
    return profile


def _scored(fit: Fit, progress: Progress) -> tuple[Profile, HeldOut]:
    progress(STAGE, 0.0)
    profile, unit = fit.profile, fit.profile.unit()
    logs = [piece.log for piece in fit.held_out]
    payloads = {log.payload for log in logs}
    predictions = {"law": replay_logs([as_logged(unit, log, payload=len(payloads) > 1) for log in logs], logs)}
    specs = {str(form): model_spec(profile, form, "free") for form in profile.forms}
    for done, (name, spec) in enumerate((specs | {"stock": scene_spec(unit.robot, "free")}).items(), 1):
        progress(STAGE, done / 5)
        predictions[name] = replay_mjcf(spec, logs, unit)
    summary, bands = envelope(profile, fit.held_out)
    progress(STAGE, 1.0)
    scores = {name: score_pieces(fit.held_out, predicted) for name, predicted in predictions.items()}
    return profile.model_copy(update={"scores": scores, "envelope": summary}), HeldOut(fit.held_out, predictions, bands)


def _held_out_collisions(fit: Fit, profile: Profile, held_out: HeldOut) -> Iterator[Flaw]:
    typical = math.radians(profile.scores["law"].mae_deg)
    for piece, prediction in zip(held_out.pieces, held_out.predictions["law"], strict=True):
        yield from piece.without(flaw for flaw in fit.flaws if flaw.kind == "clamped goal").collisions(
            prediction, typical
        )
