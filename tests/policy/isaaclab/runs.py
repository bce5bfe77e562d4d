"""The settings of a run, as Isaac Lab writes them."""

import numpy as np

from robot_bridge.robot.description import load_robot
from robot_bridge.robot.state import State

ARM, DUCK = load_robot("so101"), load_robot("open-duck")
ANGLES, SPEEDS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6]), np.array([1.0, 2, 3, 4, 5, 6])
STATE, DEFAULT = State(0.0, ANGLES, SPEEDS), np.array([0, -0.5, 0, 1.0, 1.0, 0])
MDP = "isaaclab.envs.mdp"
RSL_RL = {"num_steps_per_env": 24, "clip_actions": None, "obs_groups": {}}
RANGES = {"pos_x": (0.1, 0.3), "pos_y": (-0.2, 0.2), "pos_z": (0.1, 0.3), "pitch": (np.pi, np.pi), "yaw": (-1.0, 1.0)}


def term(function, module=f"{MDP}.observations", params=None, **options):
    plain = {"modifiers": None, "noise": None, "clip": None, "scale": None, "history_length": 0}
    return {"func": f"{module}:{function}", "params": params or {}} | plain | options


def action(name="JointPositionAction", joints=(".*",), module=f"{MDP}.actions", **options):
    return {"class_type": f"{module}:{name}", "asset_name": "robot", "joint_names": list(joints)} | options


def entity(**entries):
    return {"asset_cfg": {"name": "robot", "joint_names": None, "joint_ids": slice(None)} | entries}


def environment(terms=None, actions=None, model="C:\\arm\\so101_new_calib.urdf", pose=None, group=None, **entries):
    robot = {
        "spawn": {"asset_path": model},
        "init_state": {"rot": (1.0, 0, 0, 0), "joint_pos": pose or {"shoulder_lift": -0.5, "wrist_.*": np.float64(1)}},
        "soft_joint_pos_limit_factor": 0.9,
        "actuators": {"all": {"joint_names_expr": [".*"], "velocity_limit": 0.1, "velocity_limit_sim": None}},
    }
    policy = {"concatenate_terms": True, "enable_corruption": True, "history_length": None} | (group or {})
    pose_command = {"class_type": f"{MDP}.commands:UniformPoseCommand", "body_name": "gripper_link", "ranges": RANGES}
    return {
        "sim": {"dt": 1 / 120, "physx": {}},
        "decimation": 4,
        "scene": {"num_envs": 64, "robot": robot, "object": {"init_state": {"pos": [0.0, 0.2, 0.02]}}},
        "observations": {
            "critic": {"secret": term("base_lin_vel")},
            "policy": policy | (terms or {"q": term("joint_pos")}),
        },
        "actions": actions or {"arm": action(), "gripper": None},
        "commands": {"ee": pose_command},
    } | entries
