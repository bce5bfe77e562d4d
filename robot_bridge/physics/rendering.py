"""What cameras in a simulated scene see."""

import copy
import math
import os
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Self

import mujoco
import numpy as np

from robot_bridge.camera.pictures import Size
from robot_bridge.errors import InputError
from robot_bridge.physics.scene import PAYLOAD
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.policy.images import CameraNeeds
from robot_bridge.types import Array

WRIST_WORDS = ("wrist", "hand", "gripper")
UP = np.array([0.0, 0.0, 1.0])
FRONT_EYE, FRONT_AIM = np.array([0.75, 0.0, 0.4]), np.array([0.2, 0.0, 0.13])  # m, in the world
TRUNK_EYE, TRUNK_AIM = np.array([0.16, 0.0, 0.15]), np.array([0.8, 0.0, -0.1])  # m, from a walker's trunk
FRONT_FIELD, WRIST_FIELD = 50.0, 70.0  # Degrees from the picture's top to its bottom.
NEAREST, FARTHEST = 0.01, 20.0  # m
AMBIENT_LIGHT = 0.2
SPARE_GEOMS = 1000

_opening = threading.Lock()  # The first context sets up the display for the whole process.


class View(NamedTuple):
    """Where a camera is in the world, in m, which way it faces, and its vertical field of view in degrees."""

    eye: Array
    forward: Array
    up: Array
    field: float


class SceneImages(Mapping[str, Array]):
    """`State.images` of simulated robots. A picture is drawn only when it is read, as things stand then.

    A name stands for the model's own camera of that name. Failing that, one such as `wrist` looks from beside the
    gripper at its tip, and any other from the front.

    Args:
        sim: The robots.
        sizes: The height and width of each camera's pictures.
        robot: The one to draw. By default all, along a first axis.
    """

    def __init__(self, sim: VectorSim, sizes: Mapping[str, Size], robot: int | None = None) -> None:
        self._sim, self._sizes, self._robot = sim, sizes, robot
        self._drawn: dict[str, tuple[Array, Array]] = {}
        self._model = model = copy.copy(sim.model)
        model.vis.global_.offheight, model.vis.global_.offwidth = np.max(list(sizes.values()), axis=0)
        model.vis.quality.shadowsize = 0  # Without a graphics card, shadows take ten times as long as the rest.
        model.vis.headlight.ambient = np.maximum(model.vis.headlight.ambient, AMBIENT_LIGHT)
        self._data, self._scene = mujoco.MjData(model), mujoco.MjvScene(model, model.ngeom + SPARE_GEOMS)
        self._camera, self._options = mujoco.MjvCamera(), mujoco.MjvOption()
        self._options.sitegroup[:] = 0
        if "wrist" in map(self.view_of, sizes):
            self._wrist, self._tip = self._wrist_parts()
        try:
            with _opening, warnings.catch_warnings(action="ignore"):
                self._gl = _gl_context(model.vis.global_.offwidth, model.vis.global_.offheight)
                self._gl.make_current()
                self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        except Exception as error:  # GLFW, EGL and OSMesa each fail in their own way.
            raise InputError(
                f"MuJoCo cannot draw the scene for the policy's cameras here: {error}\n"
                "On Linux, install EGL (Debian's libegl1 and libgl1-mesa-dri), and set MUJOCO_GL to egl."
            ) from None
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)

    def view_of(self, name: str) -> str:
        """Which camera draws the pictures of this name: `model`, `wrist` or `front`."""
        if mujoco.mj_name2id(self._model, mujoco.mjtObj.mjOBJ_CAMERA, name) >= 0:
            return "model"
        return "wrist" if any(word in name.casefold() for word in WRIST_WORDS) else "front"

    def __getitem__(self, name: str) -> Array:
        size, qpos = self._sizes[name], self._sim.qpos
        if name not in self._drawn or not np.array_equal(self._drawn[name][0], qpos):
            self._gl.make_current()
            if self._robot is None:
                pictures = np.stack([self._draw(name, size, own) for own in qpos])
            else:
                pictures = self._draw(name, size, qpos[self._robot])
            pictures.flags.writeable = False
            self._drawn[name] = qpos.copy(), pictures
        return self._drawn[name][1]

    def __contains__(self, name: object) -> bool:
        return name in self._sizes

    def __iter__(self) -> Iterator[str]:
        return iter(self._sizes)

    def __len__(self) -> int:
        return len(self._sizes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._gl.make_current()
        self._context.free()
        self._gl.free()

    def _draw(self, name: str, size: Size, qpos: Array) -> Array:
        model, data, camera = self._model, self._data, self._camera
        data.qpos = qpos
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_camlight(model, data)
        if (view := self.view_of(name)) == "model":
            camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, model.camera(name).id
        else:
            camera.type = mujoco.mjtCamera.mjCAMERA_USER
            self._look(self._wrist_view() if view == "wrist" else self._front_view())
        mujoco.mjv_updateScene(model, data, self._options, None, camera, mujoco.mjtCatBit.mjCAT_ALL, self._scene)
        upside_down, viewport = np.empty((*size, 3), np.uint8), mujoco.MjrRect(0, 0, size[1], size[0])
        mujoco.mjr_render(viewport, self._scene, self._context)
        mujoco.mjr_readPixels(upside_down, None, viewport, self._context)
        return upside_down[::-1].copy()

    def _look(self, view: View) -> None:
        forward = view.forward / np.linalg.norm(view.forward)
        up = view.up - (view.up @ forward) * forward
        for eye in self._scene.camera:
            eye.pos, eye.forward, eye.up = view.eye, forward, up / np.linalg.norm(up)
            eye.frustum_near, eye.frustum_far = NEAREST, FARTHEST
            eye.frustum_top = NEAREST * math.tan(math.radians(view.field) / 2)
            eye.frustum_bottom = -eye.frustum_top
            eye.frustum_center, eye.frustum_width, eye.orthographic = 0.0, 0.0, 0

    def _front_view(self) -> View:
        if self._sim.robot.kind != "legged":
            return View(FRONT_EYE, FRONT_AIM - FRONT_EYE, UP, FRONT_FIELD)
        trunk = self._data.body(self._sim.root_body)
        turn = trunk.xmat.reshape(3, 3)
        return View(trunk.xpos + turn @ TRUNK_EYE, turn @ (TRUNK_AIM - TRUNK_EYE), turn @ UP, FRONT_FIELD)

    def _wrist_view(self) -> View:
        eye, palm = self._data.xpos[self._wrist], self._data.xpos[self._model.body_parentid[self._wrist]]
        return View(eye, self._data.site_xpos[self._tip] - eye, eye - palm, WRIST_FIELD)

    def _wrist_parts(self) -> tuple[int, int]:
        """The payload is where the usual wrist camera's mass sits."""
        robot = self._sim.robot
        wrist = mujoco.mj_name2id(self._model, mujoco.mjtObj.mjOBJ_BODY, PAYLOAD)
        tip = mujoco.mj_name2id(self._model, mujoco.mjtObj.mjOBJ_SITE, robot.tip_site or "")
        if min(wrist, tip) < 0:
            name = next(name for name in self._sizes if self.view_of(name) == "wrist")
            raise InputError(f'the model has no place for a wrist camera.\nAdd <camera name="{name}"/> to its MJCF.')
        return wrist, tip


def scene_images(sim: VectorSim, cameras: Mapping[str, CameraNeeds]) -> AbstractContextManager[Mapping[str, Array]]:
    """`SceneImages` of a batch for a controller's `cameras`. With none, nothing needs to be able to draw."""
    return SceneImages(sim, {name: needs.detail for name, needs in cameras.items()}) if cameras else nullcontext({})


def _gl_context(width: int, height: int) -> Any:
    """MuJoCo's own choice needs a display on Linux, unless MUJOCO_GL was set before it was imported."""
    if sys.platform == "linux" and not any(map(os.environ.get, ("MUJOCO_GL", "DISPLAY", "WAYLAND_DISPLAY"))):
        from mujoco.egl import GLContext

        return GLContext(width, height)
    return mujoco.GLContext(width, height)
