"""Folders of checkpoints, which training breaks, replaces and deletes. A bench servo keeps the runs short."""

import json
import pickle
import signal
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from robot_bridge import api
from robot_bridge.api import _evaluate
from robot_bridge.errors import InputError
from robot_bridge.evaluate import batches, checkpoints
from robot_bridge.policy.contract import Action, Command, Contract, Term
from robot_bridge.policy.motion import Motion, Wave
from robot_bridge.policy.writing import write_policy

BENCH = {"robot": "pendulum", "plants": 0, "duration": 0.2, "settle": 0, "sensitivity": False, "out": "results"}


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run").mkdir()


@pytest.fixture
def watch(monkeypatch):
    """Watch `run`, where each step happens once the last has been seen, and then comes Ctrl-C."""

    def watch(*steps, **options):
        polls = iter([poll for step in steps for poll in (step, lambda: None)])
        monkeypatch.setattr(checkpoints, "sleep", lambda _: next(polls, lambda: signal.raise_signal(signal.SIGINT))())
        return api.evaluate("run", watch=True, **BENCH | options)

    return watch


def write(path, target=0.0, rate=50):
    """A policy that is meant to stay at 0, and goes to `target`."""
    observations, still = [Term(kind="joint_position")], Motion(centre=[0.0], waves=[Wave(period=1, amplitude=[0.0])])
    contract = Contract(rate=rate, observations=observations, action=Action(mode="offset"), reference=still)
    return write_policy(path, contract, [(np.zeros((1, 1)), np.full(1, target))])


def write_with_weights_apart(path):
    onnx.save(onnx.load(write(path)), path, save_as_external_data=True, location="a.onnx.data", size_threshold=0)


def saved():
    return json.loads(Path("results/evaluation.json").read_text())


def test_a_checkpoint_that_faults_has_no_score_and_ranks_last(cli):
    write("run/a.onnx", np.nan), write("run/b.onnx", 1.0)
    options = "--robot", "pendulum", "--plants", 2, "--duration", 0.2, "--tolerance", 0.001, "--no-sensitivity"
    done = cli("evaluate", "run", *options, "--json", status=1)
    poor, faulty = done.json["ranking"]
    assert (poor["policy"], faulty["faults"], faulty["score"]["value"]) == ("b.onnx", 2, None)
    assert faulty["tied_with_best"] is False
    assert done.json["rows"][0]["tracking_error_deg"] is None
    assert " 2 of 2 faulted " in done.stderr
    assert "Bars are" in Path(done.json["report"]).read_text()


def test_a_report_says_why_it_has_no_sensitivity_and_promises_no_bars():
    result = api.evaluate(write("a.onnx", np.nan), **BENCH | {"sensitivity": True})
    page = Path(result.report).read_text()
    assert "What breaks it first is not tested" in page
    assert "Bars are" not in page


def test_a_checkpoint_that_cannot_be_simulated_is_skipped_or_named():
    write("run/a.onnx", rate=1000), write("run/b.onnx")
    result = api.evaluate("run", **BENCH)
    assert (result.best, list(result.skipped)) == ("b.onnx", ["a.onnx"])
    with pytest.raises(InputError, match=r"a\.onnx cannot be simulated"):
        api.evaluate("run/a.onnx", overwrite=True, **BENCH)


def test_like_names_are_told_apart(watch):
    paths = [str(write(f"run/{step}/policy.onnx")) for step in (100, 200)]
    result = api.evaluate("run", worlds=["a b:mass=1", "a/b:mass=2"], traces=True, **BENCH)
    assert [entry.policy for entry in result.readiness] == paths
    assert len(list(Path("results/traces").rglob("*.csv"))) == 4
    Path(paths[1]).unlink()
    watched = watch(lambda: None, lambda: write(paths[1]), out=False)
    assert [entry.policy for entry in watched.readiness] == paths


def test_a_checkpoint_reaches_a_worker_after_it_is_deleted(monkeypatch):
    def on_a_worker(batch, threads):
        for file in Path("run").iterdir():
            file.unlink()
        return pickle.loads(pickle.dumps(batch)).finished()

    write_with_weights_apart("run/a.onnx")
    monkeypatch.setattr(batches, "_attempt", on_a_worker)
    result = api.evaluate("run", **BENCH)
    assert result.verdict == "go"
    assert "a.onnx has been deleted" in result.reason


def test_a_verdict_goes_when_its_file_is_broken_and_says_when_it_is_deleted(watch, caplog):
    caplog.set_level("INFO", "robot_bridge")
    write("run/a.onnx"), write("run/b.onnx", 1.0)
    seen = []

    def then(change):
        return lambda: (seen.append(saved()), change())

    steps = (
        lambda: Path("run/a.onnx").write_text("cut"),
        Path("run/b.onnx").unlink,
        lambda: write("run/b.onnx", rate=999),
    )
    with pytest.raises(KeyboardInterrupt):
        watch(lambda: None, *map(then, steps))
    assert [(entry["best"], list(entry["skipped"])) for entry in seen[:2]] == [("a.onnx", []), ("b.onnx", ["a.onnx"])]
    assert "b.onnx has been deleted" in seen[2]["reason"]
    assert "a.onnx has changed, so its results are dropped." in caplog.messages
    assert not list(Path("results").iterdir())


def test_watching_tries_again_when_the_weights_arrive(watch):
    write_with_weights_apart("run/a.onnx")
    weights = Path("run/a.onnx.data").rename("elsewhere")
    result = watch(lambda: None, lambda: weights.rename("run/a.onnx.data"))
    assert (result.best, result.skipped) == ("a.onnx", {})


def test_ctrl_c_keeps_and_films_what_is_done(watch, monkeypatch):
    def progress(stage, done):
        if stage == "Simulating" and done:
            raise KeyboardInterrupt

    write("run/a.onnx"), write("run/b.onnx")
    monkeypatch.setattr(_evaluate, "open_filmer", lambda spec: nullcontext(SimpleNamespace(film=lambda *_: b"GIF")))
    watch(lambda: None, video=True, jobs=1, progress=progress)
    assert (saved()["interrupted"], [row["policy"] for row in saved()["rows"]]) == (True, ["a.onnx"])
    assert Path("results/videos/unchanged.gif").exists()


def test_checkpoints_that_get_different_commands_say_so(cli):
    for name, most in ("a", 0.05), ("b", 0.2):
        terms, commands = [Term(kind="command", names=["vx"])], {"vx": Command(low=0, high=most)}
        contract = Contract(rate=50, observations=terms, action=Action(mode="offset"), commands=commands)
        write_policy(f"run/{name}.onnx", contract, [(np.zeros((1, 14)), np.zeros(14))])
    options = "--robot", "open-duck", "--plants", 0, "--duration", 0.1, "--no-sensitivity", "--json"
    done = cli("evaluate", "run", *options, status=1)
    commands = {entry["policy"]: entry["commands"] for entry in done.json["readiness"]}
    assert commands == {"a.onnx": {"vx": 0.05}, "b.onnx": {"vx": 0.15}}
    assert done.json["commands"] == commands[done.json["best"]]
    assert "other commands" in done.json["reason"]
    assert "vx is held" in done.stderr


def test_a_scheduler_without_workers_is_named_as_the_cause(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(batches, "DASK_TIMEOUT", 0.1)
    with (
        distributed.Client(n_workers=0, host="127.0.0.1", dashboard_address=None) as client,
        pytest.raises(InputError, match="no workers"),
    ):
        api.evaluate(write("a.onnx"), dask=client, **BENCH)


def test_watching_rewrites_its_own_files_and_nobody_elses(watch):
    def edit_the_spreadsheet():
        Path("results/evaluation.csv").write_text("my notes")
        write("run/c.onnx")

    write("run/a.onnx")
    with pytest.raises(InputError, match=r"evaluation\.csv already exists"):
        watch(lambda: None, lambda: write("run/b.onnx"), edit_the_spreadsheet)
    assert Path("results/evaluation.csv").read_text() == "my notes"
    assert [entry["policy"] for entry in saved()["ranking"]] == ["a.onnx", "b.onnx"]
    with pytest.raises(InputError, match="already exist"):
        watch(lambda: None)


def test_earlier_results_are_replaced_only_when_asked_and_then_wholly(cli):
    options = write("a.onnx"), "--robot", "pendulum", "--plants", 0, "--duration", 0.1, "--no-sensitivity", "--out", "r"
    cli("evaluate", *options, "--traces")
    (trace,) = Path("r/traces").rglob("*.csv")
    mine = trace.with_name("mine.csv")
    mine.write_text("mine")
    before = Path("r/evaluation.json").read_text()
    assert "--overwrite" in cli("evaluate", *options, "--seed", 1, status=2).stderr
    assert Path("r/evaluation.json").read_text() == before
    cli("evaluate", *options, "--overwrite")
    assert (trace.exists(), mine.exists()) == (False, True)


def test_a_trace_that_is_in_the_way_stops_it_before_anything_is_written():
    Path("results/traces/a.onnx").mkdir(parents=True)
    Path("results/traces/a.onnx/unchanged.csv").write_text("measured")
    with pytest.raises(InputError, match=r"unchanged\.csv already exists"):
        api.evaluate(write("a.onnx"), traces=True, **BENCH)
    assert [file.read_text() for file in Path("results").rglob("*.*") if file.is_file()] == ["measured"]


def test_the_whole_result_comes_without_any_file():
    written, unwritten = (api.evaluate(write("a.onnx"), **BENCH | {"out": out}) for out in ("results", False))
    assert unwritten == written.model_copy(update={"report": None, "files": []})
    assert {path.name for path in Path().iterdir()} == {"a.onnx", "results", "run"}
