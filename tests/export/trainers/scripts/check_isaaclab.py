"""Hold an export against Isaac Lab's published classes. The articulation is a mock with the real one's signatures."""

import inspect
import json
from types import SimpleNamespace
from unittest.mock import MagicMock, create_autospec

import servos
import torch
from isaaclab.assets.articulation import BaseArticulation

action_cfg = servos.ServoPositionActionCfg(asset_name="robot", joint_names=[".*"], scale=0.5)
for cfg in (action_cfg, *servos.ACTUATORS.values(), *servos.EVENTS.values(), *servos.NOISE.values()):
    cfg.validate()
for event in servos.EVENTS.values():
    arguments = ("self", "env", "env_ids") if inspect.isclass(event.func) else ("env", "env_ids")
    inspect.signature(event.func.__call__ if inspect.isclass(event.func) else event.func).bind(
        *arguments, **event.params
    )

names = [known[-1] for known in servos.JOINTS.values()]
at_zero = SimpleNamespace(torch=torch.zeros(4, len(names)))
robot = create_autospec(BaseArticulation, instance=True)
robot.joint_names, robot.num_joints = names, len(names)
limits = SimpleNamespace(torch=torch.tensor([-1.0, 1.0]).repeat(4, len(names), 1))
robot.data = SimpleNamespace(joint_pos=at_zero, joint_vel=at_zero, default_joint_pos=at_zero, joint_pos_limits=limits)
robot.find_joints.return_value = MagicMock(torch=torch.arange(len(names)), __len__=lambda _: len(names)), names
env = SimpleNamespace(scene={"robot": robot}, num_envs=4, device="cpu", physics_dt=0.005, sim=MagicMock())
action = action_cfg.class_type(action_cfg, env)
env.action_manager = SimpleNamespace(get_term={servos.ACTION: action}.get)

for env_ids in (slice(None), torch.arange(4)):
    servos.randomize_servos(env, env_ids)
    action.reset(env_ids)
action.process_actions(torch.ones(4, len(names)))
for _ in range(6):
    action.apply_actions()
assert torch.equal(servos.joint_pos_rel(env), action.servos.drawn["zero_offset"])

result = {
    "stiffness": robot.write_joint_stiffness_to_sim_index.call_args.kwargs["stiffness"],
    "torque_limit": robot.write_joint_effort_limit_to_sim_index.call_args.kwargs["limits"],
    "damping": robot.write_joint_friction_coefficient_to_sim_index.call_args.kwargs["joint_viscous_friction_coeff"],
    "delay": action.servos.drawn["delay"],
    "target": robot.set_joint_position_target_index.call_args.kwargs["target"].mean(),
}
print(json.dumps({name: values.tolist() for name, values in result.items()}))
