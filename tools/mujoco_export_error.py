"""Replay logs through the file that `export --to mujoco` writes, beside the full law.

Usage: python tools/mujoco_export_error.py PROFILE LOG... [--python OTHER_PYTHON]
The file runs in a process of its own, under a Python that needs only MuJoCo, 3 or 4.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from robot_bridge import api
from robot_bridge.identify.fit.scoring import score
from robot_bridge.logs.load import load_logs
from robot_bridge.logs.log import Log
from robot_bridge.physics.bodies import weight_for
from robot_bridge.physics.replay import as_logged, first_pose, first_setpoint, inputs_at, replay_logs
from robot_bridge.profile.profile import Profile, load_profile
from robot_bridge.servo.bank import inputs_of
from robot_bridge.types import Array

FOLLOWER = Path(__file__).with_name("mujoco_export_follower.py")


def predict(profile: Profile, log: Log, python: str, dt: float, quantised: bool) -> Array:
    """What the exported file reads at the log's rows, on our model of the robot with the log's load and gains."""
    params = as_logged(profile.params(), log)
    times = np.arange(0, log.t[-1] + 0.1, dt)
    goals, powered = inputs_at(log, times + dt / 2, params.value("delay"))
    start = first_pose(log)
    inputs = {
        "motion": {"start": start, "held": first_setpoint(start, log.goal[0]), "goals": goals, "powered": powered},
        "options": {"dt": dt, "quantised": quantised},
        "weight": weight_for(params.bench_load) if params.bench_load else None,
        # A log's goals are stamped on arrival, and its zeros are those that the profile was fitted with.
        "values": {"loop_latency": 0, "voltage": params.world["voltage"], "zero_offset": params.servos["zero_offset"]},
        "registers": [dict(inputs_of(settings)) for settings in log.settings],
    }
    with tempfile.TemporaryDirectory() as folder:
        loaded = profile.model_copy(update={"bench_load": params.bench_load})
        api.export(loaded, "mujoco", out=Path(folder, "servos.py"))
        Path(folder, "inputs.json").write_text(json.dumps(inputs, default=np.ndarray.tolist))
        subprocess.run([python, FOLLOWER, folder, log.robot.mjcf], check=True)
        path = np.load(Path(folder, "path.npy"))
    lags = params.servos["sample_lag"]
    return np.transpose([np.interp(log.t + lag, times, angles) for lag, angles in zip(lags, path.T, strict=True)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profile")
    parser.add_argument("logs", nargs="+")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--timestep", type=float, default=0.002)
    parser.add_argument("--smooth", action="store_true", help="Use quantised=False, as a replay does.")
    arguments = parser.parse_args()
    profile = load_profile(arguments.profile)
    robot = profile.description()
    logs = load_logs(arguments.logs, robot=robot)
    predictions = {
        "full law": replay_logs([as_logged(profile.params(), log) for log in logs], logs),
        "the file": [predict(profile, log, arguments.python, arguments.timestep, not arguments.smooth) for log in logs],
    }
    for name, predicted in predictions.items():
        errors = [path - log.position for path, log in zip(predicted, logs, strict=True)]
        print(f"{name}: {score(robot, errors).rms_deg:.3f}° RMS")


if __name__ == "__main__":
    main()
