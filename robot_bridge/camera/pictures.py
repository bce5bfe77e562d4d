"""Pictures, which are RGB bytes of shape (height, width, 3), and what OpenCV does to them."""

from typing import Any

import numpy as np

from robot_bridge.errors import InputError, install_advice
from robot_bridge.types import Array

Size = tuple[int, int]
"""Height and width, in pixels."""

JPEG_QUALITY = 85


def opencv() -> Any:
    """The module cv2, or an InputError that says how to get it."""
    try:
        import cv2
    except ImportError as error:
        raise InputError(f"cameras need OpenCV: {error}.\n{install_advice('camera')}") from None
    return cv2


def is_picture(given: Array) -> bool:
    """Whether `given` is one picture."""
    return given.dtype == np.uint8 and given.size > 0 and given.shape[2:] == (3,)


def resized(picture: Array, size: Size, method: str) -> Array:
    """`picture` at `size`, by the `method` area, linear, cubic or nearest."""
    if picture.shape[:2] == size:
        return picture
    cv2 = opencv()
    return np.asarray(cv2.resize(picture, size[::-1], interpolation=getattr(cv2, f"INTER_{method.upper()}")))


def in_colours(picture: Array, colours: str) -> Array:
    """`picture` as rgb, bgr or gray, of which the last has one channel."""
    if colours == "rgb":
        return picture
    cv2 = opencv()
    return np.atleast_3d(cv2.cvtColor(picture, getattr(cv2, f"COLOR_RGB2{colours.upper()}")))


def from_bgr(decoded: Array) -> Array:
    """The picture of a frame that OpenCV has decoded."""
    cv2 = opencv()
    return np.asarray(cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB))


def as_jpeg(picture: Array) -> bytes:
    """The content of a JPEG file."""
    cv2 = opencv()
    return bytes(cv2.imencode(".jpg", in_colours(picture, "bgr"), [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1])
