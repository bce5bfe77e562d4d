"""Takes a robot through a plan."""

import math
from collections.abc import Iterator

from robot_bridge.identify.excitation.plan import Plan
from robot_bridge.identify.excitation.signals import glide
from robot_bridge.identify.excitation.stand import Stand
from robot_bridge.logs.recording import Phase
from robot_bridge.runtime.session import Session
from robot_bridge.types import Progress

STAGE = "Recording"
LEAVING_SPEED = 0.7  # rad/s at most, out of the rest pose
TICKS_PER_REPORT = 25
MOST_SKIPPED = 4


def play(plan: Plan, session: Session, stand: Stand | None, progress: Progress) -> None:
    """Arm a recorded session, and send every goal. The session's own stop brings the robot back."""
    progress(STAGE, 0.0)
    recorder, session.recorder = session.recorder, None  # A robot that the probe refuses must leave no file.
    assert recorder is not None
    session.arm()
    if stand:
        stand.probe()
    session.recorder = recorder
    recorder.phase = Phase.EASING
    if stand:
        _ease_on_stand(plan, session, stand)
    else:
        session.ease_to(plan.approach[-1], LEAVING_SPEED)
    played = 0
    for stretch in plan.stretches:
        recorder.phase = Phase.HELD_OUT if stretch.held_out else Phase.EXCITATION
        recorder.event(stretch.name)
        for count, tick in enumerate(_ticks_by_the_clock(session, len(stretch.goals))):
            state = session.step(stretch.goals[tick], math.inf)
            if stand:
                stand.watch(state)
            if count % TICKS_PER_REPORT == 0:
                progress(STAGE, (played + tick) / plan.rate / plan.seconds)
        played += len(stretch.goals)
    progress(STAGE, 1.0)


def _ticks_by_the_clock(session: Session, ticks: int) -> Iterator[int]:
    """A slow host skips goals, so that the motion keeps its speed and its length. A pause never becomes a leap."""
    tick = 0.0
    while round(tick) < ticks:
        before = session.state.t
        yield round(tick)
        tick += min((session.state.t - before) * session.rate, MOST_SKIPPED)


def _ease_on_stand(plan: Plan, session: Session, stand: Stand) -> None:
    """The session has no guard for legs, and would not notice a robot that pushes itself up off the floor."""
    for waypoint in plan.approach:
        seconds = math.pi / 2 * abs(waypoint - session.target).max() / LEAVING_SPEED
        for goal in glide(session.target, waypoint, seconds, plan.rate):
            stand.watch(session.step(goal))
