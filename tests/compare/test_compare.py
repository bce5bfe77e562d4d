from pathlib import Path

import numpy as np
import pytest

from robot_bridge import api
from robot_bridge.calibration.stored import StoredCalibration
from robot_bridge.compare.comparison import expected_of
from robot_bridge.compare.stretches import run_of_recording
from robot_bridge.errors import InputError
from robot_bridge.files import shipped
from robot_bridge.logs.load import load_logs
from robot_bridge.logs.reader import read_recording
from robot_bridge.outputs import write_result
from robot_bridge.policy.contract import Action, Contract, Term
from robot_bridge.policy.terms import KINDS
from robot_bridge.policy.writing import write_policy
from robot_bridge.profile.profile import MeasuredZero, Score, assumed_profile, load_profile
from robot_bridge.profile.ranges import all_ranges
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.profile.zeros import as_run
from robot_bridge.report.spreadsheet import csv_text
from robot_bridge.robot.description import load_robot
from robot_bridge.runtime.input.steering import Steering

ARM_WAVES = np.array([[0.4, 0.25, -0.3, 0.4, 0.5, 0.2], [0.1, 0.08, 0.1, -0.12, 0.15, 0.05]])
LOW = [0, 0.7, 0, 0.3, 0, 0]  # The tip is about level with the base.


class Bench:
    """A profile, and a policy that waves the joints about the home pose."""

    def __init__(self, folder, robot, waves):
        self.folder, self.robot, self.params = folder, robot, typical_params(load_robot(robot))
        scores = {"law": Score(rms_deg=0.06, mae_deg=0.05)}
        profile = assumed_profile(self.params, 0.1).model_copy(update={"scores": scores})
        self.profile = write_result(folder / "profile.json", profile)
        self.policy = self.waving("policy.onnx", waves)

    def waving(self, name, waves, about=0.0, mode="offset", units="radians", start=None):
        phases = [Term(kind="phase", period=period) for period in (2.5, 0.9)]
        contract = Contract(
            rate=50, robot=self.robot, observations=phases, action=Action(mode=mode), units=units, start_pose=start
        )
        weights = np.zeros((4, waves.shape[1]))
        weights[1::2] = waves
        return write_policy(self.folder / name, contract, [(weights, np.zeros(waves.shape[1]) + about)])

    def run(self, folder, settings="", name="run.mcap", policy=None, duration=2.5, **options):
        port = f"sim://{self.robot}?profile={self.profile}&{settings}"
        self.last = api.run(policy or self.policy, port, duration=duration, record=folder / name, **options)
        return folder / name

    def compare(self, recording, policy=None, **options):
        return api.compare(recording, self.profile, policy, plants=24, out=False, **options)


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("arm"), "so101", ARM_WAVES)


@pytest.fixture(scope="module")
def healthy(arm):
    return arm.run(arm.folder, name="<img src=x>.mcap")


def test_a_robot_within_its_ranges_is_inside(cli, arm, healthy, tmp_path):
    options = "--profile", arm.profile, "--policy", arm.policy, "--out", tmp_path, "--json"
    result = cli("compare", healthy, *options).json
    assert (result["verdict"], result["suspects"], result["ranges"]) == ("inside", [], None)
    assert {metric["source"] for metric in result["metrics"]} == {"recording", "replay", "policy"}
    lift = [m for m in result["metrics"] if (m["name"], m["joint"]) == ("tracking_error", "shoulder_lift")]
    assert [5 < metric["percentile"] < 95 for metric in lift] == [True, True]
    page = Path(result["report"]).read_text()
    assert "&lt;img src=x&gt;" in page
    assert "<img src=x>" not in page


@pytest.mark.parametrize(
    ("joint", "parameter", "change"),
    [
        ("elbow_flex", "friction", lambda usual: 4 * usual),
        ("shoulder_pan", "stiffness", lambda usual: usual / 2),
        (None, "delay", lambda usual: usual + 0.02),
        (None, "payload", lambda usual: 0.15),
    ],
)
def test_a_planted_fault_is_named_and_the_updated_profile_has_it(arm, tmp_path, joint, parameter, change):
    value = change(arm.params.value(parameter))
    recording = arm.run(tmp_path, f"{joint}.{parameter}={value}".removeprefix("None."))
    result = arm.compare(recording)
    (suspect,) = result.suspects
    assert (result.verdict, result.mechanism_missing) == ("outside", False)
    assert (suspect.joint, suspect.parameter, suspect.value) == (joint, parameter, pytest.approx(value, rel=0.2))
    widened = [r for r in result.proposed_ranges.forms["law"] if r.parameter == parameter and "widened" in r.reason]
    assert widened
    assert all(entry.low <= value <= 1.1 * entry.high for entry in widened)
    assert arm.compare(recording, ranges=result.proposed_ranges).verdict == "inside"
    assert result.updated_profile.params().value(parameter, joint) == pytest.approx(value, rel=0.2)
    assert api.compare(recording, result.updated_profile, out=False).verdict == "inside"


def test_a_fault_that_begins_during_the_run_is_dated_and_reaches_an_export(cli, arm, tmp_path):
    recording = arm.run(tmp_path, "wrist_flex.friction=0.5@7.5", duration=6)
    told = cli("compare", recording, "--profile", arm.profile, "--out", tmp_path, "--json", status=1)
    result = told.json
    (suspect,) = result["suspects"]
    assert (suspect["joint"], suspect["parameter"], result["events"]) == ("wrist_flex", "friction", [])
    assert (suspect["value"], suspect["since"]) == (pytest.approx(0.5, rel=0.2), pytest.approx(7.5, abs=0.3))
    assert told.stderr.splitlines()[-1] == f"  robot-bridge export {result['profile']} --to mujoco"
    cli("export", result["profile"], "--to", "mujoco", "--out", tmp_path / "export")
    forms = all_ranges(load_profile(result["profile"])).forms.values()
    found = [r.centre for form in forms for r in form if (r.parameter, r.target) == ("friction", "wrist_flex")]
    assert found == pytest.approx([0.5] * 3, rel=0.2)


def test_a_pause_and_the_easing_around_it_are_not_judged(arm, tmp_path, monkeypatch):
    monkeypatch.setattr(Steering, "update", lambda self, elapsed, state: setattr(self, "paused", 1.5 < elapsed < 3))
    recording = arm.run(tmp_path, duration=4.5)
    assert len(run_of_recording(read_recording(recording)).stretches) == 2
    assert arm.compare(recording, arm.policy).verdict == "inside"


def test_a_blocked_joint_leads_with_the_stop_and_proposes_nothing(arm, tmp_path):
    result = arm.compare(arm.run(tmp_path, "shoulder_pan.blocked=1@6.5", duration=6), arm.policy)
    assert result.summary.startswith("A safety stop (blocked)")
    assert (result.events[0].kind, result.events[0].joint) == ("collision", "shoulder_pan")
    assert result.events[0].time == pytest.approx(6.5, abs=0.3)
    assert (result.suspects, result.proposed_ranges, result.updated_profile) == ([], None, None)


def test_a_weak_joint_that_stalls_is_no_collision(arm, tmp_path):
    stiffness = arm.params.value("stiffness", "shoulder_lift") / 4.5
    policy = arm.waving("reaching.onnx", ARM_WAVES * [[1], [0]])
    result = arm.compare(arm.run(tmp_path, f"shoulder_lift.stiffness={stiffness}", policy=policy, duration=6))
    assert [(event.kind, event.reason) for event in result.events] == [("stop", "blocked")]
    assert [(s.joint, s.parameter) for s in result.suspects] == [("shoulder_lift", "stiffness")]
    assert result.updated_profile.params().value("stiffness", "shoulder_lift") == pytest.approx(stiffness, rel=0.2)


def test_a_stall_that_a_jam_explains_as_well_is_not_decided(arm, tmp_path):
    slow = arm.waving("lifting.onnx", ARM_WAVES * [[0.3], [0.2]])
    result = arm.compare(arm.run(tmp_path, "shoulder_lift.torque_limit=0.5", policy=slow, duration=6))
    assert "held or too weak" in result.summary
    assert [(other.joint, other.parameter) for other in result.alternatives] == [("shoulder_lift", "torque_limit")]
    assert (result.verdict, result.suspects, result.updated_profile) == ("outside", [], None)


def test_a_joint_that_an_obstacle_held_from_the_start_is_not_called_weak(arm, tmp_path):
    result = arm.compare(arm.run(tmp_path, "elbow_flex.obstacle=0.1"))
    assert result.summary.startswith("A safety stop (blocked)")
    assert (result.verdict, result.suspects, result.updated_profile) == ("outside", [], None)


def test_a_run_in_which_nothing_moves_cannot_tell(arm, tmp_path):
    assert arm.compare(arm.run(tmp_path, policy=arm.waving("still.onnx", 0 * ARM_WAVES))).verdict == "cannot_tell"


def test_results_are_replaced_only_on_request_and_leave_no_stale_ranges(cli, arm, healthy, tmp_path):
    stale = write_result(tmp_path / "proposed-ranges.json", all_ranges(load_profile(arm.profile)))
    command = "compare", healthy, "--profile", arm.profile, "--plants", 24, "--out", tmp_path
    assert "--overwrite" in cli(*command, status=2).stderr
    assert "one of the inputs" in cli(*command, "--overwrite", "--ranges", stale, status=2).stderr
    assert list(tmp_path.iterdir()) == [stale]
    cli(*command, "--overwrite")
    assert [path.name for path in tmp_path.iterdir()] == ["comparison.html"]
    with pytest.raises(InputError, match="seed cannot be -1"):
        arm.compare(healthy, seed=-1)


def test_a_policy_in_lerobots_units_is_scaled_by_the_recorded_calibration(arm, tmp_path):
    policy = arm.waving(
        "percent.onnx", 100 * ARM_WAVES * [1, 0.3, 0.3, 0.5, 0.5, 1], [0] * 5 + [40], "absolute", "lerobot_normalised"
    )
    recording = arm.run(tmp_path, "shoulder_pan.short_low=0.4&shoulder_pan.short_high=0.4", policy=policy)
    assert arm.compare(recording, policy).verdict == "inside"


def test_joints_that_friction_holds_where_easing_left_them_are_inside(arm, tmp_path):
    policy = arm.waving("pan.onnx", ARM_WAVES * [1, 0, 0, 0, 0, 0])
    recording = arm.run(tmp_path, "elbow_flex.zero_offset=0.01&wrist_roll.zero_offset=-0.015", policy=policy)
    assert arm.compare(recording, policy).verdict == "inside"


def test_a_run_that_grips_something_is_inside(arm, tmp_path):
    policy = arm.waving("gripping.onnx", ARM_WAVES * [1, 1, 1, 1, 1, 3], [0] * 5 + [0.4])
    result = arm.compare(arm.run(tmp_path, "gripper.obstacle=0.29", policy=policy), policy)
    assert result.verdict == "inside"
    assert any("closed on something" in note for note in result.notes)


def test_a_run_that_a_raised_table_guards_from_its_start_is_inside(arm, tmp_path):
    policy = arm.waving("low.onnx", ARM_WAVES, LOW, start=LOW)
    recording = arm.run(tmp_path, policy=policy, table_height=0.08, max_speed=1.0)
    assert arm.last.guarded_ticks > 50
    assert arm.compare(recording, policy).verdict == "inside"


@pytest.mark.parametrize("corrected", [True, False])
def test_a_measured_zero_counts_once_whether_or_not_the_run_corrected_it(arm, tmp_path, corrected):
    short, error = "shoulder_lift.short_low=0.24", -0.12
    calibration = read_recording(arm.run(tmp_path, short, "first.mcap")).calibration()
    scores = load_profile(arm.profile).scores
    known = {"calibration": StoredCalibration.of(calibration), "scores": scores}
    known["zeros"] = {"shoulder_lift": MeasuredZero(offset=error, bound=0.02)}
    profile = assumed_profile(arm.params.changed("zero_offset", error, target="shoulder_lift"), 0.1)
    profile = profile.model_copy(update=known)
    recording = arm.run(tmp_path, short, profile=profile if corrected else None)
    centre = expected_of(
        profile, all_ranges(as_run(profile)).forms["law"], read_recording(recording).log(), 1, 0
    ).centre
    assert centre.value("zero_offset", "shoulder_lift") == pytest.approx(0 if corrected else error, abs=1e-6)
    assert api.compare(recording, profile, arm.policy, plants=24, out=False).verdict == "inside"


def test_a_run_that_was_interrupted_or_stopped_is_judged_up_to_there(arm, tmp_path):
    def ctrl_c(t, state):
        if t > 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        arm.run(tmp_path, name="interrupted.mcap", steer=ctrl_c)
    assert arm.compare(tmp_path / "interrupted.mcap", arm.policy).verdict == "inside"
    result = arm.compare(arm.run(tmp_path, "cut=3@5.5"), arm.policy)
    assert result.verdict == "inside"
    assert result.summary.startswith("A safety stop (stale)")


def test_a_long_vigorous_run_is_judged_on_its_worst_stretches(arm, tmp_path):
    result = arm.compare(arm.run(tmp_path, policy=arm.waving("vigorous.onnx", ARM_WAVES * [[0.5], [4]]), duration=31))
    assert result.verdict == "inside"
    assert "replayed all 31 s" in result.notes[0]


def test_a_loop_too_slow_for_the_policy_is_blamed_on_latency(arm, tmp_path):
    result = arm.compare(arm.run(tmp_path, "loop_latency=0.03"), arm.policy)
    assert ([suspect.parameter for suspect in result.suspects], result.mechanism_missing) == (["loop_latency"], False)


def test_each_recording_in_a_folder_is_judged_at_its_own_supply(arm, tmp_path):
    arm.run(tmp_path, name="full.mcap")
    arm.run(tmp_path, "voltage=9.5@5.2", name="low.mcap")
    arm.run(tmp_path, "cut=3@2", name="aborted.mcap")
    result = arm.compare(tmp_path, arm.policy)
    assert result.suspects[0].since == pytest.approx(5.2, abs=0.1)
    assert [note for note in result.notes if note.startswith("Left out") and "aborted.mcap" in note]
    assert [(s.parameter, s.value, s.log) for s in result.suspects] == [("voltage", pytest.approx(9.5, abs=0.2), "low")]
    assert (result.mechanism_missing, result.events) == (False, [])
    softer = result.updated_profile.estimates("portable")["elbow_flex"]["stiffness"].value
    assert softer == pytest.approx(arm.params.value("stiffness", "elbow_flex") * 9.5 / 12, rel=0.03)


def test_an_obstacle_in_a_plain_log_is_a_collision(cli, arm, healthy, tmp_path):
    (log,) = load_logs(healthy)
    rows = ~log.in_transit
    position = log.position[rows]
    position[:, 0] = position[:, 0].clip(max=0.2)
    titles = [f"{joint}_{role}_rad" for role in ("goal", "position") for joint in log.robot.joint_names]
    table = np.column_stack([log.t[rows], log.goal[rows], position])
    path = write_result(tmp_path / "log.csv", csv_text(["t_s", *titles], table))
    result = cli("compare", path, "--profile", arm.profile, "--out", tmp_path, "--json", status=1).json
    assert (result["verdict"], result["suspects"], result["mechanism_missing"]) == ("outside", [], True)
    assert [(event["kind"], event["joint"]) for event in result["events"]] == [("collision", "shoulder_pan")]
    assert result["ranges"] is None
    assert not (tmp_path / "proposed-ranges.json").exists()
    assert "replay alone" in cli("compare", path, "--profile", arm.profile, "--policy", arm.policy, status=2).stderr


def test_another_policy_than_the_one_that_ran_is_outside(arm, healthy, caplog):
    result = arm.compare(healthy, arm.waving("timid.onnx", ARM_WAVES * [0.3, 1, 1, 1, 1, 1]))
    assert {(m.source, m.joint) for m in result.metrics if not m.inside} == {("policy", "shoulder_pan")}
    assert result.mechanism_missing
    assert "was made by policy.onnx" in caplog.text


def test_a_duck_is_replayed_on_its_feet(cli, arm, tmp_path):
    waves = np.zeros((2, 14))
    waves[1, [2, 3, 4, 11, 12, 13]] = -0.06, 0.12, -0.06, 0.06, 0.12, -0.06
    duck = Bench(tmp_path, "open-duck", waves)
    recording = duck.run(tmp_path)
    result = duck.compare(recording, duck.policy)
    assert result.verdict == "inside"
    assert {"fell", "mean_pitch", "foot_contact"} <= {metric.name for metric in result.metrics}
    assert "left_knee" in cli("compare", recording, "--profile", arm.profile, status=2).stderr


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    duck, gait = (
        Bench(tmp_path_factory.mktemp("duck"), "open-duck", np.zeros((2, 14))),
        shipped("sim", "open-duck-gait.onnx"),
    )
    return lambda folder, fault: duck.compare(duck.run(folder, fault, policy=gait, duration=4, command={"vx": 0.15}))


@pytest.mark.parametrize(
    ("joint", "parameter", "value", "within"),
    [("left_ankle", "friction", 0.25, 0.25), (None, "torque_limit", 1.4, 0.1), (None, "acceleration_limit", 8, 0.1)],
)
def test_a_walking_ducks_fault_is_named_with_its_size(walk, tmp_path, joint, parameter, value, within):
    first = walk(tmp_path, f"{joint}.{parameter}={value}".removeprefix("None.")).suspects[0]
    assert (first.joint, first.parameter, first.value) == (joint, parameter, pytest.approx(value, rel=within))


def test_a_duck_that_is_shoved_over_is_judged_on_what_came_before(walk, tmp_path):
    result = walk(tmp_path, "shove=1.6@4.3")
    assert [event.kind for event in result.events] == ["push", "fall"]
    assert result.events[0].time == pytest.approx(4.3, abs=0.1)
    assert (result.verdict, result.suspects) == ("inside", [])


@pytest.mark.slow
def test_a_real_arm_passes_its_own_motion_and_fails_one_with_the_acceleration_limit_off(data, tmp_path):
    api.identify(logs=data / "so101-lerobot/train", out=tmp_path)
    own, other = (
        api.compare(data / log, tmp_path / "profile.json", plants=24, out=False)
        for log in ("so101-lerobot/validation/multisine", "so101-mixed/train/prbs_excitation")
    )
    assert (own.verdict, other.verdict) == ("inside", "outside")
    assert (other.suspects[0].parameter, other.suspects[0].joint) == ("acceleration_limit", None)


def test_a_policy_with_its_own_term_is_run_and_one_with_its_own_sensor_is_replayed(cli, demo_folder, tmp_path):
    (file := tmp_path / "own.py").write_text(
        "import numpy as np, robot_bridge\n"
        "robot_bridge.register_term('sway', lambda tick: np.sin(tick.count / 10), width=1)\n"
        "SENSORS = {'range': lambda: 0.3}\n"
    )
    profile, recording = demo_folder / "profile.json", tmp_path / "run.mcap"
    for term, is_run in ({"kind": "sway"}, True), ({"kind": "sensor", "sensor": "range", "width": 1}, False):
        contract = Contract(rate=50, observations=[term], action={"mode": "offset", "joints": ["shoulder_pan"]})
        policy = write_policy(tmp_path / f"{term['kind']}.onnx", contract, [(np.full((1, 1), 0.3), np.zeros(1))])
        run = "run", policy, "--port", "sim://so101?seed=1", "--duration", 2, "--record", recording, "--overwrite"
        try:
            cli(*run, "--terms", file)
            del KINDS["sway"]
            options = "--profile", profile, "--policy", policy, "--out", tmp_path / term["kind"], "--json"
            result = cli("compare", recording, *options, "--terms", file).json
        finally:
            KINDS.pop("sway", None)
        assert any(metric["source"] == "policy" for metric in result["metrics"]) == is_run
        assert any("your sensor range" in note for note in result["notes"]) != is_run
