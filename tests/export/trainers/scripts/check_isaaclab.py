"""Run an export under Isaac Lab's own action manager, on an articulation that MuJoCo simulates in Isaac Sim's place.

Usage: check_isaaclab.py MJCF BACK_END. Each call on the articulation must fit the signature of the published class.
"""

import copy
import functools
import inspect
import json
import sys
from types import SimpleNamespace

import mujoco
import numpy as np
import servos
import torch
from isaaclab.actuators.actuator_collection import ActuatorTargetCommand
from isaaclab.assets.articulation import BaseArticulation
from isaaclab.managers import ActionManager, SceneEntityCfg
from isaaclab.utils.configclass import configclass
from isaaclab.utils.string import resolve_matching_names

ENVIRONMENTS, DT = 4, 0.005


def published(owner):
    def decorate(method):
        @functools.wraps(method)
        def checked(*arguments, **options):
            inspect.signature(getattr(owner, method.__name__)).bind(*arguments, **options)
            return method(*arguments, **options)

        return checked

    return decorate


class Proxy:
    def __init__(self, values):
        self.torch = torch.as_tensor(np.array(values), dtype=torch.int64 if isinstance(values, list) else torch.float32)

    def __len__(self):
        return len(self.torch)


class Articulation:
    """Copies of a model whose hinges each have one position actuator, in the same order. The trunk is clamped."""

    def __init__(self, path, has_dynamic_friction):
        spec = mujoco.MjSpec.from_file(path)
        for element in (*spec.keys, *(joint for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE)):
            spec.delete(element)
        spec.option.timestep, spec.option.disableflags = DT, mujoco.mjtDisableBit.mjDSBL_CONTACT
        model = spec.compile()
        model.actuator_ctrllimited = False
        self.models = [copy.copy(model) for _ in range(ENVIRONMENTS)]
        self.states = [mujoco.MjData(model) for model in self.models]
        self.joint_names, self.num_joints = [joint.name for joint in spec.joints], model.njnt
        self.actuators, self.has_dynamic_friction = SimpleNamespace(target_command=self), has_dynamic_friction

    @property
    def data(self):
        return SimpleNamespace(
            joint_pos=Proxy(tuple(state.qpos for state in self.states)),
            joint_vel=Proxy(tuple(state.qvel for state in self.states)),
            default_joint_pos=Proxy(tuple(model.qpos0 for model in self.models)),
            joint_pos_limits=Proxy(tuple(model.jnt_range for model in self.models)),
            **({"joint_dynamic_friction_coeff": None} if self.has_dynamic_friction else {}),
        )

    @published(BaseArticulation)
    def find_joints(self, name_keys, preserve_order, as_proxy):
        ids, names = resolve_matching_names(name_keys, self.joint_names, preserve_order)
        return Proxy(ids), names

    @published(ActuatorTargetCommand)
    def set_position_index(self, value, joint_ids):
        for state, row in zip(self.states, value.numpy(), strict=True):
            state.ctrl[joint_ids] = row

    @published(BaseArticulation)
    def write_joint_stiffness_to_sim_index(self, stiffness, **where):
        self._write("actuator_gainprm", stiffness[..., None] * torch.eye(10)[0], **where)
        self._write("actuator_biasprm", -stiffness[..., None] * torch.eye(10)[1], **where)

    @published(BaseArticulation)
    def write_joint_effort_limit_to_sim_index(self, limits, **where):
        self._write("actuator_forcerange", limits[..., None] * torch.tensor([-1, 1]), **where)

    @published(BaseArticulation)
    def write_joint_armature_to_sim_index(self, armature, **where):
        self._write("dof_armature", armature, **where)

    @published(BaseArticulation)
    def write_joint_friction_coefficient_to_sim_index(
        self, joint_friction_coeff, joint_dynamic_friction_coeff, joint_viscous_friction_coeff, **where
    ):
        assert (joint_dynamic_friction_coeff is not None) == self.has_dynamic_friction
        self._write("dof_frictionloss", joint_friction_coeff, **where)
        self._write("dof_damping", joint_viscous_friction_coeff, **where)

    def _write(self, field, values, joint_ids, env_ids):
        for index, row in zip(env_ids, values.numpy(), strict=True):
            getattr(self.models[index], field)[joint_ids.numpy()] = row


robot = Articulation(sys.argv[1], has_dynamic_friction=sys.argv[2] == "physx")


@configclass
class ActionsCfg:
    """As in the stock arm tasks: under another name than the walking tasks', and without the last joint."""

    arm_action = servos.ServoPositionActionCfg(asset_name="robot", joint_names=robot.joint_names[:-1], scale=1.0)


for cfg in (ActionsCfg(), *servos.ACTUATORS.values(), *servos.EVENTS.values(), *servos.NOISE.values()):
    cfg.validate()
for event in servos.EVENTS.values():
    arguments = ("self", "env", "env_ids") if inspect.isclass(event.func) else ("env", "env_ids")
    function = event.func.__call__ if inspect.isclass(event.func) else event.func
    inspect.signature(function).bind(*arguments, **event.params)

markers = SimpleNamespace(clear_debug_vis_callback=lambda term: None)
sim = SimpleNamespace(is_playing=lambda: True, vis_marker_registry=markers)
env = SimpleNamespace(scene={"robot": robot}, num_envs=ENVIRONMENTS, device="cpu", physics_dt=DT, sim=sim)
env.action_manager = ActionManager(ActionsCfg(), env)
for env_ids in (slice(None), torch.arange(ENVIRONMENTS)):
    servos.randomize_servos(env, env_ids)
    env.action_manager.reset(env_ids)


def first_joint_after(goal, steps):
    action = torch.zeros(ENVIRONMENTS, robot.num_joints - 1)
    action[:, 0] = goal
    env.action_manager.process_action(action)
    for _ in range(steps):
        env.action_manager.apply_action()
        for model, state in zip(robot.models, robot.states, strict=True):
            mujoco.mj_step(model, state)
    return servos.joint_pos_rel(env, SceneEntityCfg("robot", joint_ids=[0]))[:, 0]


drawn = env.action_manager.get_term("arm_action").servos.drawn
result = {
    "stiffness": np.array([model.actuator_gainprm[:, 0] for model in robot.models]),
    "torque_limit": np.array([model.actuator_forcerange[:, 1] for model in robot.models]),
    "damping": np.array([model.dof_damping for model in robot.models]),
    "reading_error": first_joint_after(0.0, 0) - drawn["zero_offset"][:, 0],
    "early": first_joint_after(0.3, 4),
    "settled": first_joint_after(0.3, 150),
    "at_limit": first_joint_after(30.0, 200),
    "setpoint": env.action_manager.get_term("arm_action").servos.state.past[:, 0, 0] + drawn["zero_offset"][:, 0],
}
if hasattr(servos, "terrain"):
    servos.terrain().validate()
    imu = servos.NOISE["gravity"].class_type(servos.NOISE["gravity"], num_envs=ENVIRONMENTS, device="cpu")
    imu.reset(torch.arange(2))
    upright = torch.stack([imu(torch.tensor([[0.0, 0, -1]] * ENVIRONMENTS)) for _ in range(300)]).mean(dim=0)
    result["tilt_error"] = torch.asin(upright[:, 0]) - imu.drawn["imu_pitch"][:, 0]
servos.joint_pos_rel(env, inspect=True)
descriptor = servos.joint_pos_rel._descriptor
described = {"descriptor": [descriptor.name, descriptor.joint_names]}
print(json.dumps({name: values.tolist() for name, values in result.items()} | described))
