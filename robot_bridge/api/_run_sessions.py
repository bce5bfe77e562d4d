"""The sessions of one `run`. A switch of policy or a fall ends one, and the next passes every check again."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import KW_ONLY, dataclass, field, replace

from robot_bridge.api._cameras import open_cameras
from robot_bridge.calibration.model import DuckConfig
from robot_bridge.camera.sources import CameraSource
from robot_bridge.policy.controller import Controller
from robot_bridge.robot.connection import Connection
from robot_bridge.runtime import consent
from robot_bridge.runtime.config import SessionConfig
from robot_bridge.runtime.input.choice import steering_for
from robot_bridge.runtime.input.recovery import await_go_ahead
from robot_bridge.runtime.input.steering import CommandCallback
from robot_bridge.runtime.listener import Listener
from robot_bridge.runtime.loop import PolicyLoop, RealTimePace
from robot_bridge.runtime.recording import recorded
from robot_bridge.runtime.result import RunSummary, summary_of
from robot_bridge.runtime.safety.stops import Outcome, Reason, Stop, internal_stop
from robot_bridge.runtime.session import Session
from robot_bridge.runtime.status import LiveStatus, repeating, status_of
from robot_bridge.types import Confirm, Progress, StrPath

SIMULATED_DURATION = 10.0
STATUS_PERIOD = 0.25
NOTICED_SLOWNESS = 0.1  # s

logger = logging.getLogger(__name__)


@dataclass
class Sessions:
    """Runs `controllers` on an open robot, one at a time. The keywords are those of `run`.

    `paused`, `duration`, `record` and `confirm` change as it goes on, and are always those of the next session.
    """

    connection: Connection
    config: SessionConfig
    duck: DuckConfig | None
    controllers: list[Controller]
    _: KW_ONLY
    steer: str | CommandCallback | None
    paused: bool
    duration: float | None
    cameras: Mapping[str, CameraSource]
    record: StrPath | bool
    record_frames: bool
    overwrite: bool
    view: bool
    listener: Listener | None
    watch: Callable[[LiveStatus], None] | None
    progress: Progress
    confirm: Confirm | None
    _summaries: list[RunSummary] = field(default_factory=list, init=False)

    def run(self) -> list[RunSummary]:
        """Each session's summary, in order. `last_policy` is then that of the last."""
        if self.connection.virtual and self.duration is None and not self._is_attended:
            self.duration = SIMULATED_DURATION
        try:
            while self._run_session(self.controllers[0]):
                self.record = bool(self.record)  # A path has been used up.
                self.controllers[0].reset()
                self.controllers[0].commands.zero()
        except KeyboardInterrupt:
            if not self._summaries:
                raise
            self._summaries[-1].stop_reason, self._summaries[-1].message = Reason.INTERRUPTED, "interrupted."
        return self._summaries

    @property
    def _is_attended(self) -> bool:
        return self.view or isinstance(self.steer, str)

    def _run_session(self, controller: Controller) -> bool:
        """Returns whether another is to follow."""
        with ExitStack() as stack:
            loop = self._open_loop(controller, stack)
            watch, duration = self.watch, self.duration
            report = (lambda: watch(status_of(loop))) if watch else _reporting_progress(loop, duration, self.progress)
            _run_loop(loop, duration, self.record, self.overwrite, self.confirm, report)
            summary = summary_of(loop)
            if self._summaries and summary.robot_state is Outcome.UNTOUCHED:
                summary.robot_state = self._summaries[-1].robot_state
            self._summaries.append(summary)
            self.last_policy = controller.policy
            return self._goes_on(loop)

    def _open_loop(self, controller: Controller, stack: ExitStack) -> PolicyLoop:
        connection, config = self.connection, self.config
        seen = stack.enter_context(open_cameras(self.cameras, self.controllers, connection, self.record_frames))
        safety = config.safety.with_default_grip(controller.contract.grip)
        session = Session(
            connection, replace(config, rate=controller.rate, settings=controller.settings, safety=safety)
        )
        controller.expect_sensors({*connection.sensors, *session.state.extra})
        if not callable(self.steer):
            controller.commands.require()
        if not connection.virtual:  # A simulation's clock waits for the network, which keeps its results repeatable.
            stack.enter_context(controller.computing_ahead(may_hold=not session.stands))
        is_first = not self._summaries
        steering = steering_for(self.steer, controller.commands, session.messages.warn, self.duck if is_first else None)
        steering.paused |= self.paused
        steering.can_switch = len(self.controllers) > 1
        loop = PolicyLoop(session, controller, steering, seen)
        if connection.virtual and (self._is_attended or (seen and seen.has_live_source)):
            session.add_listener(RealTimePace(controller.period))
        if self.listener:
            session.add_listener(self.listener)
        elif is_first and self.duck and self.duck.expressions:
            session.messages.warn(
                f"{session.calibration.source} asks for {', '.join(self.duck.expressions)}, which nothing drives in "
                "this run. Attach them with a `listener`: docs/running.md has an example."
            )
        if self.view:
            from robot_bridge.physics.viewer import viewing

            stack.enter_context(viewing(loop))
        stack.enter_context(closing(steering))
        return loop

    def _goes_on(self, loop: PolicyLoop) -> bool:
        session, steering = loop.session, loop.steering
        if session.end.was_armed:
            self.confirm = None
        self._spend(loop.elapsed)
        if steering.switching:
            steering.catch_up(session.state)
        if steering.finished or not self._has_time_left:
            return False
        if session.reason is Reason.FINISHED and steering.switching:
            self.controllers.append(self.controllers.pop(0))
            self.paused = steering.paused
            return True
        # A run that starts paused may be a service's, whose Duck was switched on lying down.
        is_under_way = session.end.was_armed or len(self._summaries) > 1 or self.paused
        if session.reason is Reason.FALLEN and isinstance(self.steer, str) and is_under_way:
            self.paused = True
            return self._await_owner(loop)
        return False

    def _await_owner(self, loop: PolicyLoop) -> bool:
        now = self.connection.transport.now
        fell_at = now()
        carries_on = await_go_ahead(loop.session, loop.steering, self.duration)
        loop.steering.close()  # The next session may have a question to ask on this terminal.
        self._spend(now() - fell_at)
        return carries_on and self._has_time_left

    def _spend(self, seconds: float) -> None:
        if self.duration is not None:
            self.duration -= seconds

    @property
    def _has_time_left(self) -> bool:
        return self.duration is None or self.duration > 0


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
            try:
                loop.prepare()
                start_reports()
                loop.run(duration)
            except SystemExit as error:  # A normal end only in a program's own loop.
                advice = "To end a run early, press Ctrl-C or give it a `duration`."
                stop = Stop(Reason.POLICY_FAULT, f"the policy or callback called exit({error}).\n{advice}")
                if session.reason is Reason.FINISHED:  # It came from a listener, so the robot has stopped already.
                    session.end.blame(stop)
                raise stop from error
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
