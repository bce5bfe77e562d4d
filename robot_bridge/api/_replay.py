"""`replay`: predict logs from their goals and first pose, and score that."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Unpack

import numpy as np

from robot_bridge.identify.fit.meaning import reconciled
from robot_bridge.identify.fit.refusals import objections
from robot_bridge.identify.fit.scoring import score
from robot_bridge.identify.fit.screening import without_spikes
from robot_bridge.identify.walk.footing import is_on_its_feet
from robot_bridge.identify.walk.replay import FloorReplay
from robot_bridge.identify.walk.signals import has_imu
from robot_bridge.logs.config import LogConfig, LogOptions, with_log_options
from robot_bridge.logs.load import load_logs, protect_inputs
from robot_bridge.logs.log import Log
from robot_bridge.outputs import require_free, write_results
from robot_bridge.physics.replay import as_logged, replay_logs, replay_mjcf
from robot_bridge.physics.scene import closed_loop_spec, scene_spec
from robot_bridge.profile.profile import Profile, Score, load_profile
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.zeros import under_calibration
from robot_bridge.report.spreadsheet import csv_text
from robot_bridge.types import Array, Progress, StrPath, no_progress

logger = logging.getLogger(__name__)

ON_FLOOR = "{} is a walk, so it is simulated on a floor, and starts again from the measured motion every half second."
AS_IF_HANGING = "{} is a walk with no gyro or no accelerometer, so it is replayed as if on a stand, which is too light."


class ReplayResult(Score):
    """How well logs were predicted. Errors are pooled over each log's joints, grippers aside, then averaged over logs.

    Attributes:
        logs: Each log's own score, by its name.
        spikes: How many readings were left out as a sensor's spikes.
        remarks: What in the logs themselves looks wrong, and may explain a large error.
    """

    logs: dict[str, Score]
    spikes: int
    remarks: tuple[str, ...] = ()


def replay(
    profile: StrPath | Profile,
    logs: StrPath | Iterable[StrPath],
    *,
    model: StrPath | None = None,
    log_config: LogConfig | None = None,
    csv: StrPath | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
    **log_options: Unpack[LogOptions],
) -> ReplayResult:
    """Predict logs from their goals and first pose alone, and score that against their positions.

    Args:
        profile: The robot, whose full servo law predicts.
        logs: Log files or folders.
        model: An MJCF whose own actuators predict instead. Other zeros and directions are converted, or refused.
        log_config: What the logs do not say themselves. The robot is the profile's.
        csv: A folder for each log's predicted angles, in rad.
        overwrite: Replace earlier files there. The logs themselves are never replaced.
        progress: Called as the work goes on.
        **log_options: Fields of `LogConfig`, one by one.
    """
    loaded = load_profile(profile)
    robot = loaded.description()
    config = with_log_options(log_config, {**log_options, "robot": robot})
    read = load_logs(logs, config, progress=progress)
    for note in dict.fromkeys(note for log in read for note in log.notes):
        logger.info(note)
    targets = [Path(csv, f"{log.name}.csv") for log in read] if csv is not None else []
    protect_inputs(targets, [log.source for log in read], config)
    require_free(targets, overwrite)

    walks = [log for log in read if is_on_its_feet(log)]
    on_floor = [log for log in walks if has_imu(log)]
    predicted = _predicted(loaded, model, [log for log in read if log not in on_floor], on_floor, progress)
    predictions = [predicted[log] for log in read]
    tables = (np.column_stack([log.t, prediction]) for log, prediction in zip(read, predictions, strict=True))
    texts = {path: csv_text(["t", *robot.joint_names], rows) for path, rows in zip(targets, tables, strict=False)}
    write_results(texts, overwrite)

    cleaned, spikes = zip(*map(without_spikes, read), strict=True)
    errors = {log.name: prediction - log.position for log, prediction in zip(cleaned, predictions, strict=True)}
    return ReplayResult(
        **dict(score(robot, list(errors.values()))),
        logs={name: score(robot, [error]) for name, error in errors.items()},
        spikes=sum(map(len, spikes)),
        remarks=(
            *((ON_FLOOR if log in on_floor else AS_IF_HANGING).format(log.name) for log in walks),
            *_remarks([clean for clean, log in zip(cleaned, read, strict=True) if log not in walks]),
        ),
    )


def _predicted(
    profile: Profile, model: StrPath | None, fixed: Sequence[Log], on_floor: Sequence[Log], progress: Progress
) -> dict[Log, Array]:
    params, predictions = profile.params(), []
    if fixed and model is None:
        predictions += replay_logs(_as_logged(profile, fixed), fixed, progress)
    elif fixed:
        predictions += replay_mjcf(scene_spec(params.robot, "free", model), fixed, params, progress)
    if on_floor and model is None:
        predictions += FloorReplay(on_floor, params).by_law(_as_logged(profile, on_floor), on_floor, progress)
    elif on_floor:
        spec = closed_loop_spec(params.robot, mjcf=model)
        predictions += FloorReplay(on_floor, params).by_mjcf(spec, on_floor, progress)
    return dict(zip([*fixed, *on_floor], predictions, strict=True))


def _remarks(logs: Sequence[Log]) -> tuple[str, ...]:
    """A prediction must not see the positions, so what they show is only named."""
    if first := next(objections(logs), None):
        return (first,)
    return tuple(dict.fromkeys(doubt.text for log in reconciled(logs) for doubt in log.doubts))


def _as_logged(profile: Profile, logs: Iterable[Log]) -> list[RobotParams]:
    """The profile's robot under each log's own supply, load and zeros."""
    usual = profile.params()
    return [
        as_logged(under_calibration(profile, log.calibration).params() if log.calibration else usual, log)
        for log in logs
    ]
