"""A running robot at a glance, handed to watchers on threads of their own so that none can hold up the loop."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from robot_bridge.runtime.loop import PolicyLoop

JOIN_TIMEOUT = 1.0


class LiveStatus(NamedTuple):
    """What `run` gives its `watch` function."""

    stage: str  # starting, running, paused or stopping
    elapsed: float  # Seconds since the policy started.
    rate: float  # Hz, as achieved.
    late_ticks: int
    bus_errors: dict[str, int]  # Replies lost or corrupt, by joint.
    voltage: float  # The lowest.
    temperature: float  # The highest, in degrees Celsius.
    hottest: str
    commands: dict[str, float]


def status_of(loop: PolicyLoop) -> LiveStatus:
    """The loop's status now."""
    session, commands = loop.session, loop.controller.commands
    reading, misses = session.reading, session.connection.driver.misses
    stage = "stopping" if session.reason else "paused" if loop.is_waiting else "running" if loop.ticks else "starting"
    ticker = session.cycle.ticker
    return LiveStatus(
        stage,
        loop.elapsed,
        session.rate * ticker.share_kept,
        ticker.late_ticks,
        {joint.name: misses[joint.id] for joint in session.robot.joints if misses[joint.id]},
        float(reading.voltage.min()),
        float(reading.temperature.max()),
        session.robot.joint_names[reading.temperature.argmax()],
        dict(zip(commands.names, commands.values.tolist(), strict=True)),
    )


@contextmanager
def repeating(action: Callable[[], None], period: float) -> Iterator[Callable[[], None]]:
    """Yields a function that starts calling `action` every `period` seconds, until the block or its terminal ends."""
    done = threading.Event()

    def repeat() -> None:
        with suppress(OSError):
            while not done.wait(period):
                action()

    thread = threading.Thread(target=repeat, name="robot-bridge watcher", daemon=True)
    try:
        yield thread.start
    finally:
        done.set()
        if thread.is_alive():
            thread.join(JOIN_TIMEOUT)
