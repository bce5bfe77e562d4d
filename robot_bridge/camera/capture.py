"""Reading a camera on a thread of its own, so that the control loop never waits for it."""

import math
import threading
import time
from typing import NamedTuple

import numpy as np

from robot_bridge.camera.camera import Camera, CameraFrame, NoFrame
from robot_bridge.types import Array

STALE = 0.5  # s, as LeRobot allows.
FIRST_FRAME_TIMEOUT = 5.0  # s
FROZEN = 1.0  # s
CLOSE_TIMEOUT = 1.0  # s
RETRY_PERIOD = 0.02  # s
SAMPLED = np.s_[::16, ::16]  # Enough of a picture to show a sensor's noise.
BLANK = 16  # Levels of brightness, in the picture of a lens that is covered or dazzled.


class _Newest(NamedTuple):
    frame: CameraFrame
    arrived: float


class Capture(Camera):
    """Keeps the newest frame of a camera. It is ready once the first has come.

    Args:
        camera: Is read, and in the end closed, by the thread.
        period: The fewest seconds between two reads, for a camera that answers at once.
        encodes: Whether the thread also makes each frame's JPEG.
    """

    def __init__(self, camera: Camera, period: float = 0.0, encodes: bool = False) -> None:
        self.is_live, self._camera, self._period, self._encodes = camera.is_live, camera, period, encodes
        self._t, self._changed, self._has_changed = 0.0, math.inf, False
        self._newest: _Newest | None = None
        self._failure: str | None = None
        self._has_begun, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._capture, name="robot-bridge camera", daemon=True)
        self._thread.start()
        if not self._has_begun.wait(FIRST_FRAME_TIMEOUT):
            self.close()
            raise NoFrame(self._failure or f"no frame came in {FIRST_FRAME_TIMEOUT:g} s.\nCheck that it is on.")

    def frame(self, t: float) -> CameraFrame:
        """The newest frame, at once. Raises NoFrame if it is older than STALE."""
        self._t, newest = t, self._newest
        if newest is None or time.monotonic() - newest.arrived > STALE:
            raise NoFrame(self._failure or f"no new frame came for {STALE:g} s.\nCheck its cable and its rate.")
        return newest.frame

    def close(self) -> None:
        """End the thread. One that hangs in a driver is left behind."""
        self._closing.set()
        self._thread.join(CLOSE_TIMEOUT)

    def _capture(self) -> None:
        try:
            while not self._closing.is_set():
                started = time.monotonic()
                pause = self._period if self._read() else RETRY_PERIOD
                self._closing.wait(started + pause - time.monotonic())
        finally:
            self._camera.close()

    def _read(self) -> bool:
        try:
            frame, now = self._camera.frame(self._t), time.monotonic()
            if self._encodes:
                _ = frame.jpeg
        except NoFrame as failure:
            self._failure = str(failure)
            return False
        except Exception as error:  # A driver's or the user's. A camera that recovers in time does no harm.
            self._failure = f"it raised {type(error).__name__}: {error}.\nCheck its wires and code."
            return False
        if self._newest is None or not _is_same(frame.picture, self._newest.frame.picture):
            self._changed, self._has_changed = now, self._newest is not None
        elif self._camera.has_noise and self._has_changed and np.ptp(frame.picture[SAMPLED]) > BLANK:
            # Some drivers go on handing out the last frame of a camera that has been unplugged.
            self._failure = "it has frozen on one picture.\nCheck its cable, and plug it in again."
            return False
        self.is_frozen = self.is_live and now - self._changed > FROZEN
        self._newest, self._failure = _Newest(frame, now), None
        self._has_begun.set()
        return True


def _is_same(one: Array, other: Array) -> bool:
    return np.array_equal(one[SAMPLED], other[SAMPLED]) and np.array_equal(one, other)
