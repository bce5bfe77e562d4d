"""The cameras of a run: their newest pictures, a stop when one is lost, and their frames for the recording."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping
from typing import cast

from robot_bridge.camera.camera import Camera, CameraFrame, NoFrame
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.images import kept_size
from robot_bridge.runtime.safety.stops import Reason, Stop
from robot_bridge.runtime.session import Session
from robot_bridge.types import Array

NOTICED_STRETCH = 1.05


class Cameras:
    """All that a policy sees through.

    Args:
        sources: The cameras that the user gave, by name.
        rendered: The pictures of the others, from a simulated scene.
        records: Whether the recording gets each frame.

    Attributes:
        has_live_source: Whether any shows the present, so that a simulation must keep to real time.
    """

    def __init__(
        self, sources: Mapping[str, Camera], rendered: Mapping[str, Array] | None = None, records: bool = False
    ) -> None:
        self.has_live_source = any(camera.is_live for camera in sources.values())
        self._sources, self._rendered, self._records = sources, rendered or {}, records
        self._frames: dict[str, CameraFrame] = {}
        self._recorded: dict[str, CameraFrame] = {}

    def look(self, session: Session, elapsed: float, reason: Reason = Reason.STALE) -> None:
        """Put the newest pictures into the session's state, `elapsed` seconds into the run.

        Raises Stop, for this `reason`, if a camera has none that is new enough.
        """
        for name, camera in self._sources.items():
            try:
                self._frames[name] = camera.frame(elapsed)
            except NoFrame as failure:
                raise Stop(reason, f"the camera {name} is lost: {failure}") from None
            if camera.is_frozen:
                session.messages.warn(f"The camera {name} repeats one picture exactly. It may be covered or frozen.")
        pictures = {name: frame.picture for name, frame in self._frames.items()}
        session.state.images = ChainMap(pictures, cast(MutableMapping[str, Array], self._rendered))

    def record(self, session: Session) -> None:
        """Give the recording those frames of the last `look` that it does not have yet."""
        if not self._records or (recorder := session.recorder) is None:
            return
        for name, frame in (self._frames | {name: CameraFrame(one) for name, one in self._rendered.items()}).items():
            if frame is not self._recorded.get(name):
                self._recorded[name] = frame
                recorder.add_frame(name, session.state.t, frame.jpeg)
        if recorder.is_full_of_frames:
            self._records = False
            session.messages.warn("The recording holds 1 GiB of frames, so it goes on without more.")

    def doubts(self, session: Session, controller: Controller) -> Iterator[str]:
        """After a `look`, ways in which the policy may not be seeing what it was trained on."""
        for observer in controller.image_observers.values():
            for term in observer.terms:
                size, whole = observer.form.size, session.state.images[str(term.camera)].shape
                height, width = kept_size(term, whole, size)
                stretch = (width / height) / (size[1] / size[0])
                if term.crop is None and max(stretch, 1 / stretch) > NOTICED_STRETCH:
                    yield (
                        f"The camera {term.camera}'s pictures of {width} × {height} are squeezed to the network's "
                        f'{size[1]} × {size[0]}. If they were cropped in training, give the term "crop": "centre".'
                    )
        for name, camera in self._sources.items():
            if not camera.is_live and name in controller.cameras and session.connection.emulation is None:
                yield f"The camera {name} is a file, so the policy cannot see what the robot really does."
