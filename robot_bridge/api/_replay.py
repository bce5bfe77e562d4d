"""`replay`: predict logs from their goals and first pose, and score that."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.identify.fit.scoring import score
from robot_bridge.identify.fit.screening import without_spikes
from robot_bridge.logs.load import load_logs
from robot_bridge.physics.replay import as_logged, replay_logs, replay_mjcf
from robot_bridge.physics.scene import scene_spec
from robot_bridge.profile.profile import Profile, Score, load_profile
from robot_bridge.report.spreadsheet import write_csv
from robot_bridge.types import Progress, StrPath, no_progress


class Replayed(Score):
    """Errors are pooled over each log's joints, grippers aside, and then averaged over the logs."""

    logs: dict[str, Score]
    spikes: int


def replay(
    profile: StrPath | Profile,
    logs: StrPath | Iterable[StrPath],
    *,
    model: StrPath | None = None,
    loads: StrPath | None = None,
    calibration: StrPath | None = None,
    units: str | None = None,
    csv: StrPath | None = None,
    notify: Callable[[str], None] = lambda message: None,
    progress: Progress = no_progress,
) -> Replayed:
    """Replay under the profile's full law or, given an MJCF as `model`, under that model's own actuators.

    `csv` is a folder for each log's predicted angles.
    """
    unit = load_profile(profile).unit()
    robot = unit.robot
    read = load_logs(logs, robot=robot, loads=loads, calibration=calibration, units=units, progress=progress)
    for note in dict.fromkeys(note for log in read for note in log.notes):
        notify(note)
    targets = [Path(csv, f"{log.name}.csv") for log in read] if csv is not None else []
    if clash := {path.resolve() for path in targets} & {Path(log.source).resolve() for log in read}:
        raise InputError(f"the predictions would replace the log {clash.pop()}.\nGive --csv another folder.")

    if model is None:
        predictions = replay_logs([as_logged(unit, log) for log in read], read, progress)
    else:
        predictions = replay_mjcf(scene_spec(robot, "free", model), read, unit, progress)
    for path, log, prediction in zip(targets, read, predictions, strict=False):
        write_csv(path, ["t", *robot.joint_names], np.column_stack([log.t, prediction]))

    cleaned, spikes = zip(*map(without_spikes, read), strict=True)
    errors = {log.name: prediction - log.position for log, prediction in zip(cleaned, predictions, strict=True)}
    return Replayed(
        **dict(score(robot, list(errors.values()))),
        logs={name: score(robot, [error]) for name, error in errors.items()},
        spikes=sum(map(len, spikes)),
    )
