"""Takes a robot through plans, tick by tick."""

import math
from collections.abc import Iterator

import numpy as np

from robot_bridge.identify.excitation.plan import Plan
from robot_bridge.identify.excitation.signals import glide
from robot_bridge.identify.excitation.stand import Stand
from robot_bridge.identify.zeros.passes import ArmSignals
from robot_bridge.logs.recording import Phase
from robot_bridge.runtime.session import Session
from robot_bridge.types import Progress

STAGE = "Recording"
LEAVING_SPEED = 0.7  # rad/s at most, out of the rest pose
TICKS_PER_REPORT = 25
MOST_SKIPPED = 4


class Player:
    """Sends plans' goals through a recorded session. The session's own stop brings the robot back.

    Args:
        session: Entered, but not yet armed.
        stand: What watches a legged robot.
        seconds: How long all the plans take together.
        progress: Hears the share of that which has been played.
    """

    def __init__(self, session: Session, stand: Stand | None, seconds: float, progress: Progress) -> None:
        self._session, self._stand, self._seconds, self._progress = session, stand, seconds, progress
        self._played = 0.0

    def arm(self) -> None:
        """Take charge of the servos, and probe a legged robot's stand."""
        session = self._session
        self._progress(STAGE, 0.0)
        recorder = session.recorder
        session.record_to(None)  # A robot that the probe refuses must leave no file.
        session.arm()
        if self._stand:
            self._stand.probe()
        session.record_to(recorder)

    def play(self, plan: Plan) -> None:
        """Ease to the start of `plan`, and send every goal."""
        for _ in self._ticks(plan):
            pass

    def play_and_watch(self, plan: Plan) -> ArmSignals:
        """The same, and return what the joints did meanwhile."""
        session, rows = self._session, []
        for _ in self._ticks(plan):
            reading = session.reading
            lost = np.where(reading.fresh, 0.0, np.nan)
            rows.append((reading.t, session.target, reading.position + lost, reading.duty * reading.voltage + lost))
        return ArmSignals(*map(np.array, zip(*rows, strict=True)))

    def _ticks(self, plan: Plan) -> Iterator[None]:
        session, recorder = self._session, self._session.recorder
        assert recorder is not None
        session.enter_phase(Phase.EASING)
        self._approach(plan)
        for stretch in plan.stretches:
            session.enter_phase(Phase.HELD_OUT if stretch.held_out else Phase.EXCITATION)
            recorder.event(stretch.name)
            for count, tick in enumerate(_ticks_by_the_clock(session, len(stretch.goals))):
                state = session.jump(stretch.goals[tick])
                if self._stand:
                    self._stand.watch(state)
                if count % TICKS_PER_REPORT == 0:
                    self._progress(STAGE, min((self._played + tick / plan.rate) / self._seconds, 1.0))
                yield
            self._played += len(stretch.goals) / plan.rate

    def _approach(self, plan: Plan) -> None:
        session = self._session
        if self._stand is None:
            session.ease_to(plan.approach[-1], LEAVING_SPEED)
            return
        # The session has no guard for legs, and would not notice a robot that pushes itself up off the floor.
        for waypoint in plan.approach:
            seconds = math.pi / 2 * abs(waypoint - session.target).max() / LEAVING_SPEED
            for goal in glide(session.target, waypoint, seconds, plan.rate):
                self._stand.watch(session.step(goal))


def _ticks_by_the_clock(session: Session, ticks: int) -> Iterator[int]:
    """A slow host skips goals, so that the motion keeps its speed and its length. A pause never becomes a leap."""
    tick = 0.0
    while round(tick) < ticks:
        before = session.state.t
        yield round(tick)
        tick += min((session.state.t - before) * session.rate, MOST_SKIPPED)
