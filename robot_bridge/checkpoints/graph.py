"""Builds an ONNX graph, one operator at a time, over a checkpoint's weights."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from robot_bridge.errors import InputError
from robot_bridge.policy.writing import make_model
from robot_bridge.types import Array

Value = str | Array | float
"""A value in the graph by its name, or a constant."""


class Graph:
    """A graph in the making.

    Args:
        weights: The checkpoint's, by name.
        source: Their file, for messages.

    Attributes:
        unused: The names of the weights that nothing has asked for yet.
    """

    def __init__(self, weights: Mapping[str, Array], source: Path) -> None:
        self._weights, self._source, self.unused = weights, source, set(weights)
        self._graph = helper.make_graph([], "policy", [], [])
        self._stored: set[str] = set()

    def has(self, name: str) -> bool:
        """Whether the checkpoint has this weight."""
        return name in self._weights

    def values(self, name: str) -> Array:
        """A weight's values. Raises InputError if it is missing or not finite."""
        if name not in self._weights:
            raise self.mismatch(f"it lacks {name}")
        if not np.isfinite(self._weights[name]).all():
            raise InputError(f"{self._source} has NaN or infinity in {name}.\nTraining diverged: use an earlier one.")
        self.unused.discard(name)
        return self._weights[name]

    def weight(self, name: str) -> str:
        """A weight as a value in the graph. It is stored once, however many cameras share it."""
        if name not in self._stored:
            self._stored.add(name)
            self._graph.initializer.append(numpy_helper.from_array(self.values(name), name))
        return name

    def mismatch(self, how: str) -> InputError:
        """The error for weights that are not those of the network in the config."""
        return InputError(
            f"{self._source} is not the ACT network that its config.json describes: {how}.\n"
            "Copy the whole checkpoint again. A changed ACT can be run with lerobot-rollout."
        )

    def add(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        """Apply an ONNX operator, and return its result's name."""
        result = f"{operator}_{len(self._graph.node)}"
        names = [self._named(value) for value in inputs]
        self._graph.node.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def reshape(self, value: Value, *shape: int) -> str:
        """`value` in another shape."""
        return self.add("Reshape", value, np.array(shape, np.int64))

    def input(self, name: str, shape: Sequence[int]) -> str:
        """Declare a float32 input."""
        self._graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def output(self, name: str, value: str, shape: Sequence[int]) -> None:
        """Make `value` a float32 output."""
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))

    def model(self) -> onnx.ModelProto:
        """The finished model."""
        return make_model(self._graph)

    def _named(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        array, name = np.asarray(value), f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(
            numpy_helper.from_array(array if array.dtype == np.int64 else array.astype(np.float32), name)
        )
        return name
