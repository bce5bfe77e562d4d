"""`run`: a policy on a robot."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, Unpack

from pydantic import Field

from robot_bridge.api._ports import PortLike, connect
from robot_bridge.api._run_sessions import Sessions
from robot_bridge.api._session_options import SessionOptions, calibration_for, session_config
from robot_bridge.calibration.model import Calibration
from robot_bridge.camera.sources import CameraSource
from robot_bridge.compare.result import CompareResult
from robot_bridge.errors import BridgeError, InputError, Interrupted
from robot_bridge.motion.config import SafetyConfig
from robot_bridge.outputs import require_free
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.loading import load_policy
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.term_files import load_terms
from robot_bridge.profile.profile import Profile
from robot_bridge.robot.description import Robot
from robot_bridge.robot.sensors import Sensor
from robot_bridge.runtime.config import SessionConfig, require_positive
from robot_bridge.runtime.input.choice import steering_for
from robot_bridge.runtime.input.steering import CommandCallback, CommandValues
from robot_bridge.runtime.listener import Listener
from robot_bridge.runtime.listener_files import load_listener
from robot_bridge.runtime.loop import with_gait_rate
from robot_bridge.runtime.result import RunSummary
from robot_bridge.runtime.safety.stops import Reason
from robot_bridge.runtime.status import LiveStatus
from robot_bridge.types import Confirm, Progress, StrPath, no_progress

logger = logging.getLogger(__name__)


class RunResult(RunSummary):
    """What `run` did, why it stopped, and the state that it left the robot in."""

    comparison: CompareResult | None = Field(None, description="What `compare` found, if it was asked for")
    comparison_error: str | None = Field(None, description="Why it found nothing")
    earlier: list[RunSummary] = Field([], description="The sessions before the last, which a switch or a fall ended")

    @property
    def exit_status(self) -> int:
        """That of the stop, or else 1 if the comparison failed or found the run outside."""
        is_outside = self.comparison is not None and self.comparison.verdict == "outside"
        return self.stop_reason.exit_status or int(is_outside or self.comparison_error is not None)


class RunInterrupted(Interrupted):
    """Ctrl-C or another signal ended `run`. `result` is what it would have returned."""

    def __init__(self, result: RunResult) -> None:
        super().__init__(result.message or "interrupted.")
        self.result = result


def run(
    policy: StrPath | Policy,
    port: PortLike = None,
    *,
    contract: StrPath | Contract | None = None,
    rate: float | None = None,
    robot: StrPath | Robot | None = None,
    profile: StrPath | Profile | None = None,
    compare: StrPath | bool | None = False,
    command: CommandValues | None = None,
    steer: Literal["keyboard", "gamepad"] | CommandCallback | None = None,
    paused: bool = False,
    switch_to: Sequence[StrPath | Policy] = (),
    sensors: Mapping[str, Sensor] | None = None,
    cameras: Mapping[str, CameraSource] | None = None,
    terms: StrPath | None = None,
    duration: float | None = None,
    record: StrPath | bool = True,
    record_frames: bool = False,
    overwrite: bool = False,
    view: bool = False,
    safety: SafetyConfig | None = None,
    config: SessionConfig | None = None,
    listener: Listener | StrPath | None = None,
    watch: Callable[[LiveStatus], None] | None = None,
    progress: Progress = no_progress,
    confirm: Confirm | None = None,
    **options: Unpack[SessionOptions],
) -> RunResult:
    """Run a policy on a robot, inside the safety rules.

    A safety stop is a result, with its `stop_reason`. A signal raises RunInterrupted, which carries the `result`.

    Args:
        policy: An ONNX file, a trainer's run folder, or a loaded policy.
        port: A serial port or a sim:// URL. By default, the one attached adapter.
        contract: A contract, its file or a built-in's name. By default, the policy's own.
        rate: The control rate in Hz, if the contract lacks it.
        robot: Its name or TOML file. By default, the robot whose servos answer.
        profile: The robot's, from `identify`, for the zeros that it measured.
        compare: Whether to hold the run against `profile` afterwards. A path stands for both.
        command: The first commands, by name.
        steer: What changes them: the keyboard, a gamepad, or a function of the time in s and the state.
        paused: Whether to start paused, for the keyboard or gamepad to end the pause.
        switch_to: More policies, each with its own contract, which the keyboard or gamepad goes through in turn.
        sensors: Your own, by name, for observation terms that read `State.extra`.
        cameras: The source of each, by name: a device's number or path, a video, a picture, or a function that
            returns RGB bytes of shape (height, width, 3). On sim://, one without a source shows the scene.
        terms: A Python file of yours that calls `register_term` or defines `SENSORS`. It is run.
        duration: Seconds. By default until it is stopped, or 10 in a simulation that nobody watches or steers.
        record: The recording's path. True is a new file under ./out, and False is none.
        record_frames: Whether it also holds the cameras' frames.
        overwrite: Whether the recording may replace a file.
        view: Whether to open MuJoCo's viewer.
        safety: The limits on the motion.
        config: The session's other options. The policy sets its rate and servo settings.
        listener: Is told of each tick and of the stop. Or a Python file of yours that defines `LISTENER`, and is run.
        watch: Is given the live status four times a second, on a thread of its own.
        progress: Is told how far the run has come.
        confirm: Is asked before a real robot moves.
        options: Any field of `safety`, and `calibration`, `imu_calibration`, `patience`, `dry_run` and `allow_leader`.
    """
    config = session_config(config, safety, options)
    require_positive(duration=duration)
    if not isinstance(compare, bool | None):
        profile = compare
    inputs = policy, *switch_to, contract, profile, terms, listener, *(cameras or {}).values()
    _require_outputs(record, overwrite, bool(compare), profile, config, inputs)
    if record_frames and record is False:
        raise InputError("frames are kept in the recording.\nLeave out `record_frames` or `record=False`.")
    if (paused or switch_to) and not isinstance(steer, str):
        raise InputError("`paused` and `switch_to` need buttons to press.\nSteer with a gamepad or the keyboard.")
    sensors = {**load_terms(terms), **(sensors or {})}
    if isinstance(listener, str | os.PathLike):
        listener = load_listener(listener)
    with connect(port, robot) as connection:
        connection.sensors = {**connection.sensors, **sensors}
        loaded = load_policy(policy, contract, rate=rate, robot=connection.robot)
        others = [load_policy(other, robot=connection.robot) for other in switch_to]
        calibration = calibration_for(connection, config, profile)
        controllers = [_controller(loaded, calibration, command)]
        for other in others:  # A misfit must show now, and not at the switch.
            controllers.append(_controller(other, calibration, None))
            controllers[-1].expect_sensors(connection.sensors)
            controllers[-1].commands.require()
            steering_for(steer, controllers[-1].commands, logger.warning, calibration.duck)
        sessions = Sessions(
            connection,
            replace(config, calibration=calibration),
            calibration.duck,
            controllers,
            steer=steer,
            paused=paused,
            duration=duration,
            cameras=cameras or {},
            record=record,
            record_frames=record_frames,
            overwrite=overwrite,
            view=view,
            listener=listener,
            watch=watch,
            progress=progress,
            confirm=confirm,
        )
        *earlier, last = sessions.run()
    result = RunResult(**dict(last), earlier=earlier)
    if compare and profile is not None and result.recording and result.ticks:
        _add_comparison(result, result.recording, profile, sessions.last_policy, progress)
    elif compare:
        result.comparison_error = "it ended before the policy's first tick was recorded."
    if result.stop_reason is Reason.INTERRUPTED:
        raise RunInterrupted(result)
    return result


def _require_outputs(
    record: StrPath | bool,
    overwrite: bool,
    compare: bool,
    profile: object,
    config: SessionConfig,
    inputs: tuple[object, ...],
) -> None:
    """Before the robot moves, so that a slip does not waste a run."""
    if compare and profile is None:
        raise InputError("comparing needs the robot's profile.\nGive it as `profile`.")
    if compare and (record is False or config.dry_run):
        raise InputError("comparing needs a recording of real motion.\nLeave out `record=False` and `dry_run`.")
    if isinstance(record, bool):
        return
    require_free([record], overwrite)
    paths = [Path(each).resolve() for each in (*inputs, config.calibration) if isinstance(each, str | Path)]
    if Path(record).resolve() in paths:
        raise InputError(f"{record} is an input of this run.\nGive the recording another name.")


def _controller(policy: Policy, calibration: Calibration, command: CommandValues | None) -> Controller:
    if policy.announcement:
        logger.info(policy.announcement)
    if calibration.duck and (offset := calibration.duck.phase_frequency_factor_offset):
        logger.info(f"The gait's phase runs at {1 + offset:g} times its usual rate, as {calibration.source} asks.")
        policy = with_gait_rate(policy, 1 + offset)
    controller = Controller(policy, calibration.robot, spans=calibration.travel)
    for note in controller.commands.set(command or {}):
        logger.warning(note)
    return controller


def _add_comparison(
    result: RunResult, recording: Path, profile: StrPath | Profile, policy: Policy, progress: Progress
) -> None:
    """The robot has moved by now, so nothing that goes wrong here may hide how the run ended."""
    logger.info(f"The run has ended ({result.stop_reason}), and the robot is {result.robot_state}. Comparing it.")
    try:
        from robot_bridge.api._compare import compare

        result.comparison = compare(recording, profile, policy, progress=progress)
    except KeyboardInterrupt:
        result.comparison_error = "interrupted."
        raise RunInterrupted(result) from None
    except Exception as error:
        logger.debug("The comparison failed.", exc_info=True)
        result.comparison_error = str(error) if isinstance(error, BridgeError) else f"{type(error).__name__}: {error}"
