import csv
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from robot_bridge import api
from robot_bridge.evaluate import batches, checkpoints
from robot_bridge.evaluate.world_syntax import BUILT_IN_WORLDS, read_worlds
from robot_bridge.files import shipped
from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.outputs import write_result
from robot_bridge.policy.contract import Action, Command, Contract, Term
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.writing import write_policy
from robot_bridge.profile.profile import assumed_profile
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.robot.description import load_robot

ARM, DUCK = load_robot("so101"), load_robot("open-duck")
GAIT = shipped("sim", "open-duck-gait.onnx")
FORWARD = "--command", "vx=0.15"
QUICK = "--no-sensitivity", "--duration", 2, "--json"
BRIEF = {"robot": "open-duck", "plants": 4, "duration": 1, "sensitivity": False, "worlds": ["noisy", "uneven-motors"]}
BRIEF["out"] = False

# Forward cm on MuJoCo 4.2 with 100 solver iterations, under the conventions of fport/open-duck-mac.
PUBLISHED_SWEEPS = "torque_limit=3.23,2.5,1.86,1.6,1.4", "floor_friction=0.5", "mass=1.1,1.2"
PUBLISHED_CM = 63.3, 60.1, 43.1, 26.5, 19.7, 63.6, 60.9, 58.5


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def profile():
    return write_result("profile.json", assumed_profile(typical_params(DUCK), 0.05))


def write_constant(path, value=0.0):
    """A Duck policy that takes a speed command, and only ever adds `value` to its home pose."""
    contract = Contract(rate=50, observations=[Term(kind="command", names=["vx"])], action=Action(mode="offset"))
    return write_policy(path, contract, [(np.zeros((1, 14)), np.full(14, value))])


@pytest.mark.parametrize("model", ["upstream", "ours"])
def test_the_published_table_is_repeated(data, model):
    result = api.evaluate(
        data / "policies/BEST_WALK_ONNX.onnx",
        model=DUCK.mjcf if model == "ours" else data / "models/open_duck_mini_v2/scene_flat_terrain.xml",
        contract="open-duck-walk-sim-runner",
        sweeps=PUBLISHED_SWEEPS,
        settle=0.02,
        duration=5.08,
        sensitivity=False,
    )
    assert [100 * row.distance_m for row in result.rows] == pytest.approx(PUBLISHED_CM, abs=3 if model == "ours" else 2)
    assert all(row.walks for row in result.rows)
    assert result.rows[0].joints["left_knee"].above_rated == pytest.approx(0.4, abs=0.05)
    assert result.rows[2].joints["left_knee"].at_limit == pytest.approx(0.45, abs=0.05)


def test_a_sweep_gives_a_row_a_world_in_every_format(cli, profile):
    result = cli(
        "evaluate", GAIT, "--profile", profile, "--sweep", "torque_limit=1.86,0.3", "--traces", *FORWARD, *QUICK
    ).json
    strong, weak = result["rows"]
    assert (strong["world"], strong["fell"], strong["walks"]) == ("torque_limit=1.86", False, True)
    assert not weak["walks"]
    assert max(use["at_limit"] for use in weak["joints"].values()) > 0.5
    assert result["verdict"] == "go"
    assert result["readiness"][0]["runs"]["runs"] == 32

    folder = Path(result["report"]).parent
    assert json.loads((folder / "evaluation.json").read_text()) == result
    table = list(csv.DictReader((folder / "evaluation.csv").read_text().splitlines()))
    assert [float(row["distance_m"]) for row in table] == [strong["distance_m"], weak["distance_m"]]
    torques = np.loadtxt(folder / "traces" / GAIT.name / "torque_limit=0.3.csv", delimiter=",", skiprows=1)
    assert np.abs(torques[:, 1:15]).max() == pytest.approx(0.3, rel=0.02)


def test_checkpoints_are_ranked_on_the_same_plants_and_bad_ones_are_named(cli, profile):
    write_constant("run/step_9.onnx"), write_constant("run/<b>step_100.onnx", np.nan)
    shutil.copy(GAIT, "run/step_10.onnx"), shutil.copy(GAIT, "run/step_11.onnx")
    Path("run/step_12.onnx").write_text("cut off")
    result = cli("evaluate", "run", "--profile", profile, "--plants", 4, "--seed", 1, *FORWARD, *QUICK).json
    first, twin, *rest = result["ranking"]
    assert (first["policy"], result["best"], result["verdict"]) == ("step_10.onnx", "step_10.onnx", "go")
    assert first["score"] == twin["score"]
    assert first["score"]["low"] < first["score"]["value"] < first["score"]["high"]
    assert [entry["tied_with_best"] for entry in (twin, *rest)] == [True, False, False]
    assert {row["policy"] for row in result["rows"] if row["faulted"]} == {"<b>step_100.onnx"}
    assert list(result["skipped"]) == ["step_12.onnx"]
    assert "<b>step" not in Path(result["report"]).read_text()


def test_a_policy_that_stands_still_is_a_no_go(cli):
    result = cli("evaluate", write_constant("still.onnx"), "--model", DUCK.mjcf, *QUICK, status=1).json
    assert result["verdict"] == "no-go"
    assert [(row["fell"], row["walks"]) for row in result["rows"]] == [(False, False)]


def test_a_breaking_point_is_bracketed_by_a_pass_and_a_failure(profile):
    options = {"profile": profile, "plants": 0, "duration": 2, "commands": {"vx": 0.15}}
    result = api.evaluate(GAIT, **options)
    losses = [entry.loss for entry in result.sensitivity]
    assert losses == sorted(losses, reverse=True)
    worst = result.sensitivity[0]
    sweep = {worst.parameter: [worst.holds_to, worst.breaks_at]}
    again = api.evaluate(GAIT, **options, sweeps=sweep, sensitivity=False)
    assert [row.passed for row in again.rows] == [True, False]


def test_every_kind_of_world_changes_the_run():
    changes = "stiffness=x0.9", "p=24", "duty_cap=400", "acceleration_limit=30", "left_knee.delay=5ms", "gyro_noise=0.3"
    worlds = ["nominal:mass=1", *BUILT_IN_WORLDS, *changes]
    result = api.evaluate(GAIT, robot=DUCK, worlds=worlds, plants=0, duration=1.2, sensitivity=False)
    assert len({row.distance_m for row in result.rows}) == len(worlds)


def test_a_span_is_drawn_for_each_joint_and_plant():
    params, (world,) = typical_params(DUCK), read_worlds(" Torque-Limit = 1.4..1.9 ")
    limits = np.array([world.applied(params, params.settings, seed)[0].servos["torque_limit"] for seed in (0, 1)])
    assert len(np.unique(limits)) == 28
    assert 1.4 <= limits.min() < limits.max() <= 1.9


def test_a_floor_that_the_feet_would_overrule_still_sets_the_friction():
    text = DUCK.mjcf.read_text().replace('name="floor"', 'name="ground"').replace('priority="1"', "")
    Path("scene.xml").write_text(text)
    result = api.evaluate(GAIT, model="scene.xml", sweeps=["floor_friction=0.6,0.02"], duration=2, sensitivity=False)
    assert result.rows[1].distance_m < 0.5 * result.rows[0].distance_m


def test_a_reach_is_scored_at_the_tip_and_kept_off_the_table():
    tip = kinematics_of(ARM).tip_pose(ARM.home)[0]
    goal = {f"goal_{axis}": Command(low=at - 0.005, high=at + 0.005) for axis, at in zip("xyz", tip, strict=True)}
    observations = [Term(kind="external", names=list(goal))]
    contract = Contract(rate=30, observations=observations, action=Action(mode="offset"), commands=goal)
    stay = Policy(contract, lambda seen: np.zeros((len(seen), 6)), "stay")
    dive = Policy(contract, lambda seen: np.tile([0, 1.5, 0, 0, 0, 0], (len(seen), 1)), "dive")
    stayed, dived = api.evaluate([stay, dive], robot=ARM, plants=0, duration=1, sensitivity=False).rows
    assert (stayed.passed, stayed.guarded) == (True, 0)
    assert dived.guarded > 0.5
    assert 0.1 < dived.reaching_error_m < 0.3


@pytest.mark.slow
def test_results_do_not_depend_on_threads_processes_or_dask(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(batches, "SMALL_BATCH", 4)
    alone = api.evaluate(GAIT, jobs=1, **BRIEF).rows
    for jobs in (2, 8):
        assert api.evaluate(GAIT, jobs=jobs, **BRIEF).rows == alone
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert api.evaluate(GAIT, dask=cluster.scheduler_address, **BRIEF).rows == alone


def test_watching_tests_each_checkpoint_once_it_is_whole(monkeypatch, caplog):
    Path("run").mkdir()
    whole = GAIT.read_bytes()
    caplog.set_level("INFO", "robot_bridge")
    training = iter(
        [
            *[lambda: None, lambda: write_constant("run/1.onnx"), lambda: None],
            *[lambda: Path("run/2.onnx").write_bytes(whole[:100]), lambda: None],
            *[lambda: Path("run/2.onnx").write_bytes(whole), lambda: None, lambda: None],
        ]
    )

    def sleep(seconds):
        next(training, lambda: signal.raise_signal(signal.SIGINT))()

    monkeypatch.setattr(checkpoints, "sleep", sleep)
    result = api.evaluate("run", robot=DUCK, plants=0, duration=2, sensitivity=False, watch=True)
    told = caplog.messages
    assert [line.split("Best so far: ")[1] for line in told if "Best" in line] == ["1.onnx (no-go).", "2.onnx (go)."]
    assert (result.interrupted, result.skipped, len(result.rows)) == (True, {}, 2)


def test_a_video_shows_the_run():
    image = pytest.importorskip("PIL.Image")
    arguments = "evaluate", GAIT, "--model", DUCK.mjcf, "--no-sensitivity", "--duration", "0.2", "--video", "--out", "."
    done = subprocess.run([sys.executable, "-m", "robot_bridge", *arguments], capture_output=True, text=True)
    if "cannot draw here" in done.stderr:
        pytest.skip("there is no OpenGL")
    with image.open("videos/unchanged.gif") as video:
        assert video.n_frames == 6


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "no robot to test on"),
        (["--robot", "so101"], "does not fit"),
        (["--robot", "open-duck", "--sweep", "torque_limt=1"], "Use one of torque_limit"),
        (["--robot", "open-duck", "--sweep", "torque_limit=-1"], "torque_limit cannot be -1"),
        (["--robot", "open-duck", "--sweep", "torque_limit=1,nan"], "cannot read"),
        (["--robot", "open-duck", "--sweep", "delay=20"], "from 0 to 0.25 s"),
        (["--robot", "open-duck", "--sweep", "torque_limit"], "cannot read the sweep"),
        (["--robot", "open-duck", "--world", "p=300"], "whole number from 1 to 254"),
        (["--robot", "open-duck", "--world", "tail.friction=1"], "no joint 'tail'"),
        (["--robot", "open-duck", "--world", "moon"], "weak-motors"),
        (["--robot", "open-duck", "--duration", "nan"], "--duration cannot be"),
        (["--robot", "open-duck", "--plants", "-1"], "--robots cannot be"),
        (["--robot", "open-duck", "--command", "fly=1"], "no command 'fly'"),
        (["--model", DUCK.mjcf, "--sweep", "backlash=0.01"], "Give a --profile"),
        (["--model", "missing.xml"], "cannot read"),
    ],
)
def test_bad_input_is_refused_with_its_cause(cli, arguments, cause):
    assert cause in cli("evaluate", GAIT, *arguments, status=2).stderr
    assert not Path("out").exists()
