"""Fixed-rate ticks on absolute deadlines."""

import numpy as np

from robot_bridge.bus.transport import Transport

LATE_SHARE = 0.25  # Of a period.
LATENESS_STEP = 50e-6
LATENESS_BINS = 2000


class Ticker:
    """Deadline k is `start + k * period`, so lateness never adds up. Missed deadlines are skipped, not caught up."""

    def __init__(self, transport: Transport, rate: float) -> None:
        self.period = 1 / rate
        self._transport = transport
        self.restart()

    def restart(self) -> None:
        """Make now deadline 0."""
        self.start = self._transport.now()
        self.deadline = 0
        self.clear_counts()

    def resume(self) -> None:
        """Go on after a pause, which then counts as neither late nor skipped."""
        if (now := self._transport.now()) > self.next_deadline:
            self.start = now - self.deadline * self.period

    def clear_counts(self) -> None:
        """Count ticks and lateness from now."""
        self.ticks = 0
        self.late_ticks = 0
        self._counted_from = self.deadline
        self._lateness = [0] * LATENESS_BINS  # A histogram, so that memory stays flat however long the run.

    @property
    def next_deadline(self) -> float:
        return self.start + (self.deadline + 1) * self.period

    @property
    def share_kept(self) -> float:
        """Of the deadlines, those that got a tick."""
        return (self.ticks + 1) / (self.deadline - self._counted_from + 1)

    def wait(self) -> float:
        """Sleep until the next deadline, and return the time."""
        due = self.next_deadline
        self._transport.sleep_until(due)
        now = self._transport.now()
        lateness = max(now - due, 0.0)
        self.ticks += 1
        self.late_ticks += lateness > LATE_SHARE * self.period
        self._lateness[min(int(lateness / LATENESS_STEP), LATENESS_BINS - 1)] += 1
        self.deadline += 1 + round(lateness / self.period)
        return now

    def lateness(self, share: float) -> float:
        """Seconds after their deadline within which this share of the ticks started, up to 0.1."""
        return float(np.searchsorted(np.cumsum(self._lateness), share * self.ticks) + 1) * LATENESS_STEP
