import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from safetensors.numpy import load_file, save_file

from robot_bridge import api
from robot_bridge.calibration.model import Calibration
from robot_bridge.checkpoints.units import evident_units
from robot_bridge.errors import InputError
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.loading import load_policy
from robot_bridge.policy.network import Network
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.state import State

DATA, ARM = Path(__file__).parent / "data", load_robot("so101")
STATE, OUTSIDE = "observation.state", "observation.environment_state"
BEFORE, STATISTICS = "policy_preprocessor.json", "policy_preprocessor_step_3_normalizer_processor.safetensors"


@pytest.fixture
def checkpoint(tmp_path):
    return shutil.copytree(DATA / "no_camera", tmp_path / "run" / "checkpoints" / "000200" / "pretrained_model")


def edit(path, change):
    """Change a JSON or safetensors file's content in place."""
    content = json.loads(path.read_text()) if path.suffix == ".json" else load_file(path)
    change(content)
    path.write_text(json.dumps(content)) if path.suffix == ".json" else save_file(content, path)


def write_dataset(folder, names, fps=15):
    (folder / "meta").mkdir(parents=True)
    features = {"action": {"names": names}, STATE: {"names": names}, OUTSIDE: {"names": ["cube_x", "cube_y", "cube_z"]}}
    (folder / "meta" / "info.json").write_text(json.dumps({"fps": fps, "features": features}))
    return folder


@pytest.mark.parametrize("name", ["no_camera", "two_cameras"])
def test_chunks_match_lerobots(name, cli, tmp_path):
    result = cli("convert", DATA / name, "--out", tmp_path / "policy.onnx", "--json").json
    policy, answers = load_policy(result["out"], robot=ARM), np.load(DATA / name / "answers.npz")
    for tick, expected in enumerate(answers["chunks"]):
        feed = {key: answers[key][[tick]] for key in policy.network.inputs}
        feed |= {key: values / np.float32(255) for key, values in feed.items() if values.dtype == np.uint8}
        assert policy.network.session.run(None, feed)[0][0] == approx(expected, abs=1e-4, rel=0)
    assert policy.contract.cameras == (("wrist", "front") if name == "two_cameras" else ())
    assert len(result["notes"]) == 2 and (policy.contract.rate, policy.contract.units) == (30, "lerobot_degrees")


@pytest.mark.parametrize("name", ["no_camera", "ensembled"])
def test_targets_match_what_lerobot_plays_tick_by_tick(name, tmp_path):
    policy = load_policy(api.convert(DATA / name, out=tmp_path / "policy.onnx").out)
    answers, calibration = np.load(DATA / name / "answers.npz"), Calibration.typical(ARM)
    controller = Controller(policy, ARM)
    for state, outside, action in zip(answers[STATE], answers[OUTSIDE], answers["actions"], strict=True):
        position = calibration.from_lerobot(state, "degrees")
        controller.commands.values[:] = outside
        target = controller.step(State(0.0, position, np.zeros(6)))
        assert target == approx(calibration.from_lerobot(action, "degrees").clip(*ARM.limits.T), abs=1e-5)


def test_a_converted_policy_runs_from_the_folded_pose(cli, tmp_path):
    policy = api.convert(DATA / "no_camera", out=tmp_path / "policy.onnx")
    assert list(policy.contract.start_pose.values()) == approx(ARM.rest, abs=0.01)
    outside = [word for index in range(3) for word in ("--command", f"environment_{index}=0.1")]
    run = cli("run", policy.out, "--port", "sim://so101", "--duration", 0.5, *outside, "--no-record", "--json").json
    assert run["stop_reason"] == "finished"


def test_the_dataset_gives_the_rate_and_the_joints_order(checkpoint, tmp_path, monkeypatch):
    names = [f"{name}.pos" for name in reversed(ARM.joint_names)]
    dataset = write_dataset(tmp_path / "home" / "me" / "cubes", names)
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path / "home"))
    (checkpoint / "train_config.json").write_text('{"dataset": {"repo_id": "me/cubes", "root": null}}')
    shutil.copytree(DATA / "ensembled", checkpoint.parents[1] / "000100" / "pretrained_model")
    result = api.convert(tmp_path / "run", out=False, units="percent")
    contract = result.contract
    assert (result.checkpoint, result.dataset, result.notes, result.out) == (checkpoint, dataset, [], None)
    assert (contract.rate, contract.units, contract.action.joints) == (15, "lerobot_normalised", ARM.joint_names[::-1])
    assert contract.command_names == ("cube_x", "cube_y", "cube_z")
    with pytest.raises(InputError, match=r"ee\.x"):
        api.convert(checkpoint, out=False, dataset=write_dataset(tmp_path / "other", ["ee.x", *names[1:]]))


def test_units_are_told_from_the_extremes_of_whole_counts():
    rng = np.random.default_rng(0)
    for _ in range(100):
        span = rng.integers(1800, 4096, 5)
        counts = np.sort(rng.integers(0, span, (2, 5)), axis=0)
        degrees, percent = (counts - span / 2) * 360 / 4095, counts / span * 200 - 100
        simulated = rng.uniform(-90, 90, (2, 5))
        told = [evident_units(values.astype(np.float32).astype(float)) for values in (degrees, percent, simulated)]
        assert told == ["deg", "percent", None]


def test_a_real_datasets_statistics_show_its_units(checkpoint, data):
    real = json.loads((data / "lerobot-dataset" / "meta" / "stats.json").read_text())[STATE]
    extremes = {f"{STATE}.{name}": np.float32(real[name]) for name in ("min", "max")}
    edit(checkpoint / STATISTICS, lambda tensors: tensors.update(extremes))
    result = api.convert(checkpoint, out=False, dataset=None, rate=30)
    assert (result.contract.units, result.notes) == ("lerobot_normalised", [])
    with pytest.raises(InputError, match="percent, not deg"):
        api.convert(checkpoint, out=False, units="deg")


def test_half_precision_weights_are_read(checkpoint):
    edit(checkpoint / "model.safetensors", lambda tensors: tensors.update({k: np.half(v) for k, v in tensors.items()}))
    network, answers = Network(api.convert(checkpoint, out=False).onnx), np.load(checkpoint / "answers.npz")
    chunk = network.session.run(None, {key: answers[key][:1] for key in network.inputs})[0]
    assert chunk == approx(answers["chunks"][:1], abs=0.5)


def test_a_step_that_names_code_is_refused_and_never_imported(checkpoint, monkeypatch):
    (checkpoint / "own_step.py").write_text("open(__file__ + '.ran', 'w')")
    monkeypatch.syspath_prepend(checkpoint)
    edit(checkpoint / BEFORE, lambda pipeline: pipeline["steps"].append({"class": "own_step.Step"}))
    with pytest.raises(InputError, match=r"own_step\.Step, which cannot be converted"):
        api.convert(checkpoint, out=False)
    assert not list(checkpoint.glob("*.ran"))


@pytest.mark.parametrize(
    ("file", "change", "words"),
    [
        ("config.json", lambda c: c.update(type="diffusion"), "only act"),
        ("config.json", lambda c: c.update(n_encoder_layers=1), "also has model.encoder.layers.1"),
        ("config.json", lambda c: c.update(n_decoder_layers=2), "lacks model.decoder.layers.1"),
        ("config.json", lambda c: c.update(n_heads=3), "3 heads"),
        ("config.json", lambda c: c.update(chunk_size=9), "do not have the sizes"),
        ("config.json", lambda c: c["output_features"]["action"].update(shape=[12]), "two arms"),
        ("model.safetensors", lambda t: t["model.action_head.bias"].fill(np.nan), "NaN"),
        (STATISTICS, lambda t: t.pop(f"{STATE}.std"), "observation.state.std"),
        (BEFORE, lambda p: p["steps"][3].update(state_file="../x.safetensors"), "state_file"),
        ("model.safetensors", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (BEFORE, None, "migrate_policy_normalization"),
        ("config.json", None, "no LeRobot checkpoint"),
    ],
)
def test_a_checkpoint_that_cannot_be_converted_is_refused_with_the_cause(checkpoint, cli, file, change, words):
    path, out = checkpoint / file, checkpoint / "policy.onnx"
    if callable(change):
        edit(path, change)
    else:
        path.write_bytes(change) if change else path.unlink()
    assert words in " ".join(cli("convert", checkpoint, "--out", out, status=2).output.split())
    assert not out.exists()


def test_damaged_weights_give_a_policy_or_a_message(checkpoint):
    rng, path = np.random.default_rng(0), checkpoint / "model.safetensors"
    whole, refused = path.read_bytes(), 0
    for _ in range(30):
        damaged = bytearray(whole)
        damaged[rng.integers(8 + int.from_bytes(whole[:8], "little"))] = rng.choice(list(b"0123456789,[]x"))
        path.write_bytes(damaged)
        try:
            api.convert(checkpoint, out=False)
        except InputError:
            refused += 1
    assert refused > 20


def test_a_file_is_replaced_only_on_request(cli, tmp_path):
    out = tmp_path / "policy.onnx"
    out.write_text("mine")
    assert "--overwrite" in cli("convert", DATA / "ensembled", "--out", out, status=2).output
    assert out.read_text() == "mine"
    cli("convert", DATA / "ensembled", "--out", out, "--overwrite")
    assert load_policy(out).contract.recurrent == {"ensemble": "next_ensemble"}
