"""An example: train on `make_env` with Stable-Baselines3, and write a policy that robot-bridge runs.

pip install stable-baselines3
python tools/train_with_sb3.py --robot so101 --task reach --samples 1000000 --out reach.onnx
"""

import argparse

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv

from robot_bridge import make_env
from robot_bridge.outputs import require_free
from robot_bridge.policy.writing import write_policy


class Sb3Env(VecEnv):
    """SB3 has a vector interface of its own, in which an episode's last step also starts the next."""

    def __init__(self, env):
        self.env = env
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self):
        return self.env.reset()[0]

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        last, rewards, terminated, truncated, _ = self.env.step(self.actions)
        ended = terminated | truncated
        infos = [{"terminal_observation": s, "TimeLimit.truncated": t} for s, t in zip(last, truncated, strict=True)]
        observations = self.env.reset(options={"reset_mask": ended})[0] if ended.any() else last
        return observations, rewards.astype(np.float32) / 20, ended, infos

    def get_attr(self, name, indices=None):
        return [getattr(self.env, name)] * self.num_envs

    close = set_attr = env_method = env_is_wrapped = None  # PPO calls none of them.


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--task", default="reach")
    parser.add_argument("--robot")
    parser.add_argument("--profile")
    parser.add_argument("--samples", type=int, default=1_000_000)
    parser.add_argument("--out", default="policy.onnx")
    args = parser.parse_args()
    require_free([args.out])

    env = make_env(args.task, args.profile, num_envs=256, robot=args.robot)
    settings = {"n_steps": 24, "batch_size": 768, "n_epochs": 4, "gamma": 0.95, "learning_rate": 1e-3}
    model = PPO("MlpPolicy", Sb3Env(env), **settings, policy_kwargs={"log_std_init": -1}, seed=0, device="cpu")
    model.learn(args.samples)

    actor = [*model.policy.mlp_extractor.policy_net, model.policy.action_net]
    linear = [layer for layer in actor if isinstance(layer, torch.nn.Linear)]
    layers = [(layer.weight.detach().numpy().T, layer.bias.detach().numpy()) for layer in linear]
    print(write_policy(args.out, env.contract, layers, "tanh", overwrite=False))
