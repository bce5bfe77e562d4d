"""The identification report: the answer first, then the parameters, then the traces behind them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from robot_bridge.identify.fit.remarks import DETERMINED_BY, fits_poorly
from robot_bridge.identify.fit.scoring import Band
from robot_bridge.identify.fit.screening import Flaw
from robot_bridge.identify.fit.segments import Piece
from robot_bridge.profile.parameters import CORE_PARAMETERS, SERVO_PARAMETERS
from robot_bridge.profile.profile import Profile
from robot_bridge.report import plots
from robot_bridge.report.page import page_text
from robot_bridge.types import Array

MODELS = {
    "stock": ("stock model", plots.ORANGE),
    "mjcf": ("model.xml", plots.GREEN),
    "law": ("full servo model", plots.BLUE),
}
SHOWN_FIRST = (*CORE_PARAMETERS, "output_torque")
UNITS = {name: parameter.unit for name, parameter in SERVO_PARAMETERS.items()} | {"output_torque": "N m"}
MEANINGS = {name: parameter.meaning for name, parameter in SERVO_PARAMETERS.items()}
MEANINGS["output_torque"] = "the heaviest load that the shaft can lift"
MOST_PIECES, MOST_FLAWS = 12, 60
STEP_SIZE, STEP_SECONDS = 0.05, 0.3
PAUSE = 0.5  # s drawn between pieces


@dataclass(frozen=True)
class HeldOut:
    """Motion that the fit did not see, with each model's prediction of each piece."""

    pieces: Sequence[Piece]
    predictions: Mapping[str, Sequence[Array]]
    bands: Mapping[int, Band]


def report_text(profile: Profile, held_out: HeldOut, flaws: Sequence[Flaw]) -> str:
    """The page for a scored profile. `flaws` are what was kept out of its fit."""
    robot = profile.description()
    others = [name for name in SERVO_PARAMETERS if name not in SHOWN_FIRST]
    undetermined = {
        parameter: joints
        for parameter in DETERMINED_BY
        if (joints := [j for j, e in profile.joints.items() if e[parameter].source == "prior" and e[parameter].high])
    }
    shown = _shown_pieces(held_out)
    return page_text(
        "identification.html.j2",
        profile=profile,
        robot=robot,
        advice=_advice(profile),
        usable=_is_usable(profile),
        core=SHOWN_FIRST,
        others=[name for name in others if any(joint[name].high for joint in profile.joints.values())],
        units=UNITS,
        meanings=MEANINGS,
        undetermined=[(name, ", ".join(joints), DETERMINED_BY[name]) for name, joints in undetermined.items()],
        traces=_traces(held_out, shown, flaws, errors=False),
        errors=_traces(held_out, shown, flaws, errors=True),
        shown=len(shown),
        pieces=len(held_out.pieces),
        steps=list(_step_responses(held_out)),
        flaws=sorted(flaws, key=lambda flaw: flaw.start - flaw.end)[:MOST_FLAWS],
        flaw_count=len(flaws),
    )


def _is_usable(profile: Profile) -> bool:
    return profile.scores["law"].rms_deg < profile.scores["stock"].rms_deg and not fits_poorly(profile)


def _advice(profile: Profile) -> str:
    ours, stock = (profile.scores[name].rms_deg for name in ("law", "stock"))
    if not _is_usable(profile):
        return f"Do not train on this profile yet: it is {ours:.2f}° off your robot, and the stock model {stock:.2f}°"
    return f"Simulate with this profile: it is {ours:.2f}° off your robot, where the stock model is {stock:.2f}° off"


def _shown_pieces(held_out: HeldOut) -> list[int]:
    spread = np.linspace(0, len(held_out.pieces) - 1, max(MOST_PIECES - len(held_out.bands), 2)).round().astype(int)
    return sorted({*held_out.bands, *spread.tolist()})


def _traces(held_out: HeldOut, shown: Sequence[int], flaws: Sequence[Flaw], *, errors: bool) -> plots.Figure:
    """The pieces end to end, a panel for each joint."""
    pieces = [held_out.pieces[index] for index in shown]
    starts = np.cumsum([0, *(piece.log.t[-1] + PAUSE for piece in pieces)])
    t = np.concatenate([np.r_[p.log.t, p.log.t[-1]] + start for p, start in zip(pieces, starts, strict=False)])

    def joined(parts: Sequence[Array]) -> Array:
        return np.degrees(np.concatenate([np.vstack([part, np.nan * part[:1]]) for part in parts]))

    measured, goal = joined([p.log.position for p in pieces]), joined([p.log.goal for p in pieces])
    models = {model: joined([held_out.predictions[model][index] for index in shown]) for model in MODELS}
    panels, shaded = {}, {}
    for j, joint in enumerate(pieces[0].log.robot.joint_names):
        traces = []
        if not errors:
            traces += [
                plots.band(piece.log.t + start, np.degrees(band.low[:, j]), np.degrees(band.high[:, j]), "ranges")
                for index, piece, start in zip(shown, pieces, starts, strict=False)
                if (band := held_out.bands.get(index))
            ]
            traces.append(plots.line(t, goal[:, j], "goal", plots.GREY, dash="dot"))
        base = measured[:, j] if errors else 0
        traces += [plots.line(t, models[model][:, j] - base, *style) for model, style in MODELS.items()]
        if not errors:
            traces.append(plots.line(t, measured[:, j], "measured", plots.INK))
        panels[f"{joint}, °"] = traces
        shaded[f"{joint}, °"] = [
            (start + max(flaw.start - piece.start, 0), start + min(flaw.end - piece.start, piece.log.t[-1]), flaw.kind)
            for piece, start in zip(pieces, starts, strict=False)
            for flaw in flaws
            if (flaw.log, flaw.joint) == (piece.log.name, joint)
            and flaw.end > piece.start > flaw.start - piece.log.t[-1]
        ]
    return plots.stacked(
        panels, x="motion that the fit did not see, s", shaded=shaded, panel_height=150 if len(panels) > 1 else 320
    )


def _step_responses(held_out: HeldOut) -> Iterator[tuple[str, plots.Figure]]:
    """For each joint, the largest step of the goal that is then held."""
    for j, joint in enumerate(held_out.pieces[0].log.robot.joint_names):
        steps = []
        for index, piece in enumerate(held_out.pieces):
            t, jumps = piece.log.t, np.abs(np.diff(piece.log.goal[:, j]))
            changes = np.flatnonzero(jumps)
            held = np.diff(t[changes], append=t[-1])
            usable = (jumps[changes] > STEP_SIZE) & (held > STEP_SECONDS) & piece.counted[changes, j]
            steps += [
                (jumps[row], index, row, min(hold, 1)) for row, hold in zip(changes[usable], held[usable], strict=True)
            ]
        if not steps:
            continue
        _, index, row, hold = max(steps)
        log = held_out.pieces[index].log
        rows = (log.t > log.t[row] - 0.06) & (log.t <= log.t[row] + hold)
        t = 1000 * (log.t[rows] - log.goal_t[row + 1])
        traces = [plots.line(t, np.degrees(log.goal[rows, j]), "goal", plots.GREY, dash="dot")]
        traces += [plots.line(t, np.degrees(held_out.predictions[m][index][rows, j]), *s) for m, s in MODELS.items()]
        traces.append(plots.line(t, np.degrees(log.position[rows, j]), "measured", plots.INK))
        figure = plots.figure(traces, x="ms", y="degrees", height=260)
        figure["layout"]["showlegend"] = False
        yield joint, figure
