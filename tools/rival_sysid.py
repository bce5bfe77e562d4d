"""`mujoco.sysid` on an arm's logs: armature, friction, kp and kv for each joint, plus one delay.

Usage: rival_sysid.py TRAIN MODEL_OUT shipped|tuned. "tuned" stiffens MuJoCo's dry friction, as our model.xml does.
"""

import sys
from functools import partial
from pathlib import Path

import mujoco
import numpy as np
from mujoco import sysid

from robot_bridge.logs.load import load_logs
from robot_bridge.physics.replay import inputs_at
from robot_bridge.physics.scene import make_friction_stick, scene_spec

ITERATIONS = 10


def set_servo(spec, parameter, name):
    armature, friction, kp, kv = parameter.value
    spec.joint(name).armature, spec.joint(name).frictionloss = armature, friction
    spec.actuator(name).gainprm[0] = kp
    spec.actuator(name).biasprm[1:3] = -kp, -kv


def main(train, out, mode):
    logs = load_logs(train)
    names = logs[0].robot.joint_names
    spec = scene_spec(logs[0].robot, "free")
    parameters = sysid.ParameterDict()
    for name in names:
        spec.add_sensor(
            name=name, type=mujoco.mjtSensor.mjSENS_JOINTPOS, objtype=mujoco.mjtObj.mjOBJ_JOINT, objname=name
        )
        if mode == "tuned":
            make_friction_stick(spec.joint(name), spec.option.timestep)
        start, low, high = [0.028, 0.1, 17.8, 0.5], [0.003, 0.001, 2, 0], [0.2, 1.5, 100, 6]
        parameters.add(sysid.Parameter(name, start, low, high, modifier=partial(set_servo, name=name)))
    parameters.add(delay := sysid.Parameter("delay", 0.015, 0, 0.06))
    transform = sysid.SignalTransform(normalize=False)
    transform.delay("*", delay)

    model = spec.compile()
    grids = [np.arange(0, log.t[-1], model.opt.timestep) for log in logs]
    sequences = sysid.ModelSequences(
        "arm",
        spec,
        [log.name for log in logs],
        [sysid.create_initial_state(model, log.position[0]) for log in logs],
        [
            sysid.TimeSeries.from_control_names(t, inputs_at(log, t + 0.001)[0], model)
            for log, t in zip(logs, grids, strict=True)
        ],
        [sysid.TimeSeries.from_names(log.t, log.position, model) for log in logs],
    )
    residual = sysid.build_residual_fn(models_sequences=[sequences], modify_residual=transform.apply, n_threads=1)
    # The default finite differences are too fine for stiffened friction, and stop the search at its first step.
    options = {"optimizer": "scipy_parallel_fd", "diff_step": 1e-3, "x_scale": parameters.as_vector()}
    fitted, _ = sysid.optimize(parameters, residual, verbose=False, max_iters=ITERATIONS, **options)

    for name in names:
        set_servo(spec, fitted[name], name)
        actuator = spec.actuator(name)
        actuator.delay, actuator.nsample, actuator.interp = float(fitted["delay"].value[0]), 32, 1
    spec.compile()
    Path(out).write_text(spec.to_xml())


if __name__ == "__main__":
    main(*sys.argv[1:])
