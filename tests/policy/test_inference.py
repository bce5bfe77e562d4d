import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx.helper import make_node

from robot_bridge.errors import InputError
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.loading import load_policy
from robot_bridge.policy.writing import write_policy
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.state import State

ARM = load_robot("so101")
POSITION = {"kind": "joint_position"}
CONTRACT = Contract(rate=50, observations=[POSITION], action={"mode": "absolute"})
POSES = np.random.default_rng(0).uniform(0, 0.3, (4, 6))


def targets(policy, poses, ticks=1):
    running = Controller(policy, ARM, len(poses) if poses.ndim == 2 else None)
    return np.array([running.step(State(0.0, poses, poses / 2)) for _ in range(ticks)])


@pytest.fixture
def lstm(save_graph):
    """Shaped as rsl_rl exports it."""
    rng = np.random.default_rng(0)
    nodes = [
        make_node("Unsqueeze", ["obs", "first"], ["sequence"]),
        make_node("LSTM", ["sequence", "w", "r", "", "", "h_in", "c_in"], ["", "h_out", "c_out"], hidden_size=6),
        make_node("Reshape", ["h_out", "flat"], ["actions"]),
    ]
    constants = {"first": np.array([0]), "flat": np.array([1, 6]), "w": rng.normal(size=(1, 24, 6))}
    inputs = {"obs": [1, 6], "h_in": [1, 1, 6], "c_in": [1, 1, 6]}
    outputs = {"actions": [1, 6], "h_out": [1, 1, 6], "c_out": [1, 1, 6]}
    return load_policy(save_graph(nodes, inputs, outputs, constants | {"r": rng.normal(size=(1, 24, 6))}), CONTRACT)


def test_recurrent_state_starts_at_zero_carries_over_and_resets(save_graph):
    nodes = [make_node("Add", ["obs", "memory"], ["total"]), make_node("Identity", ["total"], ["y"])]
    path = save_graph(nodes, {"obs": [1, 6], "memory": [1, 6]}, {"y": [1, 6], "total": [1, 6]})
    with pytest.raises(InputError, match="several"):
        load_policy(path, CONTRACT)
    running = Controller(load_policy(path, CONTRACT.model_copy(update={"recurrent": {"memory": "total"}})), ARM)
    for _ in range(2):
        for count in (1, 2, 3):
            assert_allclose(running.step(State(0.0, POSES[0], POSES[0])), count * POSES[0], atol=1e-6)
        running.reset()


def test_lstm_with_a_batch_of_one_runs_many_robots_at_once(lstm):
    together = targets(lstm, POSES, ticks=3)
    assert all(lstm.network.batched.values())
    assert not np.allclose(together[0], together[2], atol=1e-3)
    for robot, pose in enumerate(POSES):
        assert_allclose(together[:, robot], targets(lstm, pose, ticks=3), atol=1e-5)


def test_network_that_would_mix_robots_takes_them_one_by_one(save_graph):
    nodes = [make_node("ReduceMax", ["obs"], ["largest"]), make_node("Div", ["obs", "largest"], ["actions"])]
    policy = load_policy(save_graph(nodes, {"obs": [1, 6]}, {"actions": [1, 6]}), CONTRACT)
    assert_allclose(targets(policy, POSES)[0], POSES / POSES.max(axis=1, keepdims=True), atol=1e-6)


def test_terms_go_to_their_own_inputs_and_chunks_come_out(save_graph):
    terms = [{"kind": "joint_speed", "input": "speed"}, POSITION | {"input": "angles", "history": 2}]
    contract = Contract(rate=50, observations=terms, action={"mode": "absolute", "chunk": 2})
    inputs = {"angles": [1, 2, 6], "speed": [1, 1, 6]}
    path = save_graph([make_node("Sub", ["angles", "speed"], ["actions"])], inputs, {"actions": [1, 2, 6]})
    assert_allclose(targets(load_policy(path, contract), POSES, ticks=3), [POSES / 2] * 3, atol=1e-6)


def test_external_weights_load_travel_with_a_pickle_and_are_missed_clearly(linear):
    path = linear(6, 6, save_as_external_data=True, location="policy.onnx.data", size_threshold=0)
    pickled = pickle.dumps(load_policy(path, CONTRACT))
    assert_allclose(targets(load_policy(path, CONTRACT), POSES)[0], POSES, atol=1e-6)
    path.with_suffix(".onnx.data").unlink()
    assert_allclose(targets(pickle.loads(pickled), POSES)[0], POSES, atol=1e-6)
    with pytest.raises(InputError, match=r"\.onnx\.data"):
        load_policy(path, CONTRACT)


def test_width_that_the_file_leaves_open_is_tried_before_any_step(save_graph):
    path = save_graph([make_node("Identity", ["obs"], ["y"])], {"obs": ["b", "n"]}, {"y": ["b", "n"]})
    contract = Contract(rate=50, observations=[POSITION, POSITION], action={"mode": "absolute"})
    with pytest.raises(InputError, match="gave 12 actions"):
        Controller(load_policy(path, contract), ARM)
    with pytest.raises(InputError, match="no contract"):
        load_policy(path)


def test_written_policy_computes_its_layers_and_carries_its_contract(tmp_path):
    rng = np.random.default_rng(0)
    layers = [(rng.normal(size=(6, 4)), rng.normal(size=4)), (rng.uniform(0, 0.02, (4, 6)), np.full(6, 0.1))]
    policy = load_policy(write_policy(tmp_path / "p.onnx", CONTRACT, layers))
    assert policy.contract == CONTRACT
    expected = np.tanh(POSES @ layers[0][0] + layers[0][1]) @ layers[1][0] + layers[1][1]
    assert_allclose(targets(policy, POSES)[0], expected, atol=1e-5)


def test_one_robot_needs_no_heavy_package(linear):
    script = (
        "import json, sys; from robot_bridge.policy import controller, loading;"
        "from robot_bridge.robot import description;"
        "controller.Controller(loading.load_policy(sys.argv[1]), description.load_robot('open-duck'));"
        "print(json.dumps(list(sys.modules)))"
    )
    modules = json.loads(subprocess.check_output([sys.executable, "-c", script, linear(101, 14)]))
    assert not {"onnx", "mujoco", "scipy", "numba"} & set(modules)


@pytest.mark.parametrize("batches", [True, False])
def test_reset_of_one_robot_restarts_its_recurrent_state_and_its_chunk(save_graph, batches):
    nodes = [
        make_node("ReduceMax", ["obs"], ["largest"], **({"axes": [1]} if batches else {})),
        make_node("Add", ["largest", "h_in"], ["h_out"]),
        make_node("Mul", ["h_out", "ramp"], ["actions"]),
    ]
    shapes = {"obs": [1, 6], "h_in": [1, 1]}, {"actions": [1, 3], "h_out": [1, 1]}
    contract = Contract(rate=50, observations=[POSITION], action={"mode": "absolute", "joints": [0], "chunk": 3})
    policy = load_policy(save_graph(nodes, *shapes, {"ramp": np.array([1, 1.1, 1.2])}), contract)
    expected = targets(policy, POSES, ticks=11)
    expected[4:, 2] = expected[:7, 2].copy()
    running = Controller(policy, ARM, len(POSES))
    for tick in range(11):
        running.reset([2] if tick == 4 else [])
        assert_allclose(running.step(State(0.0, POSES, POSES)), expected[tick], atol=1e-6)
    assert all(policy.network.batched.values()) == batches
