from pathlib import Path

import pytest

from robot_bridge import api
from robot_bridge.calibration.model import Calibration
from robot_bridge.policy.loading import load_policy
from robot_bridge.robot.description import load_robot


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_published_width_study_keeps_its_shape(cli):
    result = cli("tune", "--widths", "0,0.5,2", "--seeds", 5, "--json").json
    brittle, robust = result["published"]
    assert brittle["successes"] <= 8
    assert robust["successes"] >= 24
    narrow, middle, wide = result["rows"]
    assert narrow["nominal_error_deg"] < middle["nominal_error_deg"] < wide["nominal_error_deg"]
    assert middle["unseen_error_deg"] < min(narrow["unseen_error_deg"], wide["unseen_error_deg"])
    assert middle["successes"] > max(narrow["successes"], wide["successes"])
    assert (narrow["covered"], wide["covered"]) == (0, 32)
    assert result["recommended"]["width"] == 0.5
    assert "with a range width of 0.5" in Path(result["report"]).read_text()


def test_of_all_parameters_only_the_delay_is_worth_randomising(cli):
    result = cli("tune", "--widths", "0.5", "--only", "each", "--json").json
    assert [row["only"] for row in result["rows"]] == ["mass", "damping", "friction", "delay"]
    assert result["recommended"]["only"] == "delay"
    assert result["baseline"]["width"] == 0
    assert result["baseline"]["unseen_error_deg"] > result["recommended"]["unseen_error_deg"]
    assert Path(result["report"]).read_text().count('<div class="plot"') == 1


def test_the_policy_written_is_the_median_run(cli):
    arguments = "tune", "--robot", "pendulum", "--rounds", 1, "--candidates", 4, "--only", "Loop-Latency", "--json"
    result = cli(*arguments, "--seeds", 3, "--seed", 1).json
    median = sorted(result["runs"], key=lambda run: run["unseen_error_deg"])[1]
    assert result["recommended"] == median != result["runs"][0]
    alone = cli(*arguments, "--seed", median["seed"]).json
    assert Path(alone["policy"]).read_bytes() == Path(result["policy"]).read_bytes()


def test_earlier_results_are_kept(cli):
    Path("tuning.json").write_text("mine")
    arguments = "tune", "--widths", 0, "--rounds", 1, "--out", "."
    assert "--overwrite" in cli(*arguments, status=2).stderr
    cli(*arguments, "--overwrite")


def test_a_tuned_policy_beats_an_untuned_one_and_is_not_overwritten(cli):
    arguments = "tune", "--robot", "pendulum", "--rounds", 6, "--plants", 1, "--out", "tuned/mine.onnx"
    result = cli(*arguments, "--json").json
    assert result["recommended"]["unseen_error_deg"] < 0.5 * result["untuned"]["unseen_error_deg"]
    assert load_policy("tuned/mine.onnx").contract.reference
    scored = cli("evaluate", "tuned/mine.onnx", "--robot", "pendulum", "--plants", 0, "--no-sensitivity", "--json").json
    assert scored["rows"][0]["tracking_error_deg"] == pytest.approx(result["recommended"]["nominal_error_deg"], rel=0.3)
    assert "--overwrite" in cli(*arguments, status=2).stderr


def swept_short(counts):
    """An arm whose lift, elbow and wrist were each swept short at one end."""
    arm = load_robot("so101")
    sweeps = list(Calibration.typical(arm).sweeps)
    sweeps[1:4] = [sweep._replace(range_min=sweep.range_min + counts) for sweep in sweeps[1:4]]
    return Calibration.from_sweeps(arm, sweeps, "short sweeps")


@pytest.mark.parametrize("limits", [{"calibration": swept_short(320)}, {"table_height": 0.05, "max_speed": 1.0}])
def test_run_takes_a_tuned_policy_as_it_is(limits):
    result = api.tune(robot="so101", rounds=3, candidates=12, plants=1, out=False, **limits)
    assert (result.policy, result.report, list(Path().iterdir())) == (None, None, [])
    scored = api.evaluate(result.tuned, robot="so101", plants=4, sensitivity=False, tolerance=4, out=False, **limits)
    assert scored.verdict == "go", scored.reason


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--widths", "wide"], "cannot read the range widths"),
        (["--widths", "nan"], "widths cannot be"),
        (["--widths", "0,0,5,1"], "write a decimal with a point"),
        (["--out", "out/x.onnx"], "makes no policy"),
        (["--ranges", "ranges.json"], "Give a --profile"),
        (["--rounds", 10**6], "rounds cannot be"),
        (["--only", "colour"], "mass, damping, friction, delay"),
        (["--plants", 10**6], "candidates × simulated robots"),
        (["--robot", "open-duck"], "gait"),
        (["--profile", "missing.json"], "cannot read missing.json"),
    ],
)
def test_bad_input_is_refused_with_its_cause(cli, arguments, cause):
    assert cause in cli("tune", *arguments, status=2).stderr
    assert not Path("out").exists()
