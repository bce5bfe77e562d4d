"""Brings the `learner.pt` of an earlier release up to date, without changing what its networks answer."""

from typing import Any

import torch
from rsl_rl.models import MLPModel

CRITIC = "1."  # How the names of its values begin.
NEUTRAL = {
    "mlp.0.weight": 0,
    "emphasis": 1,
    "obs_normalizer._mean": 0,
    "obs_normalizer._var": 1,
    "obs_normalizer._std": 1,
}
MOMENTS = ("exp_avg", "exp_avg_sq")  # Adam's


def upgrade(state: dict[str, Any], actor: MLPModel, critic: MLPModel) -> None:
    """Add the emphasis, and the privileged values that a task has since put after its others, with no weight yet."""
    networks, first_layer = state["networks"], critic.mlp[0].weight
    for place in range(2):
        networks.setdefault(f"{place}.emphasis", torch.ones(networks[f"{place}.mlp.0.weight"].shape[1]))
    padding = 0, max(first_layer.shape[1] - len(networks[CRITIC + "emphasis"]), 0)
    for name, neutral in NEUTRAL.items():
        networks[CRITIC + name] = torch.nn.functional.pad(networks[CRITIC + name], padding, value=neutral)
    moments = state["optimiser"]["state"].get(len(list(actor.parameters())), {})  # The critic's first layer's.
    for name in moments.keys() & MOMENTS:
        moments[name] = torch.nn.functional.pad(moments[name], padding)
