"""Rhoban BAM's own fitter, with its best model (M6), on a pendulum's logs.

Usage: rival_bam.py TRAIN VALIDATION FOLDER TRIALS DELAY. Prints the validation's mean absolute error in degrees.
BAM has no delay, so DELAY seconds are taken out of the logs by hand.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from bam.logs import Logs
from bam.model import load_model
from bam.simulate import Simulator

from robot_bridge.identify.fit.screening import without_spikes
from robot_bridge.logs.load import load_logs
from robot_bridge.physics.replay import inputs_at

STEP = 0.005  # BAM's default
GRAVITY = 9.80665


def convert(source, folder, delay):
    """BAM's processed form, with spikes removed, the measured supply, and a point mass that equals the real load."""
    folder.mkdir(parents=True)
    for log in (without_spikes(log)[0] for log in load_logs(source)):
        t, seen = np.arange(0, log.t[-1], STEP), np.isfinite(log.position[:, 0])
        goals, powered = inputs_at(log, t - delay)
        positions = np.interp(t, log.t[seen], log.position[seen, 0])
        length = log.load.inertia * GRAVITY / log.load.gravity_torque
        header = {"mass": log.load.inertia / length**2, "length": length, "kp": log.settings[0].p, "dt": STEP}
        entries = [
            {"position": position, "speed": 0.0, "goal_position": goal, "torque_enable": on}
            for position, goal, on in zip(positions.tolist(), goals[:, 0].tolist(), powered[:, 0].tolist(), strict=True)
        ]
        (folder / f"{log.name}.json").write_text(json.dumps(header | {"vin": log.supply_voltage, "entries": entries}))
    return str(folder)


def main(train, validation, folder, trials, delay):
    folder = Path(folder)
    options = ["--actuator", "sts3215", "--model", "m6", "--trials", trials, "--output", str(folder / "fit.json")]
    logs = convert(train, folder / "train", float(delay))
    subprocess.run([sys.executable, "-m", "bam.fit", "--logdir", logs, *options], check=True, stdout=subprocess.DEVNULL)
    batch = Logs(convert(validation, folder / "validation", float(delay))).make_batch()
    predicted, *_ = Simulator(load_model(str(folder / "fit.json"))).rollout_log(batch, simulate_control=True)
    print(np.degrees(np.abs(np.array(predicted) - [entry["position"] for entry in batch["entries"]]).mean()))


if __name__ == "__main__":
    main(*sys.argv[1:])
