"""Feeding a network tick by tick: several inputs, recurrent state, and a batch even where the file fixes it at 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.policy.contract import IMAGE, Contract
from robot_bridge.policy.image_format import ImageFormat, image_format
from robot_bridge.policy.network import Network, Tensor, open_session
from robot_bridge.types import Array

PROBE_ROBOTS = 3


def observed_inputs(network: Network, contract: Contract) -> list[Tensor | None]:
    """The network's input for each of the contract's; None where it has no such input."""
    recurrent = network.recurrent(contract.recurrent)
    rest = [name for name in network.inputs if name not in recurrent and name not in contract.inputs]
    return [network.inputs.get(name or (rest[0] if len(rest) == 1 else "")) for name in contract.inputs]


def image_formats(network: Network | None, contract: Contract) -> dict[int, ImageFormat]:
    """The format of each input of images, by its place among the contract's. None stands for a Python function."""
    tensors = observed_inputs(network, contract) if network else [None] * len(contract.inputs)
    return {
        index: image_format(terms, tensor, contract.history_layout == "by_frame")
        for index, (terms, tensor) in enumerate(zip(contract.inputs.values(), tensors, strict=True))
        if terms[0].kind == IMAGE
    }


def batch_axis(tensor: Tensor, is_state: bool) -> int:
    """The axis that counts robots. Recurrent layers keep their state as (layers, batch, hidden)."""
    return 1 if is_state and len(tensor.shape) == 3 and tensor.shape[1] in (1, None) else 0


class Inference:
    """Runs a network for a number of robots, and keeps their recurrent state.

    Call it with one array of shape (robots, width) for each of the contract's inputs, or an ImageInput for one of
    images. It gives the actions' output. A network with images takes its robots one by one, which bounds the memory.
    """

    def __init__(self, network: Network, contract: Contract, robots: int) -> None:
        recurrent = network.recurrent(contract.recurrent)
        observed = [tensor for tensor in observed_inputs(network, contract) if tensor]
        self._has_images = bool(contract.cameras)
        for index, form in image_formats(network, contract).items():
            observed[index] = observed[index]._replace(shape=form.shape)
        self._states = [network.inputs[name] for name in recurrent]
        self._inputs = [*observed, *self._states]
        self._axes = [batch_axis(tensor, tensor in self._states) for tensor in self._inputs]
        self._outputs = [str(network.action_output(contract.action.output, recurrent)), *recurrent.values()]
        self._robots, self._single = robots, network.session
        self._options = network.run_options
        self._batched = None
        if robots > 1 and not self._has_images:
            key = tuple(self._outputs)
            if key not in network.batched:
                network.batched[key] = self._batching_session(network)
            self._batched = network.batched[key]
        self._at_once = robots if self._batched else 1
        self._shapes = self._shapes_for(self._at_once)
        self.reset()

    def reset(self) -> None:
        """Zero every robot's recurrent state, and let a cancelled network run again."""
        self._options.terminate = False
        shapes = self._shapes[len(self._inputs) - len(self._states) :]
        blank = [np.zeros(shape, state.dtype) for shape, state in zip(shapes, self._states, strict=True)]
        self._memory = [blank] * (self._robots // self._at_once)

    def forget(self, rows: Array) -> None:
        """Zero the recurrent state of the robots in this mask."""
        self._restore(rows, [[np.zeros_like(state) for state in memory] for memory in self._memory])

    def only_for(self, rows: Array, *observations: Any) -> Array:
        """Every robot's output, though only those in the mask move on in their recurrent state."""
        before = [list(memory) for memory in self._memory]
        actions = self(*observations)
        self._restore(~rows, before)
        return actions

    def _restore(self, rows: Array, memories: list[list[Array]]) -> None:
        if self._at_once == 1:
            self._memory = [new if row else old for row, new, old in zip(rows, memories, self._memory, strict=True)]
            return
        axes = self._axes[len(self._inputs) - len(self._states) :]
        self._memory[0] = [
            np.where(rows.reshape(-1, *[1] * (old.ndim - axis - 1)), new, old)
            for new, old, axis in zip(memories[0], self._memory[0], axes, strict=True)
        ]

    def __call__(self, *observations: Any) -> Array:
        if self._at_once == self._robots and not self._has_images:
            session = self._batched or self._single
            actions, *self._memory[0] = self._run(session, [*observations, *self._memory[0]], self._shapes)
            return actions
        results = [
            self._run(self._single, [*(part[robot] for part in observations), *memory], self._shapes)
            for robot, memory in enumerate(self._memory)
        ]
        self._memory = [result[1:] for result in results]
        return np.stack([result[0] for result in results])

    def _run(self, session: Any, values: Sequence[Array], shapes: Sequence[tuple[int, ...]]) -> list[Array]:
        try:
            feeds = {
                tensor.name: value.astype(tensor.dtype, copy=False).reshape(shape)
                for tensor, value, shape in zip(self._inputs, values, shapes, strict=True)
            }
            return list(session.run(self._outputs, feeds, self._options))
        except Exception as error:  # onnxruntime's errors share no base class.
            raise InputError(f"the network failed: {str(error).strip()[-300:]}\nCheck it and its contract.") from None

    def _shapes_for(self, robots: int) -> list[tuple[int, ...]]:
        shapes = []
        for tensor, axis in zip(self._inputs, self._axes, strict=True):
            shape = [size or 1 for size in tensor.shape] or [1, 1]
            if tensor.size is None:
                shape[-1] = -1
            if robots > 1:
                shape[axis] = robots
            shapes.append(tuple(shape))
        return shapes

    def _batching_session(self, network: Network) -> Any:
        """A session that takes all robots at once, or None unless it provably agrees with taking them one by one."""
        if any(tensor.size is None or len(tensor.shape) < 2 for tensor in self._inputs):
            return None
        if self._takes_batches(network.session):
            return network.session
        from robot_bridge.policy.writing import with_open_batch  # The onnx package takes half a second to import.

        axes = {tensor.name: axis for tensor, axis in zip(self._inputs, self._axes, strict=True)}
        try:
            session = open_session(with_open_batch(network.model, axes))
        except (InputError, ValueError, IndexError):
            return None
        return session if self._takes_batches(session) else None

    def _takes_batches(self, session: Any) -> bool:
        rng = np.random.default_rng(0)
        shapes = self._shapes_for(PROBE_ROBOTS)
        probe = [rng.normal(0, 0.3, shape) for shape in shapes]
        try:
            together = self._run(session, probe, shapes)
            output_axes = [0, *self._axes[len(self._inputs) - len(self._states) :]]
            for robot in range(PROBE_ROBOTS):
                row = [values.take([robot], axis) for values, axis in zip(probe, self._axes, strict=True)]
                alone = self._run(self._single, row, self._shapes_for(1))
                for one, many, axis in zip(alone, together, output_axes, strict=True):
                    if not np.allclose(one.ravel(), many.take(robot, axis).ravel(), rtol=1e-3, atol=1e-4):
                        return False
        except (InputError, ValueError, IndexError):
            return False
        return True
