"""The half of mujoco_export_error.py that needs only MuJoCo: step MJCF with FOLDER's servos.py and inputs.json.

Usage: python tools/mujoco_export_follower.py FOLDER MJCF
"""

import importlib
import json
import sys
from pathlib import Path

import mujoco
import numpy as np


def main(folder: str, mjcf: str) -> None:
    sys.path.insert(0, folder)
    servos = importlib.import_module("servos")
    inputs = json.loads(Path(folder, "inputs.json").read_text())
    spec, motion = mujoco.MjSpec.from_file(mjcf), inputs["motion"]
    spec.option.timestep = inputs["options"]["dt"]
    spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT) | int(mujoco.mjtDisableBit.mjDSBL_LIMIT)
    if inputs["weight"]:
        weight = spec.bodies[-1]
        weight.mass, distance, inertia = inputs["weight"]
        weight.ipos, weight.inertia = (0, 0, -distance), (inertia,) * 3
    model = spec.compile()
    data, robot = mujoco.MjData(model), servos.Servos(model, inputs["options"]["quantised"])
    robot.set(inputs["values"])
    data.qpos[robot.places] = motion["start"] - robot.drawn["zero_offset"]
    robot.reset(data, motion["held"])
    for servo, registers in zip(robot.servos, inputs["registers"], strict=True):
        vars(servo).update(registers)
    path = []
    for goal, powered in zip(motion["goals"], motion["powered"], strict=True):
        robot.step(data, goal, powered=powered)
        path.append([servo.position for servo in robot.servos])
    np.save(Path(folder, "path.npy"), path)


if __name__ == "__main__":
    main(*sys.argv[1:])
