"""`run`: a policy on a robot."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Literal

from robot_bridge.api._ports import PortLike, connect
from robot_bridge.calibration.lookup import find_calibration
from robot_bridge.calibration.model import Calibration
from robot_bridge.errors import InputError
from robot_bridge.motion.config import MAX_SPEED
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.loading import load_policy
from robot_bridge.policy.policy import Policy
from robot_bridge.robot.description import Robot
from robot_bridge.runtime import consent as briefing
from robot_bridge.runtime.input.gamepad import Gamepad
from robot_bridge.runtime.input.keyboard import Keyboard
from robot_bridge.runtime.input.steering import CallbackSteering, CommandCallback, CommandValues, Steering
from robot_bridge.runtime.loop import PolicyLoop, with_gait_rate
from robot_bridge.runtime.recording import recorded
from robot_bridge.runtime.result import RunResult, result_of
from robot_bridge.runtime.safety.stops import Interrupted, Reason, Stop, require_positive
from robot_bridge.runtime.session import Session
from robot_bridge.runtime.status import Status, repeating, status_of
from robot_bridge.types import Confirm, Progress, StrPath, no_progress

SIMULATED_DURATION = 10.0
STATUS_PERIOD = 0.25


def run(
    policy: StrPath | Policy,
    port: PortLike = None,
    *,
    contract: StrPath | Contract | None = None,
    rate: float | None = None,
    robot: StrPath | Robot | None = None,
    calibration: StrPath | None = None,
    imu_calibration: StrPath | None = None,
    command: CommandValues | None = None,
    steer: Literal["keyboard", "gamepad"] | CommandCallback | None = None,
    duration: float | None = None,
    record: StrPath | bool = True,
    dry_run: bool = False,
    view: bool = False,
    max_speed: float = MAX_SPEED,
    table_height: float = 0.0,
    allow_table: bool = False,
    payload: float = 0.0,
    patience: float | None = None,
    compare: StrPath | None = None,
    watch: Callable[[Status], None] | None = None,
    progress: Progress = no_progress,
    notify: Callable[[str], None] = lambda message: None,
    confirm: Confirm | None = None,
) -> RunResult:
    """Run `policy` for `duration` seconds, or until stopped. A simulation that nobody watches or steers runs for 10.

    A safety stop is a result, with its `stop_reason`. A signal raises Interrupted, which carries the `result`.
    `command` holds the first commands, and `steer` changes them. `watch` is called four times a second, on a thread
    of its own. `compare` is a profile to hold the recording against afterwards. See docs/running.md.
    """
    require_positive(duration=duration, max_speed=max_speed)
    if compare:
        _require_comparable(compare, record, dry_run)
    with ExitStack() as stack:
        connection = stack.enter_context(connect(port, robot))
        loaded = load_policy(policy, contract, rate=rate, robot=connection.robot)
        if loaded.announcement:
            notify(loaded.announcement)
        found = find_calibration(connection.driver, connection.robot, calibration, connection.joint_offsets)
        controller = _controller(loaded, found, command, notify)
        if not callable(steer):
            controller.commands.require()
        session = Session(
            connection,
            rate=controller.rate,
            settings=controller.settings,
            calibration=found,
            imu_calibration=imu_calibration,
            table_height=table_height,
            allow_table=allow_table,
            payload=payload,
            dry_run=dry_run,
            patience=patience,
            notify=notify,
        )
        attended = view or isinstance(steer, str)
        steering = _steering(steer, controller, session)
        loop = PolicyLoop(session, controller, steering, max_speed, paced=connection.virtual and attended)
        if duration is None and connection.virtual and not attended:
            duration = SIMULATED_DURATION
        if view:
            from robot_bridge.api._viewer import viewing

            stack.enter_context(viewing(loop))
        stack.enter_context(closing(steering))
        _drive(loop, duration, record, confirm, watch, progress)
        result = result_of(loop)
    if result.stop_reason is Reason.INTERRUPTED:
        raise Interrupted(result.message, result)
    if compare and result.recording and result.ticks:
        from robot_bridge import api

        result.comparison = api.compare(result.recording, compare, controller.policy, progress=progress, notify=notify)
    return result


def _require_comparable(profile: StrPath, record: StrPath | bool, dry_run: bool) -> None:
    """Before the robot moves, so that a mistyped path does not waste a run."""
    from robot_bridge.profile.profile import load_profile

    if record is False or dry_run:
        raise InputError("comparing needs a recording of real motion.\nLeave out --no-record and --dry-run.")
    load_profile(profile)


def _controller(
    policy: Policy, calibration: Calibration, command: CommandValues | None, notify: Callable[[str], None]
) -> Controller:
    if calibration.duck and (offset := calibration.duck.phase_frequency_factor_offset):
        notify(f"The gait's phase runs at {1 + offset:g} times its usual rate, as {calibration.source} asks.")
        policy = with_gait_rate(policy, 1 + offset)
    controller = Controller(policy, calibration.robot, spans=calibration.travel)
    for note in controller.commands.set(command or {}):
        notify(note)
    return controller


def _steering(steer: str | CommandCallback | None, controller: Controller, session: Session) -> Steering:
    commands, say = controller.commands, session.messages.warn
    if callable(steer):
        return CallbackSteering(commands, say, steer)
    kinds = {None: Steering, "keyboard": Keyboard, "gamepad": Gamepad}
    if steer not in kinds:
        raise InputError(f"cannot steer by {steer!r}.\nUse 'keyboard', 'gamepad' or a function.")
    steering = kinds[steer](commands, say)
    steering.paused = bool(steer and session.calibration.duck and session.calibration.duck.start_paused)
    return steering


def _drive(
    loop: PolicyLoop,
    duration: float | None,
    record: StrPath | bool,
    confirm: Confirm | None,
    watch: Callable[[Status], None] | None,
    progress: Progress,
) -> None:
    """A refusal, or whatever ends an armed session, is left in it, as its reason and message."""
    session, controller = loop.session, loop.controller
    header = {
        "policy": controller.policy.name,
        "contract": controller.contract.model_dump(mode="json"),
        "commands": controller.commands.names,
        "max_speed": loop.max_speed,
    }

    def report() -> None:
        if watch:
            watch(status_of(loop))
        elif duration:
            progress("Running", loop.elapsed / duration)

    try:
        with repeating(report, STATUS_PERIOD) as start_reports, recorded(session, record, **header):
            for warning in briefing.mismatches(session, controller):
                session.messages.warn(warning)
            length = f"for {duration:g} s" if duration else "until you stop it"
            briefing.ask(session, f"move to the start pose of {controller.policy.name} and run it {length}", confirm)
            loop.prepare()
            start_reports()
            loop.run(duration)
    except (Exception, KeyboardInterrupt) as error:
        if not (session.has_stopped or isinstance(error, Stop)):
            raise
