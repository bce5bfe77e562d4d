import io
import json
import multiprocessing
import os
import sys
import threading
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose

import robot_bridge
from robot_bridge import Contract, InputError, Task, load_policy
from robot_bridge.tasks.task import Judgement
from robot_bridge.train import training

torch = pytest.importorskip("torch")
pytest.importorskip("rsl_rl")
TINY = {"robot": "so101", "num_envs": 8, "plants": 2, "jobs": 1}
ROUND = 8 * 24


class Point(Task):
    """Turn the pan to a commanded angle."""

    name, episode_seconds = "point", 0.6

    def contract(self, robot):
        terms = [{"kind": "command", "names": ["bearing"]}, {"kind": "joint_position", "joints": ["shoulder_pan"]}]
        action = {"mode": "absolute", "joints": ["shoulder_pan"], "clip": [-1, 1], "scale": 0.3}
        return Contract(rate=25, observations=terms, action=action, commands={"bearing": {"low": -0.2, "high": 0.2}})

    def reward(self, step):
        return 1 - 2 * np.abs(step.targets[:, 0, 0] - step.command("bearing")[:, 0])

    def judge(self, trace, contract):
        error = np.abs(trace.angles[:, -1, 0] - trace.commands[:, -1, 0])
        return Judgement(error < 0.06, error)


def test_a_users_task_is_learned_by_two_processes_and_its_policy_runs_on_the_emulator(tmp_path, monkeypatch):
    class Signed(Point):
        def reward(self, step):
            (tmp_path / f"process-{os.getpid()}").touch()
            return super().reward(step)

    others = set(multiprocessing.active_children())
    monkeypatch.setattr(import_module("robot_bridge.train.team"), "LEAST_ROBOTS", 32)
    result = robot_bridge.train(Signed(), **TINY | {"num_envs": 64, "jobs": 2}, samples=14_000, out=tmp_path / "out")
    assert result.verdict == "go" and result.test.passes == 2
    assert len(list(tmp_path.glob("process-*"))) == 2 and result.samples == 10 * 64 * 24
    assert set(multiprocessing.active_children()) <= others
    ran = robot_bridge.run(result.policy, "sim://so101", command={"bearing": -0.18}, duration=1, record=False)
    assert ran.joints["shoulder_pan"].position == pytest.approx(-0.18, abs=0.06)


def test_a_task_that_cannot_be_copied_to_another_process_trains_in_one(monkeypatch, caplog):
    task = Point()
    task.lock = threading.Lock()
    monkeypatch.setattr(import_module("robot_bridge.train.team"), "LEAST_ROBOTS", 4)
    result = robot_bridge.train(task, **TINY | {"jobs": 2}, samples=ROUND, out=False)
    assert result.samples == ROUND and "does not work in other processes" in caplog.text


def test_the_best_checkpoint_goes_by_the_test_and_ctrl_c_keeps_it(tmp_path, monkeypatch):
    errors, rounds = iter([0.03, 0.01, 0.02, 0.015]), iter(range(4))

    class Scripted(Point):
        def judge(self, trace, contract):
            return Judgement(np.ones(2, bool), np.full(2, next(errors)))

    def interrupt(stage, done):
        if next(rounds) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "LEAST_CHECKPOINT_SAMPLES", 1)
    result = robot_bridge.train(Scripted(), **TINY, samples=10 * ROUND, out=tmp_path, progress=interrupt)
    assert result.interrupted and result.best == result.checkpoints[1].name and len(result.checkpoints) == 3
    assert (tmp_path / "policy.onnx").read_bytes() == (tmp_path / "checkpoints" / result.best).read_bytes()
    assert result.test.score.value == 0.015  # Not the figure that it was chosen by.


def test_the_policy_that_is_judged_and_written_has_the_tasks_trim_also_after_a_resume(tmp_path):
    judged = []

    class Trimmed(Point):
        def trimmed(self, policy, population, count):
            return policy.contract.model_copy(update={"name": policy.contract.name + ", trimmed"})

        def judge(self, trace, contract):
            judged.append(contract.name)
            return super().judge(trace, contract)

    for folder in ({"out": tmp_path}, {"resume": tmp_path}):
        result = robot_bridge.train(Trimmed(), **TINY, samples=ROUND, **folder)
        assert load_policy(result.policy).contract.name == judged[-1] == "point, trimmed"
        assert load_policy(tmp_path / "checkpoints" / result.best).contract.name == judged[-2] == "point"


def test_a_ducks_own_gait_rate_stays_out_of_the_policy_since_run_applies_it(tmp_path):
    offsets = dict.fromkeys(robot_bridge.load_robot("open-duck").joint_names, 0.0)
    config = tmp_path / "duck_config.json"
    config.write_text(json.dumps({"joints_offsets": offsets, "phase_frequency_factor_offset": 0.2}))
    options = TINY | {"robot": "open-duck", "plants": 7}
    result = robot_bridge.train("walk", **options, samples=ROUND, calibration=config, out=tmp_path / "out")
    assert [term.period for term in load_policy(result.policy).contract.observations if term.period] == [0.48]


def test_ctrl_c_in_the_last_test_keeps_the_verdict_and_a_short_resume_learns_gently(tmp_path, monkeypatch):
    from robot_bridge.train.learner import Learner

    presses, shares, improve = [KeyboardInterrupt], [], Learner.improve

    class Impatient(Point):
        def trimmed(self, policy, population, count):
            if presses:
                raise presses.pop()
            return policy.contract

    monkeypatch.setattr(
        Learner, "improve", lambda own, spent, level: shares.append(spent) or improve(own, spent, level)
    )
    result = robot_bridge.train(Impatient(), **TINY, samples=3 * ROUND, out=tmp_path)
    assert result.interrupted and result.verdict and (tmp_path / "training.html").is_file()
    robot_bridge.train(Impatient(), **TINY, samples=ROUND, resume=tmp_path)
    assert shares == pytest.approx([0, 1 / 3, 2 / 3, 3 / 4])


def test_the_newest_checkpoint_that_is_not_clearly_beaten_on_the_harder_task_is_chosen(monkeypatch):
    lucky, unlucky, poor = np.ones(12, bool), np.arange(12) > 0, np.arange(12) > 8
    passes = iter([lucky, unlucky, poor])

    class Harder(Point):
        def judge(self, trace, contract):
            return Judgement(next(passes), np.full(12, 0.01))

    class Usual(Point):
        def harder(self):
            return Harder()

    monkeypatch.setattr(training, "LEAST_CHECKPOINT_SAMPLES", 1)
    result = robot_bridge.train(Usual(), **TINY | {"plants": 12}, samples=3 * ROUND, out=False)
    assert [entry.test.passes for entry in result.checkpoints] == [12, 11, 3]
    assert result.best == result.checkpoints[1].name


def test_a_test_too_small_to_tell_does_not_give_up_a_checkpoint_that_did_better(monkeypatch):
    passes = iter([[True, True, True], [True, False, False], [True, True, True]])

    class Scripted(Point):
        def judge(self, trace, contract):
            return Judgement(np.array(next(passes)), np.full(3, 0.01))

    monkeypatch.setattr(training, "LEAST_CHECKPOINT_SAMPLES", 1)
    result = robot_bridge.train(Scripted(), **TINY | {"plants": 3}, samples=2 * ROUND, out=False)
    assert result.best == result.checkpoints[0].name


def test_the_command_trains_resumes_and_replaces_nothing_unasked(cli, tmp_path):
    from robot_bridge.train.learner import NORMALISER_STRIDE

    short = "train", "--robot", "open-duck", "--samples", ROUND, "--num-envs", 8, "--plants", 1, "--jobs", 1, "--json"
    walk = *short, "--task", "walk", "--vary", "torque_limit=1.4..1.9"
    first = cli(*walk, "--out", tmp_path).json
    assert first["verdict"] == "no-go" and first == json.loads((tmp_path / "training.json").read_text())
    assert "Watch it move" in (tmp_path / "training.html").read_text()
    assert load_policy(tmp_path / "policy.onnx").contract.robot == "open-duck"
    assert "--overwrite" in cli(*walk, "--out", tmp_path, status=2).stderr

    second = cli(*walk, "--resume", tmp_path).json
    assert [entry["samples"] for entry in second["checkpoints"]] == [ROUND, 2 * ROUND]
    state = torch.load(tmp_path / "checkpoints" / "learner.pt", weights_only=True)
    counts = [state["networks"][f"{network}.obs_normalizer.count"] for network in (0, 1)]
    assert counts == [2 * ROUND // NORMALISER_STRIDE] * 2

    (tmp_path / "checkpoints" / "learner.pt").write_bytes(b"not a checkpoint")
    assert "is damaged" in cli(*walk, "--resume", tmp_path, status=2).stderr
    assert "no training to resume" in cli(*walk, "--resume", tmp_path / "other", status=2).stderr
    with pytest.raises(InputError, match="trains the open-duck to walk"):
        robot_bridge.train(Point(), **TINY, resume=tmp_path)
    third = robot_bridge.train(Point(), **TINY, samples=3 * ROUND, out=tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.glob("checkpoints/*.onnx")] == [third.best]


def test_the_onnx_file_computes_what_the_actor_does():
    from robot_bridge.policy.network import Network
    from robot_bridge.train.learner import using_threads

    learner = walking_learner(seed=0)
    with using_threads(1):
        learner.improve(0.0)
    (actions,) = Network(learner.policy()).session.run(None, {"obs": learner._seen["actor"].numpy()})
    assert_allclose(actions, learner._actor(learner._normalised()).detach(), atol=1e-5)


def walking_learner(seed, task="walk"):
    from robot_bridge.train.learner import Learner

    return Learner(robot_bridge.make_env(task, robot="open-duck", num_envs=4).environment, seed)


def with_adam(learner):
    learner._saved["optimiser"] = learner._ppo.optimizer = torch.optim.Adam(learner._saved["networks"].parameters())
    return learner


def test_a_walker_that_takes_on_anothers_weights_has_its_policy():
    from robot_bridge.train.learner import using_threads

    first, second = walking_learner(seed=0), walking_learner(seed=1)
    with using_threads(1):
        first.improve(0.0)
    assert first.policy() != second.policy()
    second.set_weights(first.weights())
    assert first.policy() == second.policy()


def test_a_learners_file_with_adam_and_no_emphasis_resumes_with_the_same_policy_and_learns_on(tmp_path):
    from robot_bridge.train.learner import using_threads

    earlier, resumed = with_adam(walking_learner(seed=0)), walking_learner(seed=1)
    for network in earlier._networks:
        network.emphasis.fill_(1)
    with using_threads(1):
        earlier.improve(0.0)
        state = torch.load(io.BytesIO(earlier.state()), weights_only=True)
        del state["networks"]["0.emphasis"], state["networks"]["1.emphasis"]
        torch.save(state, tmp_path / "learner.pt")
        resumed.restore(tmp_path / "learner.pt")
        assert resumed.policy() == earlier.policy()
        resumed.improve(0.0)
    assert resumed.policy() != earlier.policy() and np.isfinite(resumed.weights()).all()


def test_a_users_task_that_has_gained_a_privileged_value_is_not_resumed(tmp_path):
    from robot_bridge.train.learner import Learner

    class Told(Point):
        def privileged(self, step):
            return step.sim.angles

    earlier, later = (Learner(robot_bridge.make_env(task, robot="so101").environment, 0) for task in (Point(), Told()))
    (tmp_path / "learner.pt").write_bytes(earlier.state())
    with pytest.raises(InputError, match="not this task's"):
        later.restore(tmp_path / "learner.pt")


def test_a_learners_file_with_fewer_privileged_values_resumes_with_the_same_policy_and_values(tmp_path):
    from robot_bridge.train.learner import using_threads

    class Earlier(robot_bridge.Walk):
        def privileged(self, step):
            return super().privileged(step)[:, :22]

        def mirror(self, robot):
            return None

    earlier, resumed = with_adam(walking_learner(seed=0, task=Earlier())), walking_learner(seed=1)
    with using_threads(1):
        earlier.improve(0.0)
        (tmp_path / "learner.pt").write_bytes(earlier.state())
        resumed.restore(tmp_path / "learner.pt")
        assert resumed.policy() == earlier.policy()
        seen, (_, before), (_, after) = resumed._seen["critic"], earlier._networks, resumed._networks
        assert torch.allclose(after.mlp(after.normalised(seen)), before.mlp(before.normalised(seen[:, :-6])))
        resumed.improve(0.0)
    assert after.mlp[0].weight[:, -6:].abs().max() > 0


@pytest.mark.parametrize(("difficulty", "copies"), [(0.0, True), (1.0, False)])
def test_only_a_beginner_copies_the_tasks_demonstration(difficulty, copies):
    from robot_bridge.train.learner import Learner, using_threads

    class Shown(Point):
        def reward(self, step):
            return np.ones(len(step.sim))

        def demonstration(self, step):
            return np.tile(step.command("bearing"), 6)

    learner = Learner(robot_bridge.make_env(Shown(), robot="so101", num_envs=16).environment, seed=0)
    with using_threads(1):
        for _ in range(10):
            learner.improve(0.0, difficulty)
    targets = 0.3 * learner._actor(learner._normalised()).detach().numpy()
    assert (np.abs(targets - learner.environment.now.command("bearing")).mean() < 0.03) == copies


@pytest.mark.parametrize("shown", [np.zeros(8), np.zeros((8, 1)), np.full((8, 6), np.nan)])
def test_a_demonstration_that_is_not_a_target_for_each_joint_is_refused(shown):
    task = Point()
    task.demonstration = lambda step: shown
    with pytest.raises(InputError, match=r"demonstration of point(.|\n)*\(8, 6\)"):
        robot_bridge.train(task, **TINY, samples=ROUND, out=False)


@pytest.mark.slow
def test_a_resumed_team_keeps_its_normaliser_and_goes_on_when_a_helper_dies(tmp_path, monkeypatch, caplog):
    def normaliser():
        return torch.load(tmp_path / "checkpoints" / "learner.pt", weights_only=True)["networks"]

    def kill_the_helper(title, share):
        for helper in set(multiprocessing.active_children()) - others if share > 0 else ():
            helper.terminate()

    robot_bridge.train(Point(), **TINY, samples=ROUND, out=tmp_path)
    state = torch.load(tmp_path / "checkpoints" / "learner.pt", weights_only=True)
    state["networks"]["0.obs_normalizer._mean"].fill_(5)
    state["networks"]["0.obs_normalizer.count"].fill_(10**9)
    torch.save(state, tmp_path / "checkpoints" / "learner.pt")
    others = set(multiprocessing.active_children())
    monkeypatch.setattr(import_module("robot_bridge.train.team"), "LEAST_ROBOTS", 4)
    result = robot_bridge.train(
        Point(), **TINY | {"jobs": 2}, samples=4 * ROUND, resume=tmp_path, progress=kill_the_helper
    )
    assert result.samples >= 5 * ROUND and "crashed or was killed" in caplog.text
    assert_allclose(normaliser()["0.obs_normalizer._mean"], 5, atol=0.01)


def test_a_walker_that_has_learned_answers_a_mirrored_observation_with_the_mirrored_action():
    from robot_bridge.policy.network import Network
    from robot_bridge.train.learner import using_threads

    learner = walking_learner(seed=0)
    environment = learner.environment
    with using_threads(1):
        learner.improve(0.0)
    seen, session = environment.observe(), Network(learner.policy()).session
    observation, action, _ = environment.task.mirror(environment.population.robot)
    mirrored = (seen[:, observation.columns] * observation.signs).astype(np.float32)
    plain, image = (session.run(None, {"obs": values})[0] for values in (seen, mirrored))
    assert np.abs(plain - image).max() > 0.01
    assert_allclose(image, plain[:, action.columns] * action.signs, atol=1e-5)


def test_without_the_extra_it_says_how_to_install_it(cli, monkeypatch):
    for module in ("team", "learner"):
        monkeypatch.delitem(sys.modules, f"robot_bridge.train.{module}", raising=False)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert '".[train]"' in cli("train", "--task", "walk", "--robot", "open-duck", status=2).stderr


def test_a_normaliser_that_meets_other_values_does_not_change_the_answer_to_them():
    import torch
    from tensordict import TensorDict

    from robot_bridge.train.learner import Perceptron

    torch.manual_seed(0)
    far, near = 3 + torch.randn(200, 4), 0.1 * torch.randn(200, 4)
    network, usual = Perceptron(TensorDict({"actor": far}, [200]), "actor", 2), near.mean(dim=0, keepdim=True)
    network.renormalise(far, keep_output=True)
    seen = network.normalised(usual)
    answer = network.mlp(seen)
    network.renormalise(near, keep_output=True)
    assert (network.normalised(usual) - seen).abs().min() > 1
    assert torch.allclose(network.mlp(network.normalised(usual)), answer, atol=1e-5)
