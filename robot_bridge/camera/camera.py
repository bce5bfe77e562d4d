"""What every source of frames offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

from robot_bridge.camera.pictures import as_jpeg
from robot_bridge.errors import InputError
from robot_bridge.types import Array


class NoFrame(InputError):
    """A camera cannot give a frame that is new enough. The message is the cause, and then the next step."""


@dataclass(frozen=True, eq=False)
class CameraFrame:
    """One `picture` of a camera: RGB bytes of shape (height, width, 3), which nobody may change."""

    picture: Array

    def __post_init__(self) -> None:
        self.picture.flags.writeable = False

    @cached_property
    def jpeg(self) -> bytes:
        """The picture as the content of a JPEG file."""
        return as_jpeg(self.picture)


class Camera(ABC):
    """A source of frames.

    Attributes:
        is_live: Whether it shows the present, and not a file.
        has_noise: Whether its pictures come straight from a sensor, so that no two are the same.
        is_frozen: Whether it has lately repeated one picture exactly, which a sensor's noise should not allow.
    """

    is_live = False
    has_noise = False
    is_frozen = False

    @abstractmethod
    def frame(self, t: float) -> CameraFrame:
        """The newest frame, `t` seconds into a run. It is the same object until there is a newer. Raises NoFrame."""

    def close(self) -> None:  # noqa: B027
        """Let go of the device or file."""
