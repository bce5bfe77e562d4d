import numpy as np

from robot_bridge.evaluate import metrics
from robot_bridge.evaluate.rollout import Episode, rollout
from robot_bridge.files import shipped
from robot_bridge.policy.loading import load_policy
from tools import tune_duck_gait as tuning

GAIT = shipped("sim", "open-duck-gait.onnx")
CATALOGUE_DUCK = tuning.DUCK.changed("torque_limit", 1.86)


def test_the_gait_walks_past_the_published_one_on_catalogue_torque():
    policy = load_policy(GAIT)
    trace = rollout(policy, [CATALOGUE_DUCK], Episode(5.0, {"vx": 0.15}))
    assert metrics.gait(trace).walks[0]
    assert metrics.distance(trace)[0] > 0.48
    assert "simulation only" in policy.contract.name


def test_the_gait_stays_up_on_unseen_weak_ducks():
    trace = rollout(load_policy(GAIT), tuning.weak_ducks(32, seed=1), Episode(20.0, {"vx": 0.15}))
    assert np.isinf(trace.fell_at).sum() >= 30


def test_the_gait_turns_and_side_steps_on_command():
    commands = {"vy": np.array([0.05, -0.05, 0, 0]), "wz": np.array([0, 0, 0.5, -0.5])}
    trace = rollout(load_policy(GAIT), [CATALOGUE_DUCK] * 4, Episode(5.0, commands))
    assert (metrics.displacement(trace).imag[:2] * [1, -1] > 0.03).all()
    assert (metrics.turned(trace)[2:] * [1, -1] > 1).all()


def test_the_gait_walks_through_the_emulated_bus(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("run", GAIT, "--port", "sim://open-duck", "--command", "vx=0.15", "--duration", 5, "--json").json
    assert result["distance_m"] > 0.48
    assert not result["fell"]


def test_the_script_writes_the_controller_that_it_tunes(tmp_path):
    gains = np.random.default_rng(0).normal(0, 0.3, len(tuning.GAINS))
    tuning.write_gait(gains, tmp_path / "gait.onnx")
    episode = Episode(0.2, {"vx": 0.1, "vy": 0.03, "wz": -0.2})
    tuned, written = (
        rollout(policy, [CATALOGUE_DUCK], episode).goal
        for policy in (tuning.as_policy(gains[None]), load_policy(tmp_path / "gait.onnx"))
    )
    assert np.allclose(tuned, written, atol=1e-3)
