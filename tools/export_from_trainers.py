"""Export tiny untrained policies from rsl_rl, rl_games, skrl and Stable-Baselines3, to check contracts against.

    pip install torch onnx onnxscript rsl-rl-lib rl-games skrl stable-baselines3    # In a venv of its own.
    python tools/export_from_trainers.py tests/policy/exports

Each policy has 12 observations and 6 actions. `expected.json` holds observations for three ticks, and the actions
that each library itself gives for them. Only rsl_rl has an exporter; the others are wrapped as their users do.
"""

import json
import sys
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import onnx
import torch

WIDTH, ACTIONS, HIDDEN = 12, 6, 4
OBSERVATIONS = torch.tensor(np.random.default_rng(0).uniform(-0.5, 0.5, (3, 1, WIDTH)).round(2), dtype=torch.float32)
OBSERVATION_SPACE = gymnasium.spaces.Box(-np.inf, np.inf, (WIDTH,))
ACTION_SPACE = gymnasium.spaces.Box(-1, 1, (ACTIONS,))


class Wrapper(torch.nn.Module):
    """Exports `function`, which uses the weights of `modules`."""

    def __init__(self, function, *modules):
        super().__init__()
        self.function, self.parts = function, torch.nn.ModuleList(modules)

    def forward(self, observation):
        return self.function(observation)


def export(path, function, modules, outputs=None):
    wrapper = Wrapper(function, *modules).eval()
    torch.onnx.export(wrapper, OBSERVATIONS[0], path, input_names=["obs"], output_names=outputs, dynamo=False)


def rsl_rl(path, recurrent):
    from rsl_rl.models import MLPModel, RNNModel
    from rsl_rl.runners import OnPolicyRunner
    from tensordict import TensorDict

    def grouped(observation):
        return TensorDict({"policy": observation}, [len(observation)])

    options = {"hidden_dims": [HIDDEN], "obs_normalization": True} | ({"rnn_hidden_dim": HIDDEN} if recurrent else {})
    kind = RNNModel if recurrent else MLPModel
    model = kind(grouped(OBSERVATIONS[0]), {"actor": ["policy"]}, "actor", ACTIONS, **options)
    model.obs_normalizer.update(torch.randn(50, WIDTH) + 0.3)
    runner = SimpleNamespace(alg=SimpleNamespace(get_policy=model.eval))
    OnPolicyRunner.export_policy_to_onnx(runner, str(path.parent), path.name)
    return [model(grouped(observation)) for observation in OBSERVATIONS]


def rl_games(path):
    from rl_games.algos_torch.model_builder import ModelBuilder

    default = {"name": "default"}
    space = {"mu_activation": "None", "sigma_activation": "None", "mu_init": default, "fixed_sigma": True}
    space["sigma_init"] = {"name": "const_initializer", "val": -2}
    network = {"name": "actor_critic", "separate": False, "space": {"continuous": space}}
    network["mlp"] = {"units": [HIDDEN], "activation": "elu", "initializer": default}
    builder = ModelBuilder().load({"model": {"name": "continuous_a2c_logstd"}, "network": network})
    model = builder.build({"actions_num": ACTIONS, "input_shape": (WIDTH,), "normalize_input": True})
    model.running_mean_std(torch.randn(50, WIDTH) + 0.3)
    model.eval()
    wrapper = Wrapper(lambda obs: model.a2c_network({"obs": model.norm_obs(obs)})[:3], model).eval()
    traced = torch.jit.trace(wrapper, OBSERVATIONS[0])  # Its normaliser is TorchScript, which must be traced first.
    names = {"input_names": ["obs"], "output_names": ["mu", "log_std", "value"]}
    torch.onnx.export(traced, OBSERVATIONS[0], path, dynamo=False, **names)
    return [model({"obs": observation, "is_train": False})["mus"] for observation in OBSERVATIONS]


def skrl(path):
    from skrl.resources.preprocessors.torch import RunningStandardScaler
    from skrl.utils.model_instantiators.torch import gaussian_model

    layers = [{"name": "net", "input": "OBSERVATIONS", "layers": [HIDDEN], "activations": "elu"}]
    spaces = {"observation_space": OBSERVATION_SPACE, "action_space": ACTION_SPACE}
    model = gaussian_model(**spaces, device="cpu", network=layers, output="ACTIONS")
    model.init_state_dict({"observations": OBSERVATIONS[0]}, role="policy")
    scaler = RunningStandardScaler(WIDTH, device="cpu")
    scaler(torch.randn(50, WIDTH) + 0.3, train=True)

    def act(observation):
        sample, others = model.act({"observations": scaler(observation)}, role="policy")
        return sample, others["log_prob"], others["mean_actions"]

    export(path, act, [model, scaler], ["actions", "log_prob", "mean_actions"])
    return [act(observation)[2] for observation in OBSERVATIONS]


def sb3_ppo(path):
    from stable_baselines3.ppo import MlpPolicy

    policy = MlpPolicy(OBSERVATION_SPACE, ACTION_SPACE, lambda progress: 0.0, net_arch=[HIDDEN], ortho_init=False)
    export(path, lambda observation: policy(observation, deterministic=True), [policy])
    return [policy.predict(observation.numpy(), deterministic=True)[0] for observation in OBSERVATIONS]


def sb3_sac(path):
    from stable_baselines3.sac import MlpPolicy

    policy = MlpPolicy(OBSERVATION_SPACE, ACTION_SPACE, lambda progress: 0.0, net_arch=[HIDDEN])
    export(path, lambda obs: torch.cat(policy.actor.get_action_dist_params(obs)[:2], dim=1), [policy.actor])
    return [policy.predict(observation.numpy(), deterministic=True)[0] for observation in OBSERVATIONS]


EXPORTS = {
    "rsl_rl_mlp": lambda path: rsl_rl(path, recurrent=False),
    "rsl_rl_lstm": lambda path: rsl_rl(path, recurrent=True),
    "rl_games": rl_games,
    "skrl": skrl,
    "sb3_ppo": sb3_ppo,
    "sb3_sac": sb3_sac,
}


def shrink(path):
    """Put the weights inside, and drop the exporter's stack traces, which name this computer's folders."""
    model = onnx.load(path)
    for part in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    onnx.save(model, path)
    path.with_suffix(".onnx.data").unlink(missing_ok=True)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    actions = {}
    for name, write in EXPORTS.items():
        with torch.no_grad():
            ticks = write(folder / f"{name}.onnx")
        actions[name] = [np.asarray(tick, float)[0].round(6).tolist() for tick in ticks]
        shrink(folder / f"{name}.onnx")
    versions = {name: version(name) for name in ("torch", "rsl-rl-lib", "rl-games", "skrl", "stable-baselines3")}
    observations = OBSERVATIONS[:, 0].double().numpy().round(2).tolist()
    expected = {"versions": versions, "observations": observations, "actions": actions}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
