"""The control loop: a policy, its commands and a session, tick by tick."""

import math
import time
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from robot_bridge.errors import BridgeError
from robot_bridge.logs.recording import Phase
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.network import Network
from robot_bridge.policy.policy import Policy
from robot_bridge.robot.truth import Truth
from robot_bridge.runtime.input.steering import WALKING, Steering
from robot_bridge.runtime.safety.parking import HOMING_SPEED
from robot_bridge.runtime.session import EASING_SPEED, Session
from robot_bridge.types import Array

LATE_SHARE, FEW_TICKS = 0.1, 5


class Summary(NamedTuple):
    """How things stood when the policy ended."""

    position: Array
    target: Array
    rate: float = 0.0
    late_ticks: int = 0
    lateness_p99: float = 0.0
    wall_seconds: float = 0.0
    truth: Truth | None = None


class PolicyLoop:
    """`ticks` counts the policy's steps. A `paced` simulation is slowed to real time, for someone to watch or steer."""

    def __init__(
        self, session: Session, controller: Controller, steering: Steering, max_speed: float, paced: bool = False
    ) -> None:
        self.session, self.controller, self.steering = session, controller, steering
        self.ticks, self.elapsed = 0, 0.0
        self.summary = Summary(session.state.position, session.target)
        self.max_speed = max_speed
        names = controller.commands.names
        self._walking = [names.index(name) for name in WALKING if name in names]
        self._wall_offset: float | None = None
        session.drive.command = controller.commands.values
        session.on_hang = self._unstick
        if paced:
            session.drive.after_tick = self._keep_to_real_time

    def prepare(self) -> None:
        """Arm the robot, and bring it to the policy's start pose."""
        self.steering.open()
        self.session.arm()
        self.session.start_at(self.controller.start_pose)
        if self.steering.help:
            self.session.messages.say(self.steering.help + " It starts paused." * self.steering.paused)

    def run(self, duration: float | None) -> None:
        session, steering = self.session, self.steering
        end = max(duration or math.inf, self.controller.period) - self.controller.period / 2
        if session.connection.simulation:
            session.connection.simulation.mark()
        started, wall_started = session.state.t, time.perf_counter()
        session.drive.ticker.clear_counts()
        session.before_stop = lambda: self._summarise(time.perf_counter() - wall_started)
        while not steering.finished and self.elapsed < end:
            steering.update(self.elapsed, session.state)
            if steering.paused:
                self._wait()
            else:
                self._act()
            self.elapsed = session.state.t - started

    def truth(self) -> Truth | None:
        """None on a real robot, or if the emulator has gone."""
        with suppress(BridgeError, OSError):
            return simulation.truth() if (simulation := self.session.connection.simulation) else None
        return None

    def _act(self) -> None:
        session, controller = self.session, self.controller
        if not controller.ticks:
            session.enter_phase(Phase.POLICY)
        values = controller.commands.values
        session.drive.monitors.body.expects_steps = not self._walking or any(values[c] for c in self._walking)
        wanted = controller.step(session.state)
        self.ticks += 1
        session.step(wanted, self.max_speed)
        controller.sent(session.target)

    def _wait(self) -> None:
        session = self.session
        if self.controller.ticks:
            self.controller.reset()
            session.start_at(self.controller.start_pose, HOMING_SPEED if session.stands else EASING_SPEED)
        session.step(session.target)

    def _summarise(self, wall_seconds: float) -> None:
        session, ticker = self.session, self.session.drive.ticker
        timing = session.rate * ticker.share_kept, ticker.late_ticks, ticker.lateness(0.99), wall_seconds
        self.summary = Summary(session.state.position, session.target, *timing, self.truth())
        if ticker.late_ticks > max(LATE_SHARE * ticker.ticks, FEW_TICKS):
            session.messages.warn(
                f"{ticker.late_ticks} ticks were late: the loop made {self.summary.rate:.1f} of {session.rate:g} Hz. "
                "The policy, this computer or the bus is too slow: robot-bridge doctor measures the bus."
            )

    def _keep_to_real_time(self) -> None:
        offset = time.perf_counter() - self.session.state.t
        if self._wall_offset is None or offset > self._wall_offset + self.controller.period:
            self._wall_offset = offset
        time.sleep(max(self._wall_offset - offset, 0.0))

    def _unstick(self, error: BaseException) -> None:
        """The robot is safe by now. Free the thread that runs the policy, wherever it hangs."""
        self.session.watchdog.wake(error)
        if isinstance(self.controller.policy.network, Network):
            self.controller.policy.network.cancel()


def with_gait_rate(policy: Policy, factor: float) -> Policy:
    """The same policy, with its phase running `factor` times as fast."""
    terms = tuple(
        term.model_copy(update={"period": term.period / factor}) if term.kind == "phase" and term.period else term
        for term in policy.contract.observations
    )
    return replace(policy, contract=policy.contract.model_copy(update={"observations": terms}))
