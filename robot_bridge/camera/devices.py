"""Cameras that show the present. Their `frame` waits for the next picture, so they belong on a capture thread."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from robot_bridge.camera.camera import Camera, CameraFrame, NoFrame
from robot_bridge.camera.pictures import Size, from_bgr, is_picture, opencv
from robot_bridge.types import Array

CHECK_IT = "Check its cable, and that no other program is using it."


class Device(Camera):
    """A camera that OpenCV opens by its number or its path, or a named pipe that another program streams video into.

    Args:
        address: Such as 0 or /dev/video2.
        resolution: The height and width to ask for. A device gives the nearest that it has.
    """

    is_live = True

    def __init__(self, address: int | Path, resolution: Size) -> None:
        self._address, self._capture = address, None
        if isinstance(address, Path) and address.is_fifo():
            return  # Opening it waits for its writer.
        self.has_noise = True
        cv2, capture = opencv(), self._open()
        # Uncompressed, two cameras do not fit on one USB 2 bus. Some drivers need the format before the size.
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, resolution[1])
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, resolution[0])

    def frame(self, t: float) -> CameraFrame:
        """The next frame."""
        is_read, decoded = (self._capture or self._open()).read()
        if not is_read:
            raise NoFrame(f"{self._name} gives no picture.\n{CHECK_IT}")
        return CameraFrame(from_bgr(decoded))

    def close(self) -> None:
        """Free the device."""
        if self._capture:
            self._capture.release()

    @property
    def _name(self) -> str:
        return f"device {self._address}" if isinstance(self._address, int) else str(self._address)

    def _open(self) -> Any:
        capture = opencv().VideoCapture(self._address if isinstance(self._address, int) else str(self._address))
        if not capture.isOpened():
            raise NoFrame(f"{self._name} cannot be opened.\n{CHECK_IT} The first camera is number 0.")
        self._capture = capture
        return capture


class OwnCamera(Camera):
    """A user's function that returns a new picture, or None if it has none. It may wait for one."""

    is_live = True

    def __init__(self, read: Callable[[], Array | None]) -> None:
        self._read = read

    def frame(self, t: float) -> CameraFrame:
        """What the function returns now."""
        if (given := self._read()) is None:
            raise NoFrame("its function gives no picture.\nCheck its wires and code.")
        picture = np.array(given)  # A copy, since drivers fill the same buffer again.
        if not is_picture(picture):
            raise NoFrame(
                f"its function gives {picture.dtype} of shape {picture.shape}.\n"
                "Return uint8 RGB of shape (height, width, 3)."
            )
        return CameraFrame(picture)
