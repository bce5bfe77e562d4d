"""Reads an IMU on a thread of its own, so that a slow bus cannot hold up the control loop."""

import threading
import time
from collections import deque
from statistics import median

from robot_bridge.robot.sensors import Imu, ImuSample

SAMPLE_PERIOD = 0.01  # s. The BNO055 fuses at 100 Hz.
TIMED_READS = 25
JOIN_TIMEOUT = 1.0  # s


class ImuThread:
    """An `Imu` that answers at once, with the last sample that `imu` gave.

    If `imu` fails or hangs, that sample repeats, which `Sensors` takes for silence.
    """

    def __init__(self, imu: Imu) -> None:
        self._imu = imu
        self._sample: ImuSample | None = None
        self._read_times: deque[float] = deque(maxlen=TIMED_READS)
        self._closed = threading.Event()
        self._take_sample()
        self._thread = threading.Thread(target=self._keep_reading, name="robot-bridge IMU", daemon=True)
        self._thread.start()

    @property
    def read_time(self) -> float:
        """The seconds that a read has lately taken."""
        return median(self._read_times.copy())

    def read(self) -> ImuSample | None:
        """The newest sample, or None if there has been none."""
        return self._sample

    def close(self) -> None:
        """Stop reading."""
        self._closed.set()
        self._thread.join(JOIN_TIMEOUT)

    def _keep_reading(self) -> None:
        while not self._closed.wait(max(SAMPLE_PERIOD - self._read_times[-1], 0.0)):
            self._take_sample()

    def _take_sample(self) -> None:
        started = time.perf_counter()
        self._sample = self._imu.read() or self._sample
        self._read_times.append(time.perf_counter() - started)
