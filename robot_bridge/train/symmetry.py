"""Networks that treat a robot's left and right alike, so that each sample teaches both sides at no further cost."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from rsl_rl.models import MLPModel

from robot_bridge.tasks.mirror import Swap


class Symmetric:
    """Makes a network answer the mirror image of an input with the mirror image of its output.

    The two halves of each hidden layer are each other's images. The weights start out equal to their own image, and so
    does each gradient. The network stays a plain perceptron.

    Args:
        network: Is changed in place.
        inputs: The `Swap` of each group of values that it takes, in order.
        output: That of what it gives.
    """

    def __init__(self, network: MLPModel, inputs: Sequence[Swap], output: Swap) -> None:
        starts = np.cumsum([0, *(len(swap.columns) for swap in inputs[:-1])])
        columns = np.concatenate([start + swap.columns for start, swap in zip(starts, inputs, strict=True)])
        self._input = Swap(columns, np.concatenate([swap.signs for swap in inputs]))
        self._normaliser = network.obs_normalizer
        layers = [layer for layer in network.mlp if isinstance(layer, torch.nn.Linear)]
        swaps = [self._input, *(_halves(layer.out_features) for layer in layers[:-1]), output]
        self._tied: list[tuple[torch.Tensor, Callable[[torch.Tensor], torch.Tensor]]] = []
        for layer, before, after in zip(layers, swaps[:-1], swaps[1:], strict=True):
            self._tie(layer.weight, _matrix(after, before))
            self._tie(layer.bias, after)
            layer.weight.data *= np.sqrt(2)  # The mean of two random weights is that much smaller.
        if network.distribution:
            self._tie(network.distribution.log_std_param, _unsigned(output))

    def even_out(self) -> None:
        """Call after each update. Rounding moves the weights to one side, and chance does that to the normaliser."""
        for weights, even in self._tied:
            weights.data.copy_(even(weights.data))
        own = self._normaliser
        for statistic, swap in ((own._mean, self._input), (own._std, _unsigned(self._input))):
            statistic.copy_(_evened(*_tensors(swap), statistic))

    def _tie(self, weights: torch.Tensor, swap: Swap) -> None:
        even = partial(_evened, *_tensors(swap))
        weights.data = even(weights.data)
        weights.register_hook(even)
        self._tied.append((weights, even))


def _evened(columns: torch.Tensor, signs: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """The mean of some values and their image."""
    flat = values.reshape(-1)
    return ((flat + flat.index_select(0, columns) * signs) / 2).view_as(values)


def _tensors(swap: Swap) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.from_numpy(swap.columns.astype(np.int64)), torch.from_numpy(swap.signs.astype(np.float32))


def _halves(width: int) -> Swap:
    return Swap(np.roll(np.arange(width), width // 2), np.ones(width))


def _unsigned(swap: Swap) -> Swap:
    return Swap(swap.columns, np.abs(swap.signs))


def _matrix(rows: Swap, columns: Swap) -> Swap:
    """The `Swap` of a flattened matrix."""
    places = rows.columns[:, None] * len(columns.columns) + columns.columns
    return Swap(places.ravel(), np.outer(rows.signs, columns.signs).ravel())
