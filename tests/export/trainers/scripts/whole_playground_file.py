"""Use two whole Playground files: step a pendulum in MJX, and configure somebody else's model of an arm.

Usage: whole_playground_file.py PENDULUM_FILE PENDULUM_MJCF STEPS ARM_FILE ARM_MJCF CONFIGURED_MJB
"""

import json
import runpy
import sys
from types import SimpleNamespace

import jax
import mujoco
from mujoco import mjx

pendulum_file, pendulum_mjcf, steps, arm_file, arm_mjcf, configured = sys.argv[1:]

arm = mujoco.MjModel.from_xml_path(arm_mjcf)
runpy.run_path(arm_file)["configure"](arm)
mujoco.mj_saveModel(arm, configured)

servos, plain = SimpleNamespace(**runpy.run_path(pendulum_file)), mujoco.MjModel.from_xml_path(pendulum_mjcf)
servos.configure(plain)
model, dt = mjx.put_model(plain), float(plain.opt.timestep)


@jax.jit
def swing(key):
    data = mjx.make_data(plain).replace(time=dt)  # At time 0, `step` would draw anew.
    central = servos.reset(model, data, key, dt) | {"drawn": servos.CENTRE}
    return servos.step(model, data, central, jax.numpy.ones(1), int(steps), dt)[0].qpos


print(json.dumps(swing(jax.random.PRNGKey(0)).tolist()))
