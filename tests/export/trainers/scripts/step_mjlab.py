"""Build an mjlab environment from an export, move one joint, and save a network with mjlab's own metadata."""

import json
import sys
from pathlib import Path

import mujoco
import onnx
import servos
import torch
from mjlab.entity import EntityCfg
from mjlab.envs import ManagerBasedRlEnv, ManagerBasedRlEnvCfg, mdp
from mjlab.managers.observation_manager import ObservationGroupCfg, ObservationTermCfg
from mjlab.rl.exporter_utils import attach_metadata_to_onnx, get_base_metadata
from mjlab.scene import SceneCfg
from mjlab.terrains import TerrainEntityCfg

home = dict(zip(servos.JOINTS, json.loads(sys.argv[2]), strict=True))
robot = EntityCfg(
    spec_fn=lambda: servos.prepare(mujoco.MjSpec.from_file(sys.argv[1])),
    articulation=servos.ARTICULATION,
    init_state=EntityCfg.InitialStateCfg(pos=(0, 0, 0.165), joint_pos=home),
)
terms = {
    "joint_pos": ObservationTermCfg(
        func=mdp.joint_pos_rel,
        params={"biased": True, "asset_cfg": servos.servo_joints()},
        noise=servos.NOISE["position"],
    ),
    "joint_vel": ObservationTermCfg(
        func=mdp.joint_vel_rel, params={"asset_cfg": servos.servo_joints()}, scale=0.05, clip=(-9, 9), history_length=2
    ),
    "actions": ObservationTermCfg(func=mdp.last_action),
}
observations, terrain = {"actor": ObservationGroupCfg(terms)}, TerrainEntityCfg()
walks = hasattr(servos, "terrain")
if walks:
    gravity = ObservationTermCfg(func=mdp.projected_gravity, noise=servos.NOISE["gravity"])
    observations["imu"] = ObservationGroupCfg({"gravity": gravity}, enable_corruption=True)
    terrain = TerrainEntityCfg(terrain_type="generator", terrain_generator=servos.terrain())
cfg = ManagerBasedRlEnvCfg(
    decimation=10,
    episode_length_s=10,
    seed=0,
    scene=SceneCfg(num_envs=4, terrain=terrain, entities={"robot": robot}),
    observations=observations,
)
cfg.actions["joint_pos"] = servos.ServoPositionActionCfg(entity_name="robot", actuator_names=(".*",), scale=0.5)
cfg.events |= servos.EVENTS
env = ManagerBasedRlEnv(cfg, device="cuda:0" if torch.cuda.is_available() else "cpu")
env.reset()
joint = list(home).index("head_yaw") if "head_yaw" in home else 0
action = torch.zeros(4, len(home), device=env.device)
action[:, joint] = 0.6
for _ in range(30):
    observation = env.step(action)[0]["actor"]

policy = str(Path(servos.__file__).with_name("policy.onnx"))
network = f"""<ir_version: 8, opset_import: ["" : 17]> policy (float[1, {observation.shape[1]}] obs)
    => (float[1, {len(home)}] actions) <int64[{len(home)}] first = {{{str(list(range(len(home))))[1:-1]}}}>
    {{ actions = Gather <axis = 1> (obs, first) }}"""
onnx.save(onnx.parser.parse_model(network), policy)
attach_metadata_to_onnx(policy, get_base_metadata(env, "test"))

model, nominal, entity = env.sim.model, env.sim.get_default_field, env.scene["robot"]
driven = [entity.joint_names.index(name) for name in servos.JOINTS]
body = entity.indexing.body_ids[-1]
result = {
    "stiffness": model.actuator_gainprm[:, :, 0],
    "bias": model.actuator_biasprm[:, :, 1],
    "torque_limit": model.actuator_forcerange[:, :, 1],
    "damping": model.dof_damping[:, entity.indexing.joint_v_adr[driven]],
    "delay": env.action_manager.get_term("joint_pos").servos.drawn["delay"],
    "zero_offset": entity.data.encoder_bias[:, driven],
    "limits": entity.data.joint_pos_limits[0, driven],
    "mass_factor": model.body_mass[:, body] / nominal("body_mass")[body],
    "inertia_factor": model.body_inertia[:, body, 0] / nominal("body_inertia")[body, 0],
    "moved": observation[:, joint],
}
if walks:
    trunk = entity.indexing.body_ids[entity.body_names.index("trunk_assembly")]
    result["com_y"] = (model.body_ipos[:, trunk] - nominal("body_ipos")[trunk])[:, 1:2]
print(json.dumps({name: values.tolist() for name, values in result.items()}))
