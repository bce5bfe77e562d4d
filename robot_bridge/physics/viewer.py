"""MuJoCo's viewer beside a run. It shows the whole simulation on sim://, and otherwise the measured joints."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mujoco
import mujoco.viewer

from robot_bridge.errors import InputError
from robot_bridge.physics.scene import find_joints, scene_spec, tile_floors
from robot_bridge.robot.mjcf import compile_spec
from robot_bridge.runtime.loop import PolicyLoop
from robot_bridge.runtime.status import repeating

FRAME_PERIOD = 1 / 30
CLOSING_TIME = 5.0


@contextmanager
def viewing(loop: PolicyLoop) -> Iterator[None]:
    """Closing the window finishes the run. The viewer has its own model, so nothing done in it reaches the robot."""
    session, emulator = loop.session, loop.session.connection.emulator
    spec = scene_spec(session.robot, "ground" if emulator else "stand")
    tile_floors(spec)
    model = compile_spec(spec)
    data = mujoco.MjData(model)
    joints = [model.joint(joint.name).qposadr[0] for joint in find_joints(spec, session.robot)]
    whole = emulator.body.sim.batch.bind("qpos")[0] if emulator and emulator.body.sim.model.nq == model.nq else None

    def draw() -> None:
        if not window.is_running():
            loop.steering.finished = True
            return
        with window.lock():
            if whole is None:
                data.qpos[joints] = session.state.position
            else:
                data.qpos[:] = whole
            mujoco.mj_forward(model, data)
        window.sync()

    with _window(model, data) as window, repeating(draw, FRAME_PERIOD) as start:
        window.cam.elevation = -20
        if session.robot.kind == "legged":
            window.cam.type, window.cam.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, 1
        start()
        yield


@contextmanager
def _window(model: mujoco.MjModel, data: mujoco.MjData) -> Iterator[Any]:
    with warnings.catch_warnings(action="ignore"):  # Without a display, the viewer's own start-up ends the process.
        if sys.platform == "linux" and not mujoco.viewer.glfw.init():
            raise InputError("there is no display for the viewer.\nLeave out `view`, or run this on a desktop.")
    earlier = set(threading.enumerate())
    try:
        window = mujoco.viewer.launch_passive(model, data, show_left_ui=False, show_right_ui=False)
    except RuntimeError as error:
        raise InputError(f"cannot open the viewer: {error}\nOn macOS, run: mjpython -m robot_bridge run ...") from None
    its_threads = set(threading.enumerate()) - earlier
    try:
        yield window
    finally:
        window.close()
        for thread in its_threads:  # Python crashes if it exits while one still draws.
            thread.join(CLOSING_TIME)
