"""Randomise a Duck as Playground's wrapper does, and let it stand for half a second while it turns its head."""

import json
import sys

import jax
import jax.numpy as jnp
import mujoco
import servos
from mujoco import mjx

plain = mujoco.MjModel.from_xml_path(sys.argv[1])
servos.configure(plain)
dt, head = float(plain.opt.timestep), plain.actuator("head_yaw").id
nominal = mjx.put_model(plain)
keys = jax.random.split(jax.random.PRNGKey(0), 4)
models, in_axes = servos.domain_randomize(nominal, keys)
targets = jnp.array(plain.key_ctrl[0]).at[head].set(0.5)


def reset(model, key):
    data = mjx.make_data(plain).replace(qpos=jnp.array(plain.key_qpos[0]).at[2].add(0.012))
    state = servos.reset(model, data, key, dt)
    return data, state


start, state = jax.vmap(reset, (in_axes, 0))(models, keys)
step = jax.jit(jax.vmap(lambda model, data, state: servos.step(model, data, state, targets, 10, dt), (in_axes, 0, 0)))
data, state = step(models, start, state)
first = state["state"].past[:, head, 0]
for _ in range(24):
    data, state = step(models, data, state)
shaken = jax.vmap(lambda own, key: servos.noisy(own, key, "speed", jnp.zeros(14)))(state, keys)
pushed = jax.vmap(servos.push)(state, keys, start)
sense = jax.vmap(lambda own, reading: servos.imu(own, "gravity", reading, 0.02), (0, None))
after, upright = sense(state, jnp.array([0.0, 0, -1]))
result = {
    "imu_pitch": state["drawn"]["imu_pitch"],
    "upright": upright,
    "lagging": jnp.linalg.norm(sense(after, jnp.zeros(3))[1], axis=1),
    "imu_delay": state["drawn"]["imu_delay"],
    "slope": -jnp.arcsin(models.opt.gravity[:, :1] / 9.81),
    "com_y": (models.body_ipos - plain.body_ipos)[:, plain.body("trunk_assembly").id, 1:2],
    "push": jnp.linalg.norm(pushed.qvel, axis=1, keepdims=True),
    "noise": shaken.std(axis=1),
    "stiffness": models.actuator_gainprm[:, :, 0],
    "torque_limit": models.actuator_forcerange[:, :, 1],
    "floor_friction": models.geom_friction[:, plain.geom("floor").id, :1],
    "delay": state["drawn"]["delay"],
    "delay_after_auto_reset": step(models, start, state)[1]["drawn"]["delay"],
    "setpoint_after_one_tick": first,
    "height": data.qpos[:, 2],
    "head_yaw": data.qpos[:, plain.joint("head_yaw").qposadr[0]],
}
print(json.dumps({name: values.tolist() for name, values in result.items()}))
