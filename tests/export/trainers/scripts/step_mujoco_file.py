"""Use the file for plain MuJoCo as its header says: some robots from the ranges hold a pose, and turn one joint."""

import json
import sys

import mujoco
import numpy as np
import servos

model = mujoco.MjModel.from_xml_path(sys.argv[1])
data, home = mujoco.MjData(model), np.array(json.loads(sys.argv[2]))
joint = list(servos.JOINTS).index("head_yaw") if "head_yaw" in servos.JOINTS else 0
robot, rng, result = servos.Servos(model), np.random.default_rng(0), {"stiffness": [], "turned": []}
for _ in range(4):
    result["stiffness"].append(robot.randomize(rng)["stiffness"].tolist())
    mujoco.mj_resetDataKeyframe(model, data, 0) if model.nkey else mujoco.mj_resetData(model, data)
    data.qpos[robot.places] = home
    robot.reset(data)
    for _ in range(20):
        robot.step(data, home + 0.4 * (np.arange(len(home)) == joint), nstep=10)
    turned = np.mean([robot.read(data)["position"][joint] for _ in range(50)]) - home[joint]
    result["turned"].append(turned)
print(json.dumps(result | {"version": mujoco.__version__, "sensors": list(robot.read(data))}))
