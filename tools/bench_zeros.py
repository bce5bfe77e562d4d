"""Measures the zeros of badly calibrated emulated arms, and holds them against the truth.

python tools/bench_zeros.py [--arms 40] [--first-seed 1000] [--leans-only]
"""

import argparse
import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from robot_bridge import api
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.errors import BridgeError
from robot_bridge.identify.fit.zero_frame import ZeroFrame
from robot_bridge.logs.reader import read_recording
from robot_bridge.profile.profile import MeasuredZero

MEASURED = ("shoulder_lift", "elbow_flex")
MOST_SHORT = {"shoulder_pan": 0.9, "shoulder_lift": 0.87, "elbow_flex": 0.85, "wrist_flex": 0.87}  # rad
# An arm that rests further than this outside its sweep is refused before it moves, and would show nothing here.
RESTS_AT, SHORT_AT_REST = {"shoulder_lift": "low", "elbow_flex": "high"}, 0.25
PAST_THE_LEANS = 0.2  # Share of the motion.


class Trial(NamedTuple):
    """One arm. `moving` and `afterwards` have a row of error and bound, in degrees, for each measured zero."""

    ending: str
    touches: int
    moving: list[tuple[float, float]]
    afterwards: list[tuple[float, float]]


def arm_url(seed: int) -> str:
    """Sweeps that fall short at either end, and a payload, play, friction and cables that nobody states."""
    rng = np.random.default_rng(seed)
    settings = {
        "seed": seed,
        "supply": (5, 12)[seed % 2],
        "payload": rng.choice([0, 0.04, 0.1]),
        "mass": rng.uniform(0.9, 1.1),
        "backlash": rng.uniform(0, 0.02),
        "load_friction": rng.uniform(0.05, 0.4),
        "wrist_roll.held_at": rng.uniform(-1.6, 1.6),
    }
    for joint, most in MOST_SHORT.items():
        end = rng.choice(["low", "high"])
        settings[f"{joint}.short_{end}"] = rng.uniform(0, SHORT_AT_REST if end == RESTS_AT.get(joint) else most)
        settings[f"{joint}.torque_bias"] = rng.normal(0, 0.02)
    return "sim://so101?" + "&".join(f"{name}={value:.6g}" for name, value in settings.items())


def try_arm(seed: int, leans_only: bool) -> Trial:
    def progress(stage: str, done: float) -> None:
        if leans_only and stage == "Recording" and done > PAST_THE_LEANS:
            raise KeyboardInterrupt

    def against_truth(zeros: dict[str, MeasuredZero]) -> list[tuple[float, float]]:
        true = dict(zip(log.robot.joint_names, truth.zero_errors, strict=True))
        return [(np.degrees(zero.offset - true[joint]), np.degrees(zero.bound)) for joint, zero in zeros.items()]

    emulator = Emulator.from_url(arm_url(seed))
    with TemporaryDirectory() as folder:
        try:
            result = api.record(emulator, out=Path(folder, "arm.mcap"), progress=progress)
        except BridgeError as error:
            return Trial(f"refused: {str(error).splitlines()[0]}", 0, [], [])
        log, truth = read_recording(result.path).log(), emulator.truth()
    as_planned = result.stop_reason == ("interrupted" if leans_only else "finished")
    ending = "finished" if as_planned else f"{result.stop_reason}: {result.message.splitlines()[0]}"
    touches = truth.table_hits + truth.self_hits
    return Trial(ending, touches, against_truth(result.zeros), against_truth(ZeroFrame.of([log]).zeros))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arms", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--leans-only", action="store_true", help="stop soon after the zeros are measured")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    trials = []
    for seed in range(options.first_seed, options.first_seed + options.arms):
        trials.append(trial := try_arm(seed, options.leans_only))
        missed = any(abs(error) > bound for error, bound in trial.moving + trial.afterwards)
        if trial.ending != "finished" or trial.touches or missed or len(trial.moving) < len(MEASURED):
            print(f"{seed}: {trial.ending}, {trial.touches} touches, {np.round(trial.moving, 1).tolist()}")
    finished, touched = sum(t.ending == "finished" for t in trials), sum(t.touches > 0 for t in trials)
    print(f"{len(trials)} arms: {finished} finished, {touched} touched the table or themselves")
    for when in ("moving", "afterwards"):
        errors, bounds = np.abs([row for trial in trials for row in getattr(trial, when)]).reshape(-1, 2).T
        print(
            f"{when}: {len(errors)} zeros, {(errors <= bounds).sum()} within their bounds; "
            f"error {np.sqrt(np.mean(errors**2)):.1f}° RMS, at most {errors.max():.1f}°; "
            f"bound {np.median(bounds):.1f}° median, at most {bounds.max():.1f}°"
        )


if __name__ == "__main__":
    main()
