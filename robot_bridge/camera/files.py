"""A picture or a video in place of a camera."""

import math
from pathlib import Path

import numpy as np

from robot_bridge.camera.camera import Camera, CameraFrame, NoFrame
from robot_bridge.camera.pictures import from_bgr, opencv

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
MAX_PICTURE_BYTES = 64 * 2**20
USUAL_RATE = 30.0  # Frames a second of a video that states none.
TIMING_SLACK = 0.1  # Of a frame's time, so that a tick which is read a moment early still gets its own.


class Still(Camera):
    """Shows one picture file for ever."""

    def __init__(self, path: Path) -> None:
        cv2 = opencv()
        if path.stat().st_size > MAX_PICTURE_BYTES:
            raise NoFrame(f"{path} is over the limit of 64 MiB.\nUse a smaller picture.")
        try:
            decoded = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
        except cv2.error:
            decoded = None
        if decoded is None:
            raise NoFrame(f"{path} cannot be read as a picture.\nSave it again as PNG or JPEG.")
        self._frame = CameraFrame(from_bgr(decoded))

    def frame(self, t: float) -> CameraFrame:
        """The picture."""
        return self._frame


class Video(Camera):
    """Plays a file once, at its own rate, from the start of the run. `frame` does the decoding.

    Attributes:
        rate: Frames a second.
    """

    def __init__(self, path: Path) -> None:
        cv2 = opencv()
        self._path, self._capture = path, cv2.VideoCapture(str(path.absolute()))
        stated = self._capture.get(cv2.CAP_PROP_FPS)
        self.rate: float = stated if 0 < stated < math.inf else USUAL_RATE
        is_read, decoded = self._capture.read()
        if not is_read:
            self.close()
            raise NoFrame(f"{path} cannot be read as a video or a picture.\nSave it again as MP4, PNG or JPEG.")
        self._frame, self._number = CameraFrame(from_bgr(decoded)), 0

    def frame(self, t: float) -> CameraFrame:
        """The frame that is on show after `t` seconds."""
        decoded = None
        while self._number < int(t * self.rate + TIMING_SLACK):
            is_read, decoded = self._capture.read()
            if not is_read:
                seconds = (self._number + 1) / self.rate
                raise NoFrame(
                    f"{self._path} ended after {seconds:.1f} s.\nUse a longer video, or a shorter `duration`."
                )
            self._number += 1
        if decoded is not None:
            self._frame = CameraFrame(from_bgr(decoded))
        return self._frame

    def close(self) -> None:
        """Close the file."""
        self._capture.release()
