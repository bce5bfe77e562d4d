"""Load a model, hold its first keyframe for a second, and report."""

import json
import sys

import mujoco

model = mujoco.MjModel.from_xml_path(sys.argv[1])
data = mujoco.MjData(model)
if model.nkey:
    mujoco.mj_resetDataKeyframe(model, data, 0)
mujoco.mj_step(model, data, 500)
error = abs(data.actuator_length - data.ctrl).max()
print(
    json.dumps(
        {"version": mujoco.__version__, "stiffness": model.actuator_gainprm[:, 0].tolist(), "largest_error": error}
    )
)
