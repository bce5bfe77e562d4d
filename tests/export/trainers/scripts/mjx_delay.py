"""An actuator's force on the first step after a control that it should act on 20 ms later."""

import json

import mujoco
from mujoco import mjx

model = mujoco.MjModel.from_xml_string(
    """<mujoco><worldbody><body><joint name="j"/><geom size="0.1"/></body></worldbody>
    <actuator><position joint="j" kp="10" delay="0.02" nsample="12"/></actuator></mujoco>"""
)
data = mujoco.MjData(model)
data.ctrl = 1
stepped = mjx.step(mjx.put_model(model), mjx.put_data(model, data))
mujoco.mj_step(model, data)
print(json.dumps({"mujoco": data.qfrc_actuator[0], "mjx": float(stepped.qfrc_actuator[0])}))
