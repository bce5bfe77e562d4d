import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from robot_bridge.policy.writing import make_model


@pytest.fixture
def save_graph(tmp_path):
    """Write an ONNX file from nodes, the shapes of its inputs and outputs, and named constants."""

    def save(nodes, inputs, outputs, constants=(), metadata=None, name="policy.onnx", **options):
        def described(shapes):
            return [helper.make_tensor_value_info(key, onnx.TensorProto.FLOAT, shape) for key, shape in shapes.items()]

        weights = [
            numpy_helper.from_array(value.astype(np.float32) if value.dtype == float else value, key)
            for key, value in dict(constants).items()
        ]
        model = make_model(helper.make_graph(nodes, "test", described(inputs), described(outputs), weights))
        helper.set_model_props(model, metadata or {})
        (tmp_path / name).parent.mkdir(exist_ok=True)
        onnx.save(model, tmp_path / name, **options)
        return tmp_path / name

    return save


@pytest.fixture
def linear(save_graph):
    """A network with its batch fixed at 1, as trainers export it. Action i is observation i."""

    def save(inputs, outputs, **options):
        node = helper.make_node("MatMul", ["obs", "weight"], ["actions"])
        shapes = {"obs": [1, inputs]}, {"actions": [1, outputs]}
        return save_graph([node], *shapes, {"weight": np.eye(inputs, outputs)}, **options)

    return save
