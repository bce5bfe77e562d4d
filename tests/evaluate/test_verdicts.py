"""No go for what `run` would refuse, stop or guard, and no rank without a task."""

import re
from pathlib import Path

import numpy as np
import pytest

from robot_bridge import api
from robot_bridge.calibration.files import lerobot_text
from robot_bridge.calibration.model import Calibration
from robot_bridge.calibration.stored import StoredCalibration
from robot_bridge.errors import InputError
from robot_bridge.motion.config import SafetyConfig
from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.policy.contract import Action, Contract, Term
from robot_bridge.policy.motion import Motion, Wave
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.writing import write_policy
from robot_bridge.profile.profile import assumed_profile
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.robot.description import load_robot

ARM = load_robot("so101")
BRIEF = {"robot": ARM, "plants": 2, "duration": 1, "sensitivity": False, "out": False}
OPTIONS = "--plants", 2, "--duration", 1, "--no-sensitivity", "--json"
LOW = (0.3, 1.1, -0.3, 0.5, 0, 0.3)  # The fingers would be under the table.
FOLDED = (0, -0.9, 1.6, 1.6, 0, 0.3)
STRETCHED = (0, 0.8, -1.1, 0, 0, 0.3)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def still_at(pose):
    return Motion(centre=pose, waves=[Wave(period=1, amplitude=[0.0] * len(pose))])


def holding(name, pose, *, task=False, **fields):
    """A file whose policy holds `pose`. With `task`, its contract says that it means to."""
    fields = {"rate": 50, "start_pose": pose, "reference": still_at(pose) if task else None} | fields
    contract = Contract(observations=[Term(kind="joint_position")], action=Action(mode="absolute"), **fields)
    return write_policy(f"{name}.onnx", contract, [(np.zeros((len(pose), len(pose))), np.array(pose))])


@pytest.mark.parametrize(
    ("pose", "fields", "cause"),
    [
        (LOW, {"start_pose": ARM.home}, "2 of the 2 runs, the guard holds the arm back from the table.*--allow-table"),
        (FOLDED, {}, "the guard holds the arm back from itself"),
        (tuple(ARM.home), {"start_pose": LOW}, "its start pose is too near"),
        (STRETCHED, {"settings": {"*": {"duty_cap": 90}}}, "shoulder_lift is blocked"),
    ],
)
@pytest.mark.parametrize("task", [False, True])
def test_what_run_would_guard_or_stop_is_a_no_go_however_loose_the_task(cli, pose, fields, cause, task):
    policy = holding("p", pose, task=task, **fields)
    done = cli("evaluate", policy, "--robot", "so101", "--tolerance", 180, *OPTIONS, status=1)
    assert re.search(f"NO-GO: .*{cause}", done.stderr)
    assert [row["passed"] for row in done.json["rows"]] == [False, False]


def test_run_agrees_about_the_blocked_joint():
    policy = holding("weak", STRETCHED, settings={"*": {"duty_cap": 90}})
    assert api.run(policy, "sim://so101", duration=2, record=False).stop_reason == "blocked"
    assert [row.blocked_joint for row in api.evaluate(policy, **BRIEF).rows] == ["shoulder_lift"] * 2


def test_a_rate_that_run_refuses_is_a_no_go_in_runs_own_words(cli):
    policy = holding("fast", tuple(load_robot("open-duck").home), rate=450)
    with pytest.raises(InputError, match="450 Hz") as refusal:
        api.run(policy, "sim://open-duck", record=False)
    result = cli("evaluate", policy, "--robot", "open-duck", "--traces", *OPTIONS, status=1).json
    assert (result["verdict"], result["rows"], result["ranking"]) == ("no-go", [], [])
    assert str(refusal.value).splitlines()[-1] in result["reason"]
    assert "run refuses it" in Path(result["report"]).read_text()


def test_a_policy_without_a_task_is_not_scored_and_not_ranked(cli):
    idle, lifts = holding("idle", tuple(ARM.home)), holding("lifts", LOW, start_pose=ARM.home)
    alone = cli("evaluate", idle, "--robot", "so101", "--tolerance", 5, *OPTIONS, status=4).json
    assert (alone["verdict"], alone["score"], alone["rows"][0]["passed"]) == ("not-scored", None, None)
    assert "give the contract a reference" in alone["reason"]

    both = cli("evaluate", idle, lifts, "--robot", "so101", *OPTIONS, status=4).json
    assert (both["best"], both["ranking"]) == (None, [])
    assert [entry["verdict"] for entry in both["readiness"]] == ["not-scored", "no-go"]

    poor = holding("poor", tuple(ARM.home), reference=still_at(ARM.home + 0.2))
    mixed = api.evaluate([idle, poor], **BRIEF)
    assert (mixed.verdict, [entry.policy for entry in mixed.ranking]) == ("no-go", ["poor.onnx"])


def test_standing_still_does_not_pass_for_following_a_goal_that_nobody_gave():
    def verdict(ranges, **commands):
        terms = [Term(kind="command", names=["goal_elbow_flex"])]
        contract = Contract(rate=50, observations=terms, action=Action(mode="offset"), commands=ranges)
        result = api.evaluate(Policy(contract, lambda seen: np.zeros((len(seen), 6))), commands=commands, **BRIEF)
        return result.verdict, "Give goal_elbow_flex" in result.reason

    assert verdict({}) == ("not-scored", True)
    assert verdict({"goal_elbow_flex": {"low": -1, "high": 1}}) == ("no-go", False)
    assert verdict({}, goal_elbow_flex=ARM.home[2]) == ("go", False)


def test_a_go_stands_first_and_the_table_shows_the_runs_that_decide(cli):
    """The other policy aims off, so that it passes only where the worlds pull it back."""
    exact, biased = (holding(n, (at,), reference=still_at([0.0])) for n, at in (("exact", 0.0), ("biased", 0.06)))
    worlds = "--sweep", "torque_bias=-0.8,-0.9"
    done = cli("evaluate", biased, exact, "--robot", "pendulum", *worlds, *OPTIONS)
    assert [(entry["policy"], entry["passes"]) for entry in done.json["ranking"]] == [
        ("exact.onnx", 0),
        ("biased.onnx", 4),
    ]
    assert re.search(r"1 +exact.onnx +go +2 of 2 +0 of 4 .*\n *2 +biased.onnx +no-go +0 of 2 +4 of 4", done.stderr)
    assert "every go first" in done.stderr


def test_the_limits_of_run_apply(cli):
    tip_height = kinematics_of(ARM).tip_pose(ARM.home)[0][2]
    home = holding("home", tuple(ARM.home), task=True)
    cli("evaluate", home, "--robot", "so101", *OPTIONS)
    cli("evaluate", home, "--robot", "so101", "--table-height", tip_height, *OPTIONS, status=1)

    turned = tuple(ARM.home + np.eye(6)[0] * 0.3)
    turns = holding("turns", turned, task=True, start_pose=ARM.home)
    quick, slow = (api.evaluate(turns, safety=SafetyConfig(max_speed=speed), **BRIEF) for speed in (5, 0.1))
    assert slow.rows[0].tracking_error_deg == pytest.approx(np.degrees(0.25) / np.sqrt(6), rel=0.1)
    assert quick.rows[0].tracking_error_deg < 0.5 * slow.rows[0].tracking_error_deg


def test_lerobots_units_are_scaled_by_the_calibration_that_run_would_use():
    typical = Calibration.typical(ARM)
    pan, *others = typical.sweeps
    narrow = Calibration.from_sweeps(
        ARM, [pan._replace(range_min=pan.range_min + 60, range_max=pan.range_max - 60), *others], "mine"
    )
    Path("mine.json").write_text(lerobot_text(ARM, narrow.sweeps))
    action = narrow.to_lerobot(ARM.home, "percent") + np.eye(6)[0] * 80
    meant = narrow.from_lerobot(action, "percent")
    contract = Contract(
        rate=50,
        units="lerobot_normalised",
        start_pose=meant,
        reference=still_at(meant),
        observations=[Term(kind="joint_position")],
        action=Action(mode="absolute"),
    )
    policy = Policy(contract, lambda seen: np.tile(action, (len(seen), 1)))
    plain = assumed_profile(typical_params(ARM))
    stored = plain.model_copy(update={"calibration": StoredCalibration.of(narrow)})
    by_default, from_profile, from_file = (
        api.evaluate(policy, **BRIEF | {"plants": 0} | robot).rows[0].tracking_error_deg
        for robot in ({"profile": plain}, {"profile": stored}, {"profile": plain, "calibration": "mine.json"})
    )
    assert from_file == pytest.approx(from_profile)
    assert from_file < 0.8 < 1.4 < by_default


def test_a_goal_is_scored_at_the_body_that_it_is_for():
    def error(body, goal):
        fields = {"rate": 30, "action": {"mode": "offset"}, "goal": {"body": body}}
        terms = [{"kind": "external", "names": ["goal_x", "goal_y", "goal_z"]}]
        policy = Policy(
            Contract.model_validate(fields | {"observations": terms}), lambda seen: np.zeros((len(seen), 6))
        )
        return api.evaluate(policy, commands={"goal": goal}, **BRIEF | {"plants": 0})

    tip = kinematics_of(ARM).tip_pose(ARM.home)[0]
    assert error("gripper_link", tip).rows[0].reaching_error_m == pytest.approx(0.098, abs=0.006)
    assert error("object", tip).verdict == "not-scored"


def test_a_model_with_other_zeros_gives_the_same_run(data):
    policy = holding("out", (0.4, 0.2, 0.3, 0.5, 0, 0.3), task=True, start_pose=ARM.home)
    options = BRIEF | {"profile": assumed_profile(typical_params(ARM)), "plants": 0, "rated_torque": 0.3}
    ours, old = (
        api.evaluate(policy, model=model, **options).rows[0]
        for model in (None, data / "models/so101/so101_old_calib.xml")
    )
    assert old.tracking_error_deg == pytest.approx(ours.tracking_error_deg, rel=0.02)
    assert old.joints["shoulder_lift"].above_rated == pytest.approx(ours.joints["shoulder_lift"].above_rated, abs=0.05)
