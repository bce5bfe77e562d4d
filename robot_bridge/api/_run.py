"""`run`: a policy on a robot."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Literal, Unpack

from pydantic import Field

from robot_bridge.api._cameras import open_cameras
from robot_bridge.api._ports import PortLike, connect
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
from robot_bridge.runtime import consent
from robot_bridge.runtime.config import SessionConfig, require_positive
from robot_bridge.runtime.input.choice import steering_for
from robot_bridge.runtime.input.steering import CommandCallback, CommandValues
from robot_bridge.runtime.listener import Listener
from robot_bridge.runtime.loop import PolicyLoop, RealTimePace, with_gait_rate
from robot_bridge.runtime.recording import recorded
from robot_bridge.runtime.result import RunSummary, summary_of
from robot_bridge.runtime.safety.stops import Reason, Stop, internal_stop
from robot_bridge.runtime.session import Session
from robot_bridge.runtime.status import LiveStatus, repeating, status_of
from robot_bridge.types import Confirm, Progress, StrPath, no_progress

SIMULATED_DURATION = 10.0
STATUS_PERIOD = 0.25
NOTICED_SLOWNESS = 0.1  # s

logger = logging.getLogger(__name__)


class RunResult(RunSummary):
    """What `run` did, why it stopped, and the state that it left the robot in."""

    comparison: CompareResult | None = Field(None, description="What `compare` found, if it was asked for")
    comparison_error: str | None = Field(None, description="Why it found nothing")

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
    listener: Listener | None = None,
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
        listener: Is told of each tick and of the stop.
        watch: Is given the live status four times a second, on a thread of its own.
        progress: Is told how far the run has come.
        confirm: Is asked before a real robot moves.
        options: Any field of `safety`, and `calibration`, `imu_calibration`, `patience`, `dry_run` and `allow_leader`.
    """
    config = session_config(config, safety, options)
    require_positive(duration=duration)
    if not isinstance(compare, bool | None):
        profile = compare
    inputs = policy, contract, profile, terms, *(cameras or {}).values()
    _require_outputs(record, overwrite, bool(compare), profile, config, inputs)
    if record_frames and record is False:
        raise InputError("frames are kept in the recording.\nLeave out `record_frames` or `record=False`.")
    sensors = {**load_terms(terms), **(sensors or {})}
    with ExitStack() as stack:
        connection = stack.enter_context(connect(port, robot))
        connection.sensors = {**connection.sensors, **sensors}
        loaded = load_policy(policy, contract, rate=rate, robot=connection.robot)
        if loaded.announcement:
            logger.info(loaded.announcement)
        calibration = calibration_for(connection, config, profile)
        controller = _controller(loaded, calibration, command)
        seen = stack.enter_context(open_cameras(cameras or {}, controller, connection, record_frames))
        config = replace(config, rate=controller.rate, settings=controller.settings, calibration=calibration)
        session = Session(connection, replace(config, safety=config.safety.with_default_grip(controller.contract.grip)))
        controller.expect_sensors({*connection.sensors, *session.state.extra})
        if not callable(steer):
            controller.commands.require()
        if not connection.virtual:  # A simulation's clock waits for the network, which keeps its results repeatable.
            stack.enter_context(controller.computing_ahead(may_hold=not session.stands))
        steering = steering_for(steer, controller.commands, session.messages.warn, calibration.duck)
        loop = PolicyLoop(session, controller, steering, seen)
        is_attended = view or isinstance(steer, str)
        if connection.virtual and (is_attended or (seen and seen.has_live_source)):
            session.add_listener(RealTimePace(controller.period))
        if connection.virtual and duration is None and not is_attended:
            duration = SIMULATED_DURATION
        if listener:
            session.add_listener(listener)
        if view:
            from robot_bridge.physics.viewer import viewing

            stack.enter_context(viewing(loop))
        stack.enter_context(closing(steering))
        report = (lambda: watch(status_of(loop))) if watch else _reporting_progress(loop, duration, progress)
        _run_loop(loop, duration, record, overwrite, confirm, report)
        result = RunResult(**dict(summary_of(loop)))
    if compare and profile is not None and result.recording and result.ticks:
        _add_comparison(result, result.recording, profile, controller.policy, progress)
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
    if calibration.duck and (offset := calibration.duck.phase_frequency_factor_offset):
        logger.info(f"The gait's phase runs at {1 + offset:g} times its usual rate, as {calibration.source} asks.")
        policy = with_gait_rate(policy, 1 + offset)
    controller = Controller(policy, calibration.robot, spans=calibration.travel)
    for note in controller.commands.set(command or {}):
        logger.warning(note)
    return controller


def _reporting_progress(loop: PolicyLoop, duration: float | None, progress: Progress) -> Callable[[], None]:
    return lambda: progress("Running", loop.elapsed / duration) if duration else None


def _run_loop(
    loop: PolicyLoop,
    duration: float | None,
    record: StrPath | bool,
    overwrite: bool,
    confirm: Confirm | None,
    report: Callable[[], None],
) -> None:
    """A refusal, or whatever ends an armed session, is left in it, as its reason and message."""
    session, controller = loop.session, loop.controller
    header = {
        "policy": controller.policy.name,
        "contract": controller.contract.model_dump(mode="json"),
        "commands": controller.commands.names,
    }
    try:
        with repeating(report, STATUS_PERIOD) as start_reports, recorded(session, record, overwrite, **header):
            loop.rehearse()
            for warning in (*consent.mismatches(session, controller), *_speed_warnings(session, controller)):
                session.messages.warn(warning)
            length = f"for {duration:g} s" if duration else "until you stop it"
            consent.ask(session, f"move to the start pose of {controller.policy.name} and run it {length}", confirm)
            loop.prepare()
            start_reports()
            loop.run(duration)
    except (Exception, KeyboardInterrupt) as error:
        if not (session.end.was_armed or isinstance(error, Stop)):
            raise
        if isinstance(error, Exception) and session.reason is Reason.FINISHED:  # It came after the stop.
            session.end.blame(internal_stop(error))


def _speed_warnings(session: Session, controller: Controller) -> Iterator[str]:
    """Short times are mostly those of a first, cold run, and the loop reports its late ticks anyway."""
    seconds, action = controller.network_seconds, controller.contract.action
    if seconds < max(2 * controller.period, NOTICED_SLOWNESS):
        return
    if action.chunk == 1:
        yield (
            f"The network takes {seconds:.2f} s for one tick's action, so this computer cannot run it at "
            f"{controller.rate:g} Hz on a real robot. Export it with a chunk of actions."
        )
    elif session.connection.virtual and not action.latency:
        logger.info(
            f"The network takes {seconds:.2f} s a chunk, for which the simulation waits. To simulate the delay "
            f'that a real robot has, give the contract {{"action": {{"latency": {seconds:.2f}}}}}.'
        )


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
