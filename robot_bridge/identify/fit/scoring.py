"""Scores predictions that were made from goals and a first pose alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from robot_bridge.identify.fit.segments import Piece
from robot_bridge.logs.log import Log
from robot_bridge.physics.replay import as_logged, replay_logs
from robot_bridge.profile.profile import Envelope, Profile, Score
from robot_bridge.profile.ranges import ranges_for
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.sampling import draw_units
from robot_bridge.robot.description import Robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT
from robot_bridge.types import Array

ENVELOPE_ROBOTS = 12
ENVELOPE_SECONDS = 16.0
SCORED_JOINT_SECONDS = 550.0  # Scoring in coupled MuJoCo costs more than fitting, so long logs are sampled.


def scored_joints(robot: Robot) -> Array:
    """Grippers stay out of the overall error: what they hold is not in the model."""
    arm = ~robot.is_gripper
    return arm if arm.any() else ~arm


def score(robot: Robot, errors: Sequence[Array]) -> Score:
    """Pooled over the joints of each motion, then averaged over motions. NaN marks a reading that does not count."""

    def mean(values: Array) -> float:
        return float(values[np.isfinite(values)].mean()) if np.isfinite(values).any() else 0.0

    degrees = [np.degrees(error) for error in errors]
    arm = scored_joints(robot)
    return Score(
        rms_deg=float(np.mean([mean(error[:, arm] ** 2) ** 0.5 for error in degrees])),
        mae_deg=float(np.mean([mean(np.abs(error[:, arm])) for error in degrees])),
        joints_rms_deg={
            joint: float(np.mean([mean(error[:, j] ** 2) ** 0.5 for error in degrees]))
            for j, joint in enumerate(robot.joint_names)
        },
    )


def evenly_spaced(pieces: Sequence[Piece], seconds: float) -> list[int]:
    """Indices of pieces from all through the list that last about `seconds` together."""
    count = int(np.clip(round(seconds / np.mean([piece.log.t[-1] for piece in pieces])), 1, len(pieces)))
    return [int((k + 0.5) * len(pieces) / count) for k in range(count)]


def score_pieces(pieces: Sequence[Piece], predictions: Sequence[Array]) -> Score:
    """The score of `predictions`, one for each piece, over the readings that count."""
    errors = [np.where(p.counted, guess - p.log.position, np.nan) for p, guess in zip(pieces, predictions, strict=True)]
    return score(pieces[0].log.robot, [error for error in errors if np.isfinite(error).any()] or errors)


@dataclass(frozen=True)
class Band:
    """The lowest and highest prediction of each reading of a piece, in rad."""

    low: Array
    high: Array


def envelope(
    profile: Profile,
    pieces: Sequence[Piece],
    replay: Callable[[Sequence[RobotParams], Sequence[Log]], list[Array]] = replay_logs,
) -> tuple[Envelope, dict[int, Band]]:
    """How much held-out motion lies among robots drawn from the ranges, and the band for each piece tried."""
    chosen = evenly_spaced(pieces, ENVELOPE_SECONDS)
    drawn = draw_units(profile.params(), ranges_for(profile), ENVELOPE_ROBOTS)
    logs = [pieces[index].log for index in chosen for _ in drawn]
    robots = [as_logged(params, log, payload=False) for params, log in zip(drawn * len(chosen), logs, strict=True)]
    predictions = replay(robots, logs)
    bands, inside, widths = {}, [], []
    for k, index in enumerate(chosen):
        piece, predicted = pieces[index], predictions[k * len(drawn) : (k + 1) * len(drawn)]
        bands[index] = band = Band(
            np.min(predicted, axis=0) - RADIANS_PER_COUNT, np.max(predicted, axis=0) + RADIANS_PER_COUNT
        )
        counted = piece.counted & scored_joints(piece.log.robot)
        inside.append(((piece.log.position >= band.low) & (piece.log.position <= band.high))[counted])
        widths.append((band.high - band.low)[counted])
    summary = Envelope(
        inside=float(np.concatenate(inside).mean()),
        width_deg=float(np.degrees(np.concatenate(widths).mean())),
        plants=len(drawn),
        seconds=float(sum(pieces[index].log.t[-1] for index in chosen)),
    )
    return summary, bands
