"""MuJoCo's viewer beside a run. It shows the whole simulation on sim://, and otherwise the measured joints."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import mujoco
import mujoco.viewer

from robot_bridge.errors import InputError
from robot_bridge.physics.scene import compile_spec, find_joints, scene_spec
from robot_bridge.runtime.loop import PolicyLoop
from robot_bridge.runtime.status import repeating

FRAME_PERIOD = 1 / 30


@contextmanager
def viewing(loop: PolicyLoop) -> Iterator[None]:
    """Closing the window finishes the run. The viewer has its own model, so nothing done in it reaches the robot."""
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise InputError("there is no display for the viewer.\nLeave out --view, or run this on a desktop.")
    session, emulator = loop.session, loop.session.connection.emulator
    spec = scene_spec(session.robot, "ground" if emulator else "stand")
    model = compile_spec(spec)
    data = mujoco.MjData(model)
    joints = [model.joint(joint.name).qposadr[0] for joint in find_joints(spec, session.robot)]
    try:
        window = mujoco.viewer.launch_passive(model, data, show_left_ui=False, show_right_ui=False)
    except RuntimeError as error:
        raise InputError(f"cannot open the viewer: {error}\nOn macOS, run: mjpython -m robot_bridge run ...") from None
    if session.robot.kind == "legged":
        window.cam.type, window.cam.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, 1

    def draw() -> None:
        if not window.is_running():
            loop.steering.finished = True
            return
        with window.lock():
            if emulator and emulator.plants.model.nq == model.nq:
                data.qpos[:] = emulator.plants.qpos[0]
            else:
                data.qpos[joints] = session.state.position
            mujoco.mj_forward(model, data)
        window.sync()

    with window, repeating(draw, FRAME_PERIOD) as start:
        start()
        yield
