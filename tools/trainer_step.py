"""Replay logs through the step lines that `export` gives to trainers, beside the full law and bare actuators.

Usage: python tools/trainer_step.py PROFILE LOG...
"""

import sys
from types import SimpleNamespace

import mujoco
import numpy as np
from scipy.special import ndtr

from robot_bridge.export.actuators import write_servos
from robot_bridge.export.randomiser import Randomiser
from robot_bridge.export.trainers import render_trainer, trainer_ranges
from robot_bridge.identify.fit.scoring import score
from robot_bridge.logs.load import load_logs
from robot_bridge.physics.replay import first_pose, inputs_at
from robot_bridge.physics.scene import scene_spec
from robot_bridge.profile.profile import Profile, load_profile
from robot_bridge.profile.ranges import Ranges
from robot_bridge.types import Array


def on_numpy(profile: Profile, model: mujoco.MjModel | None = None) -> SimpleNamespace:
    """The part that every trainer's file shares, with NumPy in place of JAX or PyTorch."""
    text = render_trainer(profile, "playground", model)
    names = {"np": np, "xp": np, "ndtr": ndtr, "constant": lambda values, like: np.asarray(values)}
    exec("import math\n" + text[text.index("ROBOT = ") : text.index("def _names(")], names)
    return SimpleNamespace(**names)


def follow(profile: Profile, start: Array, goals: Array, dt: float, lines: bool = True) -> Array:
    """The angles before each step, shape (steps, joints), of position actuators with the full law's values."""
    servos = on_numpy(profile)
    drawn = servos.CENTRE | {name: np.array(values) for name, values in servos.FIRMWARE.items()}
    spec = scene_spec(profile.description(), "free")
    write_servos(spec, profile, "portable")
    model = spec.compile()
    model.opt.timestep, model.actuator_ctrllimited = dt, False
    randomiser = Randomiser(model, Ranges(robot=profile.robot, forms={"law": trainer_ranges(profile)}), duty_caps={})
    randomiser.apply_values(np.array([entry.centre for entry in randomiser.ranges]))
    data = mujoco.MjData(model)
    data.qpos = start
    state, path = servos.start_servos(start, dt), np.empty_like(goals)
    for step, goal in enumerate(goals):
        path[step] = data.qpos
        state, control = servos.advance_servos(state, drawn, goal, data.qpos, data.qvel, dt)
        data.ctrl = control if lines else goal
        mujoco.mj_step(model, data)
    return path


def main(profile_path: str, *paths: str) -> None:
    profile = load_profile(profile_path)
    logs = load_logs(paths, robot=profile.description())
    for name, dt, lines in (("lines, 2 ms", 0.002, True), ("lines, 5 ms", 0.005, True), ("no lines", 0.002, False)):
        errors = []
        for log in logs:
            times = np.arange(0, log.t[-1] + dt, dt)
            path = follow(profile, first_pose(log), inputs_at(log, times + dt / 2)[0], dt, lines)
            lags = profile.unit().servos["sample_lag"]
            predicted = [np.interp(log.t + lag, times, angles) for lag, angles in zip(lags, path.T, strict=True)]
            errors.append(np.transpose(predicted) - log.position)
        print(f"{name:12} {score(profile.description(), errors).rms_deg:.3f}° RMS")


if __name__ == "__main__":
    main(*sys.argv[1:])
