"""What the actor learns from known answers, beside PPO. Every sample teaches those far sooner than a reward does."""

from collections.abc import Sequence

import torch
from rsl_rl.models import MLPModel
from rsl_rl.storage import RolloutStorage


class Estimation(torch.nn.Module):
    """A layer that reads what the actor cannot sense, such as a walker's velocity, from its last hidden layer.

    The policy does not keep it.

    Args:
        actor: Learns from the estimate's error.
        sizes: The usual size of each value that is estimated.
    """

    def __init__(self, actor: MLPModel, sizes: Sequence[float]) -> None:
        super().__init__()
        self._sizes = torch.tensor(sizes, dtype=torch.float32)
        self.layer = torch.nn.Linear(actor.mlp.output_layer.in_features, len(sizes))
        actor.mlp.output_layer.register_forward_pre_hook(self._remember)

    def loss(self, truth: torch.Tensor) -> torch.Tensor:
        """The error on the batch that the actor has just seen."""
        return torch.nn.functional.mse_loss(self.layer(self._hidden), truth / self._sizes)

    def _remember(self, layer: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        self._hidden = inputs[0]


class Supervision:
    """Adds the errors of estimating and of imitating to PPO's loss.

    It stands in for PPO's `symmetry`, which is rsl_rl's one hook for a further loss.

    Attributes:
        imitation: The weight of the distance from the task's `demonstration`.
    """

    use_mirror_loss, mirror_loss_coeff = True, 1.0

    def __init__(self, estimation: Estimation | None) -> None:
        self._estimation, self.imitation = estimation, 0.0

    def augment_batch(self, batch: RolloutStorage.Batch, size: int) -> None:
        """It adds no samples."""

    def compute_loss(self, actor: MLPModel, batch: RolloutStorage.Batch, size: int) -> torch.Tensor:
        seen = batch.observations
        loss = self._estimation.loss(seen["estimated"]) if self._estimation else torch.zeros(())
        if self.imitation and "demonstration" in seen:
            loss = loss + self.imitation * (actor.output_mean - seen["demonstration"]).square().sum(1).mean()
        return loss
