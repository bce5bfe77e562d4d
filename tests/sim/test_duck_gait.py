import numpy as np
from numpy.testing import assert_allclose

from robot_bridge import Walk
from robot_bridge.evaluate import metrics
from robot_bridge.evaluate.rollout import Episode, rollout
from robot_bridge.files import shipped
from robot_bridge.policy.loading import load_policy
from robot_bridge.profile.robot_params import typical_params
from tools.bench_train import DUCK, weak_ducks

GAIT = shipped("sim", "open-duck-gait.onnx")
CATALOGUE_DUCK = typical_params(DUCK).changed("torque_limit", 1.86)


def test_the_gait_follows_each_command_on_catalogue_torque_and_stands_still_without_one():
    commands = {"vx": [0.15, 0, 0, 0, 0, 0], "vy": [0, 0.1, -0.1, 0, 0, 0], "wz": [0, 0, 0, 0.5, -0.5, 0]}
    trace = rollout(load_policy(GAIT), [CATALOGUE_DUCK] * 6, Episode(5.0, commands))
    speed_error, turn_error = metrics.mean_command_errors(trace)
    assert metrics.gait(trace).walks[:3].all() and speed_error.max() < 0.03 and turn_error.max() < 0.08
    assert_allclose(np.ptp(trace.feet[-1, trace.t > 1], axis=0), 0, atol=0.001)


def test_the_gait_stays_up_on_unseen_weak_ducks_that_are_pushed():
    ducks = [duck.changed("push", 0.3) for duck in weak_ducks(16)]
    assert np.isinf(rollout(load_policy(GAIT), ducks, Episode(8.0, {"vx": 0.15})).fell_at).sum() >= 15


def test_the_gait_walks_through_the_emulated_bus(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("run", GAIT, "--port", "sim://open-duck", "--command", "vx=0.15", "--duration", 5, "--json").json
    assert result["distance_m"] > 0.6
    assert not result["fell"]


def test_the_gait_has_the_contract_that_train_gives_today_and_says_where_it_was_tried():
    contract, trained = load_policy(GAIT).contract, Walk().contract(DUCK)
    assert (contract.observations, contract.action) == (trained.observations, trained.action)
    assert "simulation only" in contract.name
