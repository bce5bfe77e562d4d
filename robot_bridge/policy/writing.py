"""Writing and editing ONNX files. Running a policy on one robot never imports this module."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from robot_bridge.errors import InputError
from robot_bridge.outputs import write_result
from robot_bridge.policy.contract import METADATA_KEY, Contract
from robot_bridge.types import Array, StrPath

OPSET, IR_VERSION = 17, 8  # Old enough for the onnxruntime builds that a Raspberry Pi has.
NORMALISING = ("Sub", "Add", "Div", "Mul", "BatchNormalization")
REARRANGING = ("Identity", "Cast", "Flatten", "Reshape", "Squeeze", "Unsqueeze", "Concat", "Clip", "Slice")

Layers = Sequence[tuple[Array, Array]]
Activation = Literal["tanh", "relu", "elu"]


def read_model(model: onnx.ModelProto | StrPath | bytes) -> onnx.ModelProto:
    """A copy of the model, with any external weights inside it."""
    if isinstance(model, onnx.ModelProto | bytes):
        return onnx.load_from_string(model if isinstance(model, bytes) else model.SerializeToString())
    try:
        return onnx.load(Path(model), format="protobuf")
    except Exception as error:  # From protobuf, onnx's checker or the file system.
        raise InputError(f"cannot read {model} as ONNX: {error}\nCheck the file and its weights.") from None


def with_contract(model: onnx.ModelProto | StrPath, contract: Contract) -> bytes:
    """The content of one ONNX file that holds the network, its weights and its contract."""
    model = read_model(model)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    helper.set_model_props(model, metadata | {METADATA_KEY: contract.to_json()})
    return model.SerializeToString()


def embed_contract(model: onnx.ModelProto | StrPath, contract: Contract, out: StrPath, overwrite: bool = False) -> Path:
    """Write the network with its weights and its contract to `out`, which must be new unless `overwrite`."""
    return write_result(out, with_contract(model, contract), overwrite)


def write_policy(
    path: StrPath, contract: Contract, layers: Layers, activation: Activation = "tanh", overwrite: bool = True
) -> Path:
    """Write the perceptron of `policy_bytes` to `path`. Like `numpy.save`, it replaces a file unless told not to."""
    return write_result(path, policy_bytes(contract, layers, activation), overwrite)


def policy_bytes(contract: Contract, layers: Layers, activation: Activation = "tanh") -> bytes:
    """The content of an ONNX file that holds a perceptron and its contract.

    Args:
        contract: What the perceptron observes and drives.
        layers: Each layer's weights, of shape (in, out), and biases, of shape (out,).
        activation: What follows each layer but the last.
    """
    nodes, value = [], "obs"
    weights: list[TensorProto] = []
    for index, (weight, bias) in enumerate(layers):
        if index:
            nodes.append(helper.make_node(activation.capitalize(), [value], [f"hidden{index}"]))
            value = f"hidden{index}"
        names = [f"weight{index}", f"bias{index}"]
        weights += map(numpy_helper.from_array, (np.asarray(weight, np.float32), np.asarray(bias, np.float32)), names)
        result = "actions" if index == len(layers) - 1 else f"linear{index}"
        nodes.append(helper.make_node("Gemm", [value, *names], [result]))
        value = result
    observation = helper.make_tensor_value_info("obs", TensorProto.FLOAT, ["batch", len(layers[0][0])])
    actions = helper.make_tensor_value_info("actions", TensorProto.FLOAT, ["batch", len(layers[-1][1])])
    return with_contract(make_model(helper.make_graph(nodes, "policy", [observation], [actions], weights)), contract)


def make_model(graph: onnx.GraphProto) -> onnx.ModelProto:
    """A model around `graph`, in a version of ONNX that a robot's computer can run."""
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="robot-bridge")


def with_open_batch(model: StrPath | bytes, axes: Mapping[str, int]) -> bytes:
    """The model with these axes of its inputs left open. The caller must check that it still computes the same."""
    graph = (edited := read_model(model)).graph
    for entry in graph.input:
        if entry.name in axes:
            entry.type.tensor_type.shape.dim[axes[entry.name]].dim_param = "batch"
    for entry in graph.output:
        entry.type.tensor_type.ClearField("shape")
    graph.ClearField("value_info")
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    for node in graph.node:
        # Exporters bake a batch of 1 into reshapes. There, 0 means "as in the input".
        if node.op_type == "Reshape" and node.input[1] in constants and constants[node.input[1]].dims:
            shape = numpy_helper.to_array(constants[node.input[1]]).copy()
            if shape.size > 1 and shape[0] == 1:
                shape[0] = 0 if -1 in shape else -1
                node.input[1] = f"{node.output[0]}/open_batch"
                node.ClearField("attribute")
                graph.initializer.append(numpy_helper.from_array(shape, node.input[1]))
    return edited.SerializeToString()


def normalises_its_input(model: StrPath | bytes) -> bool:
    """Whether an input is shifted or scaled value by value before it reaches a layer, as a normaliser does."""
    graph = read_model(model).graph
    unchanged = {entry.name for entry in graph.input} - {tensor.name for tensor in graph.initializer}
    for node in graph.node:  # ONNX lists each node after those that feed it.
        if unchanged.intersection(node.input):
            if node.op_type in NORMALISING:
                return True
            if node.op_type in REARRANGING:
                unchanged.update(node.output)
    return False
