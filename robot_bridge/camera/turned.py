"""A camera that is mounted on its side or upside down."""

from robot_bridge.camera.camera import Camera, CameraFrame
from robot_bridge.camera.pictures import opencv

ROTATIONS = {90: "ROTATE_90_CLOCKWISE", 180: "ROTATE_180", 270: "ROTATE_90_COUNTERCLOCKWISE"}


class Turned(Camera):
    """The frames of `camera`, turned clockwise by `degrees`, which is a key of `ROTATIONS`."""

    def __init__(self, camera: Camera, degrees: int) -> None:
        self.is_live, self.has_noise = camera.is_live, camera.has_noise
        self._camera, self._rotation = camera, getattr(opencv(), ROTATIONS[degrees])
        self._given: CameraFrame | None = None

    def frame(self, t: float) -> CameraFrame:
        """The camera's newest frame, turned."""
        if (given := self._camera.frame(t)) is not self._given:
            self._given, self._turned = given, CameraFrame(opencv().rotate(given.picture, self._rotation))
        return self._turned

    def close(self) -> None:
        """Close the camera."""
        self._camera.close()
