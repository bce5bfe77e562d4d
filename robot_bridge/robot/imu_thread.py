"""Reads an IMU on a thread of its own, so that a slow bus cannot hold up the control loop."""

import math
import threading
import time
from collections import deque
from statistics import median

from robot_bridge.robot.sensors import Imu, ImuSample
from robot_bridge.robot.stop_flag import StopFlag

SAMPLE_PERIOD = 0.01  # s. The BNO055 fuses at 100 Hz.
LEAD = 0.002  # s before a tick asks for it that a sample should be ready
SLOWEST_STEP = 0.025  # s between ticks. A slower loop is not kept in step with, since a missed sample would be old.
TIMED_READS = 25
JOIN_TIMEOUT = 1.0  # s


class ImuThread:
    """An `Imu` that answers at once, with the last sample that `imu` gave.

    While it is asked at a steady rate it takes one sample for each request, just ahead of it. That sample is newer
    than one of a steady 100 a second, and a software I²C bus keeps a core busy for as long as it reads.
    If `imu` fails or hangs, that sample repeats, which `Sensors` takes for silence.
    """

    def __init__(self, imu: Imu) -> None:
        self._imu = imu
        self._sample: ImuSample | None = None
        self._read_times: deque[float] = deque(maxlen=TIMED_READS)
        self._asked_at = (-math.inf,) * 3
        self._closed = StopFlag()
        self._take_sample()
        self._thread = threading.Thread(target=self._keep_reading, name="robot-bridge IMU", daemon=True)
        self._thread.start()

    @property
    def read_time(self) -> float:
        """The seconds that a read has lately taken."""
        return median(self._read_times.copy())

    def read(self) -> ImuSample | None:
        """The newest sample, or None if there has been none."""
        self._asked_at = (*self._asked_at[1:], time.perf_counter())
        return self._sample

    def close(self) -> None:
        """Stop reading."""
        self._closed.set()
        self._thread.join(JOIN_TIMEOUT)

    def _keep_reading(self) -> None:
        is_new = False
        while not self._closed.wait(self._pause(is_new)):
            is_new = self._take_sample()

    def _pause(self, is_new: bool) -> float:
        read_time = self._read_times[-1]
        in_step = pause_in_step(self._asked_at, time.perf_counter(), read_time) if is_new else None
        return max(SAMPLE_PERIOD - read_time, 0.0) if in_step is None else in_step

    def _take_sample(self) -> bool:
        started = time.perf_counter()
        sample = self._imu.read()
        self._sample = sample or self._sample
        self._read_times.append(time.perf_counter() - started)
        return sample is not None


def pause_in_step(asked_at: tuple[float, ...], now: float, read_time: float) -> float | None:
    """Seconds until a read should start, to be ready for the first request that the newest sample is too old for.

    None unless the last three requests, `asked_at`, were evenly spaced and go on. All are in s.
    """
    first, second, last = asked_at
    period = (last - first) / 2
    is_steady = SAMPLE_PERIOD + read_time < period <= SLOWEST_STEP and abs(last - second - period) < LEAD / 2
    if not is_steady or now - last > period + LEAD:
        return None
    due = last + period
    if due - now < 2 * LEAD:  # The newest sample is for that one.
        due += period
    return max(due - LEAD - read_time - now, 0.0)
