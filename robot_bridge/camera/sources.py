"""From what a user names as a camera's source to the open camera."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeAlias

from robot_bridge.camera.camera import Camera, NoFrame
from robot_bridge.camera.capture import Capture
from robot_bridge.camera.devices import Device, OwnCamera
from robot_bridge.camera.files import PICTURE_SUFFIXES, Still, Video
from robot_bridge.camera.pictures import Size
from robot_bridge.camera.turned import ROTATIONS, Turned
from robot_bridge.errors import InputError
from robot_bridge.types import Array, StrPath

CameraSource: TypeAlias = int | StrPath | Callable[[], Array | None]
"""A device's number or path, a video, a picture, or a function that returns uint8 RGB of shape (height, width, 3).

A text may end in `,rotation=180`, or 90 or 270, to turn the pictures clockwise as LeRobot's option of that name does.
"""

QUICKEST_READS = 60.0  # A second, of a source that answers at once.
MOST_DEVICES = 100  # OpenCV reads the hundreds of a number as the choice of a driver.
ROTATION = ",rotation="
SOURCES = "Give a device's number or path, a video or a picture."


def open_camera(source: CameraSource, resolution: Size, in_real_time: bool = True, encodes: bool = False) -> Camera:
    """A camera that has a frame ready. Raises NoFrame if there is none.

    Args:
        source: Where the frames come from.
        resolution: The height and width to ask of a device.
        in_real_time: Whether the robot runs on the wall clock. If not, a video keeps exact step with its time.
        encodes: Whether each frame's JPEG will be wanted, so that it is made off the loop's thread.
    """
    source, degrees = _without_rotation(source)
    opened = _opened(source, resolution[::-1] if degrees % 180 else resolution)
    camera = Turned(opened, degrees) if degrees else opened
    if isinstance(opened, Still) or (isinstance(opened, Video) and not in_real_time):
        return camera
    return Capture(camera, 0.0 if isinstance(opened, Device) else 1 / QUICKEST_READS, encodes)


def _without_rotation(source: CameraSource) -> tuple[CameraSource, int]:
    if not isinstance(source, str) or ROTATION not in source:
        return source, 0
    source, _, given = source.rpartition(ROTATION)
    known = {"0": 0, "-90": 270} | {str(degrees): degrees for degrees in ROTATIONS}
    if given not in known:
        raise InputError(f"a camera cannot be turned by {given!r} degrees.\nGive rotation=90, 180 or 270.")
    return source, known[given]


def _opened(source: CameraSource, resolution: Size) -> Camera:
    if callable(source):
        return OwnCamera(source)
    if isinstance(source, int) or (isinstance(source, str) and source.strip().isdecimal()):
        if not 0 <= int(source) < MOST_DEVICES:
            raise NoFrame(f"there is no device {source}.\nThe first camera is number 0.")
        return Device(int(source), resolution)
    try:
        path = Path(source).expanduser()
        if path.is_char_device() or path.is_fifo():
            return Device(path.resolve(), resolution)
        if not path.is_file():
            raise NoFrame(f"there is no device or file {source}.\n{SOURCES}")
        return Still(path) if path.suffix.casefold() in PICTURE_SUFFIXES else Video(path)
    except OSError as error:
        raise NoFrame(f"{source} cannot be read: {error.strerror}.\nCheck its path and permissions.") from None


def parse_cameras(texts: Iterable[str]) -> dict[str, CameraSource]:
    """Sources by camera, from texts such as `front=0` and `wrist=clip.mp4`."""
    cameras: dict[str, CameraSource] = {}
    for text in texts:
        name, _, source = (part.strip() for part in text.partition("="))
        if not name or not source:
            raise InputError(f"cannot read the camera {text!r}.\nWrite it like front=0 or wrist=clip.mp4.")
        if name in cameras:
            raise InputError(f"the camera {name} is given twice.\nGive each one source.")
        cameras[name] = source
    return cameras
