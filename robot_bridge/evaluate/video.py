"""A run, drawn by MuJoCo as an animated GIF."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

import mujoco
import numpy as np

from robot_bridge.errors import InputError, install_advice
from robot_bridge.evaluate.trace import Trace
from robot_bridge.physics.scene import tile_floors

WIDTH, HEIGHT = 480, 360
FRAME_SECONDS = 0.04
LONGEST = 30.0  # s
ARM_CENTRE, TRUNK_HEIGHT = (0.15, 0, 0.15), 0.2  # m: where the camera looks.


class RunFilmer:
    """Draws runs of one model. `open_filmer` makes it."""

    def __init__(self, model: mujoco.MjModel, renderer: mujoco.Renderer) -> None:
        self._model, self._renderer = model, renderer

    def film(self, trace: Trace, robot: int) -> bytes:
        """One robot of the batch, until it stops or LONGEST has passed. The view follows a walking robot."""
        from PIL import Image

        data, view = mujoco.MjData(self._model), mujoco.MjvCamera()
        view.distance, view.azimuth, view.elevation = 0.95, 125, -25
        frames = []
        for t in np.arange(0, min(trace.stopped_at[robot], LONGEST) + 1e-9, FRAME_SECONDS):
            row = round(t / trace.t[1])
            data.qpos = trace.qpos[robot, row]
            mujoco.mj_fwdPosition(self._model, data)
            view.lookat = ARM_CENTRE if trace.trunk is None else (*trace.trunk[robot, row, :2], TRUNK_HEIGHT)
            self._renderer.update_scene(data, view)
            frames.append(Image.fromarray(self._renderer.render()))
        gif = io.BytesIO()
        frames[0].save(gif, "GIF", save_all=True, append_images=frames[1:], duration=1000 * FRAME_SECONDS, loop=0)
        return gif.getvalue()


@contextmanager
def open_filmer(spec: mujoco.MjSpec) -> Iterator[RunFilmer]:
    """A camera for the model that runs are simulated in. Raises InputError where nothing can be drawn."""
    if find_spec("PIL") is None:
        raise InputError(f"a video needs Pillow.\n{install_advice('video')}")
    tile_floors(spec)
    spec.visual.global_.offwidth, spec.visual.global_.offheight = WIDTH, HEIGHT
    spec.visual.quality.shadowsize = 1024
    spec.visual.headlight.ambient = 0.35, 0.35, 0.35
    model = spec.compile()
    try:
        with warnings.catch_warnings(action="ignore"):
            renderer = mujoco.Renderer(model, HEIGHT, WIDTH)
    except Exception as error:  # GLFW, EGL and OSMesa each fail in their own way.
        raise InputError(f"MuJoCo cannot draw here: {error}\nSet MUJOCO_GL to egl or osmesa, and install it.") from None
    with renderer:
        yield RunFilmer(model, renderer)
