import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper

from robot_bridge.errors import InputError
from robot_bridge.files import validated
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.network import Network
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.writing import make_model
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.state import State

ARM = load_robot("so101")
FRONT, WRIST = {"kind": "image", "camera": "front"}, {"kind": "image", "camera": "wrist"}
PAN = {"mode": "absolute", "joints": [0]}
A, B, C, D = np.random.default_rng(0).integers(0, 256, (4, 4, 6, 3), np.uint8)


def brightness(shape, dtype=TensorProto.FLOAT):
    """A network whose one action is the mean of its input."""
    nodes = [
        helper.make_node("Cast", ["image"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["floats"], ["mean"]),
        helper.make_node("Reshape", ["mean", "shape"], ["actions"]),
    ]
    inputs = [helper.make_tensor_value_info("image", dtype, shape)]
    outputs = [helper.make_tensor_value_info("actions", TensorProto.FLOAT, [1, 1])]
    graph = helper.make_graph(nodes, "test", inputs, outputs, [numpy_helper.from_array(np.array([1, 1]), "shape")])
    return Network(make_model(graph).SerializeToString())


def controller(shape, *terms, dtype=TensorProto.FLOAT, robots=None, **parts):
    contract = Contract(rate=30, observations=terms or [FRONT], action=PAN, **parts)
    return Controller(Policy(contract, brightness(shape, dtype)), ARM, robots)


def seen(running, **images):
    """The input of one tick."""
    state = State(0.0, ARM.home, np.zeros(6), images=images)
    running.observe(state)
    (values,) = running.images()
    running.step(state)
    return values


def chw(picture):
    return picture.transpose(2, 0, 1) / 255


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "expected"),
    [
        ([1, 3, 4, 6], TensorProto.FLOAT, {}, chw(A)),
        (["batch", 4, 6, 3], TensorProto.FLOAT, {}, A / 255),
        ([3, 4, 6], TensorProto.FLOAT16, {}, chw(A)),
        ([1, 4, 6, 3], TensorProto.UINT8, {}, A),
        ([1, 4, 6, 3], TensorProto.FLOAT, {"scale": 255, "colours": "BGR"}, A[..., ::-1]),
        ([1, 1, 4, 6], TensorProto.FLOAT, {}, (A @ [0.299, 0.587, 0.114])[None] / 255),
        ([1, 3, "h", "w"], TensorProto.FLOAT, {"size": [2, 3]}, chw(A.reshape(2, 2, 3, 2, 3).mean(axis=(1, 3)))),
        ([1, 3, 4, 4], TensorProto.FLOAT, {"crop": "center"}, chw(A[:, 1:5])),
        ([1, 3, 2, 2], TensorProto.FLOAT, {"crop": [0.5, 2 / 3, 0.5, 1 / 3]}, chw(A[2:, 4:])),
        (
            [1, 3, 4, 6],
            TensorProto.FLOAT,
            {"offset": [-0.5, 0, 0], "scale": [2, 1, 0]},
            [chw(A)[0] * 2 - 1, chw(A)[1], 0 * chw(A)[2]],
        ),
    ],
)
def test_size_layout_and_type_follow_the_network(shape, dtype, options, expected):
    assert_allclose(seen(controller(shape, FRONT | options, dtype=dtype), front=A)[0], expected, atol=0.004)


@pytest.mark.parametrize(
    ("shape", "layout", "expected"),
    [
        ([1, 12, 4, 6], "by_term", np.concatenate([chw(A), chw(C), chw(B), chw(D)])),
        ([1, 4, 6, 12], "by_frame", np.concatenate([A, B, C, D], axis=-1) / 255),
        ([1, 2, 6, 4, 6], "by_frame", [np.concatenate([chw(A), chw(B)]), np.concatenate([chw(C), chw(D)])]),
        ([1, 2, 2, 3, 4, 6], "by_frame", [[chw(A), chw(B)], [chw(C), chw(D)]]),
        ([1, 4, 4, 6, 3], "by_term", np.array([A, C, B, D]) / 255),
    ],
)
def test_cameras_and_ticks_stack(shape, layout, expected):
    options = {"history": 2, "layout": "chw" if shape[-1] == 6 else None}  # Six could also be two pictures' channels.
    running = controller(shape, FRONT | options, WRIST | options, history_layout=layout)
    seen(running, front=A, wrist=B)
    assert_allclose(seen(running, front=C, wrist=D)[0], expected, atol=1e-6)


def test_each_robot_of_a_batch_has_its_own_pictures_and_history():
    running = controller([1, 2, 4, 6, 3], FRONT | {"history": 2}, dtype=TensorProto.UINT8, robots=2)
    seen(running, front=np.array([A, B]))
    running.reset([1])
    assert_array_equal(seen(running, front=np.array([C, D])), [[A, C], [D, D]])
    assert_allclose(running.action[:, 0], [np.mean([A, C]), D.mean()], rtol=1e-5)


def test_a_function_gets_its_images_among_its_other_inputs():
    terms = [FRONT | {"input": "image", "size": [4, 6]}, {"kind": "joint_position"}]
    policy = Policy(
        Contract(rate=30, observations=terms, action=PAN), lambda image, pose: image[:, 2, 1, 5] + pose[:, 0]
    )
    target = Controller(policy, ARM).step(State(0.0, np.full(6, 0.1), np.zeros(6), images={"front": A}))
    assert target[0] == pytest.approx(A[1, 5, 2] / 255 + 0.1)


@pytest.mark.parametrize(
    ("shape", "terms", "advice"),
    [
        ([1, 3, 8, 3], [FRONT], '"layout"'),
        ([1, 3, "h", "w"], [FRONT], '"size"'),
        ([1, 3, 4, 6], [FRONT | {"size": [6, 4]}], r"\[height, width\]"),
        ([1, 6, 4, 8], [FRONT], "each camera"),
        ([1, 72], [FRONT], "no axes"),
        ([1, 3, 4, 6], [FRONT | {"scale": [1, 2]}], "one a channel"),
        ([1, 3, 2, 3, 4, 6], [FRONT | {"history": 3}, WRIST | {"history": 3}], "by_frame"),
    ],
)
def test_an_input_that_could_be_misread_is_refused(shape, terms, advice):
    with pytest.raises(InputError, match=advice):
        controller(shape, *terms)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ([{"kind": "image"}], "camera"),
        ([FRONT, {"kind": "joint_position"}], "of its own"),
        ([FRONT | {"crop": [0, 80, 480, 480]}], "shares of the picture"),
        ([FRONT | {"crop": "middle"}], r'contract:\n  observations.0.crop: a crop is "centre", or .*\nFix'),
        ([FRONT | {"scale": "big"}], r"contract:\n(  observations.0.scale: .*\n)+Fix"),
        ([{"kind": "joint_position", "camera": "front"}], "only an image"),
    ],
)
def test_a_wrong_image_term_is_explained(terms, message):
    with pytest.raises(InputError, match=message):
        validated(Contract, {"rate": 30, "observations": terms, "action": PAN}, "c.json", "contract")


def test_a_missing_or_malformed_picture_is_named():
    with pytest.raises(InputError, match="needs the camera front"):
        seen(controller([1, 3, 4, 6]), wrist=A)
    with pytest.raises(InputError, match="front gave float64"):
        seen(controller([1, 3, 4, 6]), front=A / 255)
