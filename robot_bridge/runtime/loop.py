"""The control loop: a policy, its commands and a session, tick by tick."""

import math
import time
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robot_bridge.errors import BridgeError, InputError
from robot_bridge.logs.recording import Phase
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.network import Network
from robot_bridge.policy.policy import Policy
from robot_bridge.robot.state import State
from robot_bridge.robot.truth import Truth
from robot_bridge.runtime.cameras import Cameras
from robot_bridge.runtime.input.steering import WALKING, Steering
from robot_bridge.runtime.listener import Listener
from robot_bridge.runtime.safety.caretaker import PATIENCE
from robot_bridge.runtime.safety.stops import Reason, Stop, cause_of, named
from robot_bridge.runtime.session import Session
from robot_bridge.types import Array

LATE_SHARE, FEW_TICKS = 0.1, 5
SLOWING_TIME = 1.0  # s of stepping on the spot
HUNG_CHUNK = 3  # Times as long as the network has lately needed.


class LoopSummary(NamedTuple):
    """How things stood when the policy ended. Angles are rad, the rate Hz and times s."""

    position: Array
    target: Array
    rate: float = 0.0
    late_ticks: int = 0
    lateness_p99: float = 0.0
    wall_seconds: float = 0.0
    truth: Truth | None = None


class PolicyLoop(Listener):
    """Runs a policy in a session.

    Attributes:
        ticks: The policy's steps so far.
        elapsed: Seconds since its first, on the robot's clock.
        start_pose: Where the robot was brought before that, in rad.
    """

    def __init__(
        self, session: Session, controller: Controller, steering: Steering, cameras: Cameras | None = None
    ) -> None:
        self.session, self.controller, self.steering, self.cameras = session, controller, steering, cameras
        self.ticks, self.elapsed = 0, 0.0
        self.summary = LoopSummary(session.state.position, session.target)
        self.start_pose: Array | None = None
        names = controller.commands.names
        self._walking = [names.index(name) for name in WALKING if name in names]
        self._wall_started: float | None = None
        self._has_stalled = False
        session.add_listener(self)

    @property
    def is_waiting(self) -> bool:
        """Whether the robot is to stay at the start pose."""
        return self.steering.paused or self.steering.is_awaited

    def rehearse(self) -> None:
        """Build one observation, so that a missing sensor or a faulty term of the user's fails before any motion."""
        session, controller = self.session, self.controller
        if self.cameras:
            self.cameras.look(session, 0.0, Reason.REFUSED)
            for doubt in self.cameras.doubts(session, controller):
                session.messages.warn(doubt)
        if (read_time := session.connection.imu_read_time) > controller.period:
            session.messages.warn(
                f"The IMU is slow: a read takes {1000 * read_time:.0f} ms, and a tick {1000 * controller.period:.0f} "
                "ms, so the policy sees some samples twice, and late. Raise the I2C baud rate, or use a software bus "
                "(dtoverlay=i2c-gpio) and give its number as imu_bus in the robot's TOML file."
            )
        if np.isfinite(controller.commands.values).all():  # Or else a callback is yet to supply some.
            try:
                controller.observe(session.state)
            except BridgeError:
                raise
            except Exception as error:
                raise InputError(f"{cause_of(error)[1]}\nCorrect that term. Nothing has moved.") from error

    def prepare(self) -> None:
        """Arm the robot, and bring it to the policy's start pose."""
        session, steering = self.session, self.steering
        session.record_to(session.recorder, self.controller.commands.values)
        steering.open()
        if self.cameras:  # The user may have taken a while to say yes.
            self.cameras.look(session, 0.0, Reason.REFUSED)
        session.arm()
        if session.stands and self._walking and (capped := session.capped_joints):
            raise Stop(
                Reason.REFUSED,
                f"{named(session.robot, capped)} has a cap on its acceleration that we cannot lift, so the gait would "
                "fall.\nLift it with the servo maker's tool, or train a gait for the robot as identify finds it.",
            )
        session.start_at(self.controller.start_pose)
        self.start_pose = session.target
        if steering.paused:  # A second, impatient press must not set off a robot that is still in someone's hands.
            steering.catch_up(session.state)
        if steering.help:
            session.messages.say(f"{steering.help} It starts paused." if steering.paused else steering.help)
        if steering.can_switch:
            name = self.controller.policy.name
            session.messages.say(f"The policy is {name}. Press {steering.switch_control} for the next.")

    def run(self, duration: float | None) -> None:
        """Run for `duration` seconds, or until the steering or a safety rule ends it."""
        session, steering = self.session, self.steering
        end = max(duration or math.inf, self.controller.period) - self.controller.period / 2
        if session.connection.simulation:
            session.connection.simulation.mark()
        started, self._wall_started = session.state.t, time.perf_counter()
        session.cycle.ticker.clear_counts()
        while not (steering.finished or steering.switching) and self.elapsed < end:
            self._tick()
            self.elapsed = session.state.t - started
        if steering.switching and session.stands and self.controller.ticks and not self.is_waiting:
            self._slow_down()
            self.elapsed = session.state.t - started

    def truth(self) -> Truth | None:
        """None on a real robot, or if the emulator has gone."""
        with suppress(BridgeError, OSError):
            return simulation.truth() if (simulation := self.session.connection.simulation) else None
        return None

    def on_stall(self) -> None:
        """The gait starts afresh from the stand."""
        self._has_stalled = True

    def on_stop(self, reason: Reason) -> None:
        """Note how things stand, before the stop moves the robot."""
        if self._wall_started is None:
            return
        session, ticker = self.session, self.session.cycle.ticker
        self.summary = LoopSummary(
            position=session.state.position,
            target=session.target,
            rate=session.rate * ticker.share_kept,
            late_ticks=ticker.late_ticks,
            lateness_p99=ticker.lateness(0.99),
            wall_seconds=time.perf_counter() - self._wall_started,
            truth=self.truth(),
        )
        if ticker.late_ticks > max(LATE_SHARE * ticker.ticks, FEW_TICKS):
            session.messages.warn(
                f"{ticker.late_ticks} ticks were late: the loop made {self.summary.rate:.1f} of {session.rate:g} Hz. "
                "The policy, this computer or the bus is too slow: robot-bridge doctor measures the bus."
            )
        if spikes := session.connection.imu_spikes:
            session.messages.warn(
                f"{spikes} of the IMU's samples were spikes, and were dropped. A Raspberry Pi's own I2C bus causes "
                "them, and a software bus (dtoverlay=i2c-gpio) does not."
            )
        if (chunks := self.controller.chunks) and chunks.held_ticks:
            session.messages.warn(
                f"The robot stood still for {chunks.held_ticks} ticks, waiting for the network's next chunk. "
                "For smooth motion a chunk must last twice as long as it takes to compute."
            )

    def on_hang(self, error: BaseException) -> None:
        """Free the thread that runs the policy, wherever it hangs."""
        self.session.watchdog.wake(error)
        if isinstance(self.controller.policy.network, Network):
            self.controller.policy.network.cancel()

    def _tick(self) -> None:
        self._look()
        self.steering.update(self.elapsed, self.session.state)
        if self.is_waiting:
            self._wait()
        else:
            self._act()

    def _look(self) -> None:
        if self.cameras:
            self.cameras.look(self.session, self.elapsed)
            self.cameras.record(self.session)

    def _act(self) -> None:
        session, controller = self.session, self.controller
        if not controller.ticks:
            session.enter_phase(Phase.POLICY)
        values = controller.commands.values.tolist()
        session.cycle.monitors.body.expects_steps = not self._walking or any(map(values.__getitem__, self._walking))
        wanted = controller.step(self._following_state() if session.dry_run else session.state)
        self._require_living_network()
        self.ticks += 1
        session.step(wanted)
        controller.sent(session.target)
        if self._has_stalled:
            self._has_stalled = False
            self._start_afresh()

    def _slow_down(self) -> None:
        """A walker that is stopped in full stride may topple, and a switch of policy can wait for it."""
        self.controller.commands.zero()
        for _ in range(round(SLOWING_TIME * self.controller.rate)):
            self._look()
            self._act()

    def _require_living_network(self) -> None:
        """The loop goes on sending while it waits for a chunk, so the watchdog sees no hang."""
        chunks = self.controller.chunks
        if chunks and chunks.worker and chunks.holding[0]:
            patience = max(self.session.config.patience or PATIENCE, HUNG_CHUNK * chunks.worker.seconds)
            if chunks.worker.busy_for > patience:
                advice = "Find what hangs in the policy. If it is merely slow, give it more `patience`."
                raise Stop(Reason.HUNG, f"no new chunk of actions came for {patience:.2g} s.\n{advice}")

    def _following_state(self) -> State:
        """A real run would have eased to the start pose, and followed its targets from there."""
        return replace(self.session.state, position=self.session.target, speed=np.zeros(len(self.session.target)))

    def _wait(self) -> None:
        if self.controller.ticks:
            self._start_afresh()
        self.session.step(self.session.target)

    def _start_afresh(self) -> None:
        self.controller.reset()
        self.session.hold()  # A walker comes to a stand first.
        self.session.start_at(self.controller.start_pose)


class RealTimePace(Listener):
    """Slows a simulation whose ticks are `period` seconds apart to real time, for someone to watch or steer."""

    def __init__(self, period: float) -> None:
        self._period = period
        self._wall_offset: float | None = None

    def on_tick(self, state: State, target: Array) -> None:
        """Sleep until the wall clock has caught up."""
        offset = time.perf_counter() - state.t
        if self._wall_offset is None or offset > self._wall_offset + self._period:
            self._wall_offset = offset
        time.sleep(max(self._wall_offset - offset, 0.0))


def with_gait_rate(policy: Policy, factor: float) -> Policy:
    """The same policy, with its phase running `factor` times as fast."""
    terms = tuple(
        term.model_copy(update={"period": term.period / factor}) if term.kind == "phase" and term.period else term
        for term in policy.contract.observations
    )
    return replace(policy, contract=policy.contract.model_copy(update={"observations": terms}))
