"""Files that the learning libraries wrote, by tools/export_from_trainers.py, against what those libraries compute."""

import json
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node

from robot_bridge.errors import InputError
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.loading import load_policy
from robot_bridge.policy.writing import normalises_its_input
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.state import State

ARM, FOLDER = load_robot("so101"), Path(__file__).parent / "exports"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def contract(**action):
    terms = [{"kind": "joint_position"}, {"kind": "joint_speed"}]
    return Contract(rate=30, observations=terms, action={"mode": "offset"} | action)


@pytest.mark.parametrize("robots", [None, 2])
@pytest.mark.parametrize(
    ("name", "action"),
    [
        ("rsl_rl_mlp", {}),
        ("rsl_rl_lstm", {}),
        ("rl_games", {"output": "mu"}),
        ("skrl", {"output": "mean_actions"}),
        ("sb3_ppo", {"clip": [-1, 1]}),
        ("sb3_sac", {"slice": [0, 6], "tanh": True}),
    ],
)
def test_actions_are_the_librarys_own(name, action, robots):
    running = Controller(load_policy(FOLDER / f"{name}.onnx", contract(**action)), ARM, robots)
    for observation, expected in zip(EXPECTED["observations"], EXPECTED["actions"][name], strict=True):
        values = np.tile(observation, (robots, 1)) if robots else np.array(observation)
        running.step(State(0.0, values[..., :6], values[..., 6:]))
        assert np.abs(running.action - expected).max() < 1e-5


@pytest.mark.parametrize(
    ("name", "action", "message"),
    [
        ("rl_games", {}, '"output": "mu"'),
        ("skrl", {}, '"output": "mean_actions"'),
        ("sb3_sac", {}, r'"slice": \[0, 6\]'),
        ("sb3_sac", {"slice": [8, 14]}, "values 8 to 14"),
    ],
)
def test_field_that_chooses_the_actions_is_named(name, action, message):
    with pytest.raises(InputError, match=message):
        load_policy(FOLDER / f"{name}.onnx", contract(**action))


def test_normaliser_is_found_where_an_export_has_one():
    found = {name for name in EXPECTED["actions"] if normalises_its_input(FOLDER / f"{name}.onnx")}
    assert found == {"rsl_rl_mlp", "rsl_rl_lstm", "rl_games", "skrl"}


def test_random_sample_is_not_taken_for_the_actions(save_graph):
    nodes = [make_node("RandomNormal", [], ["actions"], shape=[1, 6]), make_node("ReduceMax", ["obs"], ["value"])]
    path = save_graph(nodes, {"obs": [1, 12]}, {"actions": [1, 6], "value": [1, 1]})
    with pytest.raises(InputError, match="random samples"):
        Controller(load_policy(path, contract()), ARM)
