"""Step FOLDER's model.xml with its servos.py through the goals of inputs.npz, and save the readings as path.npy."""

import importlib
import sys
from pathlib import Path

import mujoco
import numpy as np

folder = Path(sys.argv[1])
sys.path.insert(0, str(folder))
servos = importlib.import_module("servos")
inputs = dict(np.load(folder / "inputs.npz"))
model = mujoco.MjModel.from_xml_path(str(folder / "model.xml"))
data = mujoco.MjData(model)
robot = servos.Servos(model, quantised=bool(inputs["quantised"]))
robot.set({"loop_latency": 0} | {name[4:]: value for name, value in inputs.items() if name.startswith("set_")})
data.qpos[robot.places] = inputs["start"] - robot.drawn["zero_offset"]
robot.reset(data, inputs["held"])
path = []
for goal, powered in zip(inputs["goals"], inputs["powered"], strict=True):
    robot.step(data, goal, powered=powered)
    path.append([servo.position for servo in robot.servos])
np.save(folder / "path.npy", path)
