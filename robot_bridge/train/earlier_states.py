"""Brings the `learner.pt` of an earlier release up to date, without changing what its networks answer."""

from typing import Any

import torch

from robot_bridge.tasks.task import Task
from robot_bridge.tasks.walk import Walk
from robot_bridge.tasks.walk_reward import PROSPECT_SIGNS

CRITIC = "1."  # How the names of its values begin.
NEUTRAL = {
    "mlp.0.weight": 0,
    "emphasis": 1,
    "obs_normalizer._mean": 0,
    "obs_normalizer._var": 1,
    "obs_normalizer._std": 1,
}


def upgrade(state: dict[str, Any], fresh: dict[str, Any], task: Task) -> None:
    """Add what `state` lacks beside a `fresh` learner's: the emphasis, a walker's prospects, and SOAP's averages."""
    networks = state["networks"]
    for place in range(2):
        networks.setdefault(f"{place}.emphasis", torch.ones(networks[f"{place}.mlp.0.weight"].shape[1]))
    if "amsgrad" not in state["optimiser"]["param_groups"][0]:
        return
    state["optimiser"] = fresh["optimiser"]  # Adam's averages are no use to SOAP, and new ones take a few rounds.
    lacking = len(fresh["networks"][CRITIC + "emphasis"]) - len(networks[CRITIC + "emphasis"])
    if isinstance(task, Walk) and lacking == len(PROSPECT_SIGNS):  # They come last, and get no weight yet.
        for name, neutral in NEUTRAL.items():
            networks[CRITIC + name] = torch.nn.functional.pad(networks[CRITIC + name], (0, lacking), value=neutral)
