"""ACT's encoder and decoder. Sequences are (tokens, width), and positions are added to queries and keys only."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from robot_bridge.checkpoints.checkpoint import ActConfig
from robot_bridge.checkpoints.graph import Graph, Value


def linear(graph: Graph, name: str, value: Value) -> str:
    """PyTorch's Linear layer of this name, on rows."""
    return graph.add("Gemm", value, graph.weight(f"{name}.weight"), graph.weight(f"{name}.bias"), transB=1)


class Transformer:
    """Adds the layers that `config` describes to `graph`."""

    def __init__(self, graph: Graph, config: ActConfig) -> None:
        self._graph, self._config = graph, config

    def encode(self, name: str, tokens: str, positions: str) -> str:
        """What the decoder attends to."""
        for index in range(self._config.n_encoder_layers):
            layer = f"{name}.layers.{index}"
            tokens = self._residual(f"{layer}.norm1", tokens, partial(self._attend, f"{layer}.self_attn", positions))
            tokens = self._residual(f"{layer}.norm2", tokens, partial(self._feed_forward, layer))
        return self._norm(f"{name}.norm", tokens) if self._config.pre_norm else tokens

    def decode(self, name: str, positions: str, encoded: str, encoded_positions: str) -> str:
        """One token for each step of the chunk."""
        tokens = self._graph.add("Mul", positions, 0.0)
        memory = self._graph.add("Add", encoded, encoded_positions), encoded
        for index in range(self._config.n_decoder_layers):
            layer = f"{name}.layers.{index}"
            look_up = partial(self._attend, f"{layer}.multihead_attn", positions, memory=memory)
            tokens = self._residual(f"{layer}.norm1", tokens, partial(self._attend, f"{layer}.self_attn", positions))
            tokens = self._residual(f"{layer}.norm2", tokens, look_up)
            tokens = self._residual(f"{layer}.norm3", tokens, partial(self._feed_forward, layer))
        return self._norm(f"{name}.norm", tokens)

    def _residual(self, norm: str, tokens: str, branch: Callable[[str], str]) -> str:
        if self._config.pre_norm:
            return self._graph.add("Add", tokens, branch(self._norm(norm, tokens)))
        return self._norm(norm, self._graph.add("Add", tokens, branch(tokens)))

    def _norm(self, name: str, tokens: str) -> str:
        graph = self._graph
        return graph.add("LayerNormalization", tokens, graph.weight(f"{name}.weight"), graph.weight(f"{name}.bias"))

    def _feed_forward(self, layer: str, tokens: str) -> str:
        graph = self._graph
        hidden = linear(graph, f"{layer}.linear1", tokens)
        if self._config.feedforward_activation == "relu":
            return linear(graph, f"{layer}.linear2", graph.add("Relu", hidden))
        gate = graph.add("Add", graph.add("Erf", graph.add("Div", hidden, math.sqrt(2))), 1.0)
        return linear(graph, f"{layer}.linear2", graph.add("Mul", graph.add("Mul", hidden, gate), 0.5))

    def _attend(self, name: str, positions: str, tokens: str, memory: tuple[str, str] | None = None) -> str:
        """PyTorch's MultiheadAttention from `tokens`, to the keys and values of `memory` or else to themselves."""
        graph, width, heads = self._graph, self._config.dim_model, self._config.n_heads
        weights, biases = graph.values(f"{name}.in_proj_weight"), graph.values(f"{name}.in_proj_bias")
        if (weights.shape, biases.shape) != ((3 * width, width), (3 * width,)) or width % heads:
            raise graph.mismatch(f"{name} does not have {heads} heads over {width} values")
        placed = graph.add("Add", tokens, positions)
        sources = placed, *(memory or (placed, tokens))
        queries, keys, values = (
            graph.reshape(graph.add("Gemm", source, weight, bias, transB=1), -1, heads, width // heads)
            for source, weight, bias in zip(sources, np.split(weights, 3), np.split(biases, 3), strict=True)
        )
        queries = graph.add("Mul", graph.add("Transpose", queries, perm=[1, 0, 2]), math.sqrt(heads / width))
        shares = graph.add("Softmax", graph.add("MatMul", queries, graph.add("Transpose", keys, perm=[1, 2, 0])))
        mixed = graph.add("MatMul", shares, graph.add("Transpose", values, perm=[1, 0, 2]))
        joined = graph.reshape(graph.add("Transpose", mixed, perm=[1, 0, 2]), -1, width)
        return linear(graph, f"{name}.out_proj", joined)
