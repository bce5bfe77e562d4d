"""Opens the cameras of `run`."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager

from robot_bridge.camera.camera import Camera, NoFrame
from robot_bridge.camera.sources import CameraSource, open_camera
from robot_bridge.errors import InputError
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.images import CameraNeeds
from robot_bridge.robot.connection import Connection
from robot_bridge.runtime.cameras import Cameras
from robot_bridge.types import Array

logger = logging.getLogger(__name__)


@contextmanager
def open_cameras(
    sources: Mapping[str, CameraSource], controllers: Sequence[Controller], connection: Connection, records: bool
) -> Iterator[Cameras | None]:
    """Every camera with a frame ready, or None if the run has none. A simulation renders those without a source.

    The first of `controllers` runs now. The others' cameras are opened too, so that none is missed at a switch.
    """
    needs = {name: own for controller in reversed(controllers) for name, own in controller.cameras.items()}
    missing = [name for name in needs if name not in sources]
    if (unused := [name for name in sources if name not in needs]) and (missing or not records):
        advice = f"Its cameras are {', '.join(needs)}." if needs else "Leave it out, or add `record_frames=True`."
        raise InputError(f"{controllers[0].policy.name} has no camera {', '.join(unused)}.\n{advice}")
    if missing and connection.emulator is None:
        policy = next(controller.policy.name for controller in controllers if missing[0] in controller.cameras)
        example = " ".join(f'`cameras="{name}={number}"`' for number, name in enumerate(needs) if name in missing)
        raise InputError(f"{policy} needs the camera {', '.join(missing)}.\nGive each a source, such as: {example}")
    if records and not (needs or sources):
        raise InputError("there is no camera whose frames could be recorded.\nGive one with `cameras`.")
    with ExitStack() as stack:
        opened: dict[str, Camera] = {}
        for name, source in sources.items():
            try:
                camera = open_camera(source, needs.get(name, CameraNeeds()).resolution, not connection.virtual, records)
            except NoFrame as failure:
                raise InputError(f"the camera {name} is missing: {failure}") from None
            opened[name] = stack.enter_context(closing(camera))
        rendered: Mapping[str, Array] = {}
        if missing and connection.emulator:
            from robot_bridge.physics.rendering import SceneImages

            sizes = {name: needs[name].detail for name in missing}
            rendered = scene = stack.enter_context(SceneImages(connection.emulator.body.sim, sizes, robot=0))
            for name in missing:
                logger.info(f"The camera {name} shows the simulated scene, from the {scene.view_of(name)} view.")
        yield Cameras(opened, rendered, records) if opened or missing else None
