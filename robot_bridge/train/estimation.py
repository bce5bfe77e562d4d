"""Teaches the actor to work out what it cannot sense, such as a walker's velocity, on the side of its own task."""

from collections.abc import Sequence

import torch
from rsl_rl.models import MLPModel
from rsl_rl.storage import RolloutStorage

WEIGHT = 1.0  # Against PPO's own loss.


class Estimation(torch.nn.Module):
    """A layer that reads the first privileged values from the actor's last hidden layer. The policy does not keep it.

    Every sample tells the truth about them, so the actor finds what reveals them far sooner than by reward alone.
    It stands in for PPO's `symmetry`, which is rsl_rl's one hook for a further loss.

    Args:
        actor: Learns from the estimate's error.
        sizes: The usual size of each value that is estimated.
    """

    use_mirror_loss, mirror_loss_coeff = True, WEIGHT

    def __init__(self, actor: MLPModel, sizes: Sequence[float]) -> None:
        super().__init__()
        self._sizes = torch.tensor(sizes, dtype=torch.float32)
        self.layer = torch.nn.Linear(actor.mlp.output_layer.in_features, len(sizes))
        actor.mlp.output_layer.register_forward_pre_hook(self._remember)

    def augment_batch(self, batch: RolloutStorage.Batch, size: int) -> None:
        """It adds no samples."""

    def compute_loss(self, actor: MLPModel, batch: RolloutStorage.Batch, size: int) -> torch.Tensor:
        """The error on the batch that the actor has just seen."""
        truth = batch.observations["estimated"] / self._sizes
        return torch.nn.functional.mse_loss(self.layer(self._hidden).float(), truth)

    def _remember(self, layer: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        self._hidden = inputs[0]
