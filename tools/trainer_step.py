"""Replay logs through the step lines that `export` gives to trainers, beside the full law and bare actuators.

Usage: python tools/trainer_step.py PROFILE LOG...
"""

import sys

import mujoco
import numpy as np

from robot_bridge.export.actuators import write_servos
from robot_bridge.export.randomiser import Randomiser
from robot_bridge.export.range_rows import EXPORTED, trainer_ranges
from robot_bridge.export.trainers import firmware_feedback
from robot_bridge.identify.fit.scoring import score
from robot_bridge.logs.load import load_logs
from robot_bridge.physics.replay import first_pose, inputs_at
from robot_bridge.physics.scene import scene_spec
from robot_bridge.profile.profile import Profile, load_profile
from robot_bridge.profile.ranges import Ranges
from robot_bridge.servo.array_law import advance_servos, start_servos
from robot_bridge.types import Array


def follow(profile: Profile, start: Array, goals: Array, dt: float, lines: bool = True) -> Array:
    """The angles before each step, shape (steps, joints), of position actuators with the full law's values."""
    ranges = trainer_ranges(profile)
    centres = {name: [one.centre for one in ranges if one.parameter == name] for name in (*EXPORTED, "loop_latency")}
    params = {name: np.array(values) for name, values in (centres | firmware_feedback(profile)).items()}
    spec = scene_spec(profile.description(), "free")
    write_servos(spec, profile, "portable")
    model = spec.compile()
    model.opt.timestep, model.actuator_ctrllimited = dt, False
    randomiser = Randomiser(model, Ranges(robot=profile.robot, forms={"law": ranges}), duty_caps={})
    randomiser.apply_values(np.array([entry.centre for entry in randomiser.ranges]))
    data = mujoco.MjData(model)
    data.qpos = start
    state, path = start_servos(np, start, max(params["delay"] + params["loop_latency"]), dt), np.empty_like(goals)
    for step, goal in enumerate(goals):
        path[step] = data.qpos
        state, control = advance_servos(np, state, params, goal, data.qpos, data.qvel, dt)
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
            lags = profile.params().servos["sample_lag"]
            predicted = [np.interp(log.t + lag, times, angles) for lag, angles in zip(lags, path.T, strict=True)]
            errors.append(np.transpose(predicted) - log.position)
        print(f"{name:12} {score(profile.description(), errors).rms_deg:.3f}° RMS")


if __name__ == "__main__":
    main(*sys.argv[1:])
