import json

import numpy as np
import pytest

from robot_bridge.api._ports import connect
from robot_bridge.bus import registers as reg
from robot_bridge.calibration.checks import checked
from robot_bridge.calibration.files import lerobot_text, read_calibration
from robot_bridge.calibration.lookup import find_calibration
from robot_bridge.calibration.model import Calibration, CalibrationError, Sweep
from robot_bridge.errors import InputError
from robot_bridge.files import shipped
from robot_bridge.robot.description import load_robot

ARM, DUCK = load_robot("so101"), load_robot("open-duck")
ARM_FILE, DUCK_FILE = (shipped("calibration", "examples", name) for name in ("so101_follower.json", "duck_config.json"))


def edited(tmp_path, source, change):
    content = json.loads(source.read_text())
    path = tmp_path / "edited.json"
    path.write_text(json.dumps(change(content) or content))
    return path


def test_an_arm_that_lerobot_calibrated_needs_no_file():
    connection = connect("sim://so101?seed=3")
    calibration = find_calibration(connection.driver, ARM)
    angles = calibration.to_radians(np.array(connection.driver.read_all(ARM.ids, reg.PRESENT_POSITION)))
    assert angles == pytest.approx(connection.emulator.truth().angles, abs=0.06)


def test_an_uncalibrated_arm_is_refused_with_the_next_step():
    with pytest.raises(CalibrationError, match="robot-bridge calibrate"):
        find_calibration(connect("sim://so101?calibrated=0").driver, ARM)


def test_a_file_must_match_the_servos(tmp_path):
    bus = connect("sim://so101").driver
    own = tmp_path / "own.json"
    own.write_text(lerobot_text(ARM, find_calibration(bus, ARM).sweeps))
    assert find_calibration(bus, ARM, own).source == str(own)
    with pytest.raises(CalibrationError, match="leader") as refusal:
        find_calibration(connect("sim://so101?seed=1").driver, ARM, own)
    assert refusal.value.code == "calibration_mismatch"


def test_counts_survive_the_round_trip_and_stay_within_the_servos_limits():
    calibration = read_calibration(ARM_FILE, ARM)
    counts = np.linspace(calibration.low, calibration.high, 500).astype(int)
    assert (calibration.to_counts(calibration.to_radians(counts)) == counts).all()
    assert (calibration.to_counts(np.full(6, 50.0)) == calibration.high).all()


def test_lerobots_units_follow_its_formulas():
    calibration = read_calibration(ARM_FILE, ARM)
    low, high = calibration.low, calibration.high
    counts = low + (high - low) // 4
    share, radians = (counts - low) / (high - low), calibration.to_radians(counts)
    degrees = [*((counts - (low + high) / 2) * 360 / 4095)[:5], 100 * share[5]]
    percent = [*(200 * share - 100)[:5], 100 * share[5]]
    for units, values in (("degrees", degrees), ("percent", percent)):
        assert calibration.to_lerobot(radians, units) == pytest.approx(values)
        assert calibration.from_lerobot(np.array(values), units) == pytest.approx(radians)
    assert calibration.from_lerobot(np.full(6, 150), "percent") == pytest.approx(calibration.travel[:, 1])


def test_an_unswept_wrist_is_never_sent_into_its_stops():
    calibration = find_calibration(connect("sim://so101?scenario=wrist-stops").driver, ARM)
    low, high = calibration.to_counts(calibration.limits.T)[:, 4]
    assert (calibration.low[4], calibration.high[4]) == (0, 4095) and 113 < low < high < 3981


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: {"motor_names": list(c), "start_pos": [56] * 6}, "old format"),
        (lambda c: c["elbow_flex"].update(range_min=2000, range_max=2300), "elbow_flex was swept over 26°"),
        (lambda c: c["elbow_flex"].update(range_min=3, range_max=4090), "crossed the encoder's seam"),
        (lambda c: c["gripper"].update(range_min=3000, range_max=2000), "impossible range"),
        (lambda c: c["gripper"].update(homing_offset=2114), "gripper.homing_offset"),
        (lambda c: c["gripper"].update(id=9), "gives gripper ID 9"),
        (lambda c: c["gripper"].update(range_min=float("nan")), "gripper.range_min"),
        (lambda c: c.update(griper=c.pop("gripper")), "no calibration for gripper .it has griper"),
        (lambda c: [c], "no JSON object"),
        (lambda c: json.loads(DUCK_FILE.read_text()), "a Duck's configuration"),
    ],
)
def test_a_wrong_arm_file_is_refused_with_its_cause(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        read_calibration(edited(tmp_path, ARM_FILE, change), ARM)


def test_a_short_sweep_narrows_the_limits_and_says_so(tmp_path):
    path = edited(tmp_path, ARM_FILE, lambda c: c["shoulder_pan"].update(range_min=900, range_max=3148))
    calibration = read_calibration(path, ARM)
    assert "198°" in calibration.warnings[0]
    assert calibration.limits[0] == pytest.approx(np.radians([-98.8, 98.8]), abs=0.001)


def test_a_ducks_servo_angle_is_the_joint_angle_plus_its_offset(tmp_path):
    path = edited(tmp_path, DUCK_FILE, lambda c: c["joints_offsets"].update(head_yaw=-1.25))
    calibration = read_calibration(path, DUCK)
    assert calibration.to_counts(np.zeros(14))[7] == round(2048 - 1.25 * 4096 / (2 * np.pi))
    assert calibration.limits[7, 0] == pytest.approx(1.25 - np.pi)  # Beyond that lies the encoder's seam.


def test_offsets_pasted_from_the_ducks_own_tool_get_a_message_with_the_line(tmp_path):
    offsets = json.loads(DUCK_FILE.read_text())["joints_offsets"]
    lines = "".join(f"\t{name} : {offset}\r\n" for name, offset in offsets.items())
    (tmp_path / "pasted.json").write_text(f'{{"joints_offsets": {{\n{lines}}}}}')
    with pytest.raises(InputError, match="at line 2: 'left_hip_yaw"):
        read_calibration(tmp_path / "pasted.json", DUCK)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: c["joints_offsets"].update(left_knee=12), "radians"),
        (lambda c: c["joints_offsets"].update(dict.fromkeys(DUCK.joint_names, 0)), "unfilled template"),
        (lambda c: c["joints_offsets"].__delitem__("left_knee"), "no calibration for left_knee"),
        (lambda c: {"start_paused": True}, "no joints_offsets"),
    ],
)
def test_a_real_duck_is_refused_without_believable_offsets(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        find_calibration(connect("sim://open-duck").driver, DUCK, edited(tmp_path, DUCK_FILE, change))


def test_a_real_ducks_offsets_come_from_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    bus = connect("sim://open-duck").driver
    with pytest.raises(CalibrationError, match="does not exist"):
        find_calibration(bus, DUCK)
    (tmp_path / "duck_config.json").write_text(DUCK_FILE.read_text())
    assert find_calibration(bus, DUCK).duck == read_calibration(DUCK_FILE, DUCK).duck


def test_owners_files_are_read_unless_old_or_not_json(data):
    for path in (data / "configs").glob("*.json"):
        if "not_json" in path.name:
            with pytest.raises(InputError, match="line 14"):
                read_calibration(path, DUCK)
            continue
        if "old_format" in path.name:
            with pytest.raises(CalibrationError, match="old format"):
                read_calibration(path, ARM)
        else:
            limits = read_calibration(path, ARM if "so101" in path.name else DUCK).limits
            assert (np.diff(limits) > 0.8).all()


def with_span(joint, degrees, robot=ARM):
    """The calibration of an arm that is fully swept but for `joint`, and that joint's bound in degrees."""
    index, half = robot.find_joint(joint), round(degrees / 360 * 2048)
    sweeps = list(Calibration.typical(robot).sweeps)
    sweeps[index] = Sweep(0, 2048 - half, 2048 + half)
    calibration = checked(robot, sweeps, "a test", "COM7")
    return calibration, np.degrees(calibration.zero_bounds[index])


@pytest.mark.parametrize(
    ("joint", "span", "bound"),
    [
        ("shoulder_pan", 240, 0),
        ("shoulder_pan", 222, 8),
        ("shoulder_lift", 207, 0),
        ("shoulder_lift", 215, 0),  # Pressed into both stops.
        ("shoulder_lift", 192, 8.5),
        ("elbow_flex", 225, 15),
        ("wrist_flex", 183, 12),
        ("wrist_roll", 337, 0),
        ("wrist_roll", 200, 68.5),
        ("gripper", 117, 15),
    ],
)
def test_a_zeros_bound_follows_from_the_real_stops_and_the_warning_gives_it(joint, span, bound):
    calibration, found = with_span(joint, span)
    assert found == pytest.approx(bound, abs=0.2)
    advice = "If no LeRobot dataset or policy of yours relies on its present zero, run"
    ending = f"off by {found:.0f}°. {advice}: robot-bridge calibrate --joint {joint} --port COM7"
    assert [warning.endswith(ending) for warning in calibration.warnings] == ([True] if bound else [])


def test_a_wrist_that_was_swept_across_the_seam_has_no_known_zero():
    assert with_span("wrist_roll", 358)[1] == pytest.approx(180)


def test_with_no_known_stops_only_a_sweep_under_the_models_range_is_doubted():
    robot = ARM.model_copy(update={"joints": tuple(j.model_copy(update={"stop_span": None}) for j in ARM.joints)})
    assert with_span("shoulder_pan", 260, robot)[1] == 0
    assert "10° or more" in with_span("shoulder_pan", 200, robot)[0].warnings[0]


def test_a_reversed_joint_mirrors_its_counts():
    mirrored = ARM.model_copy(update={"joints": tuple(j.model_copy(update={"reversed": True}) for j in ARM.joints)})
    plain = read_calibration(ARM_FILE, ARM)
    sweeps = [Sweep(0, 4095 - sweep.range_max, 4095 - sweep.range_min) for sweep in plain.sweeps]
    calibration, counts = Calibration.from_sweeps(mirrored, sweeps, "a test"), plain.low + 300
    angles = plain.to_radians(counts)
    assert calibration.to_radians(4095 - counts) == pytest.approx(angles)
    assert (calibration.to_counts(angles) == 4095 - counts).all()
    assert calibration.travel == pytest.approx(plain.travel)
    assert calibration.to_speed(counts) == pytest.approx(-plain.to_speed(counts))
    percent = plain.to_lerobot(angles, "percent")
    assert calibration.to_lerobot(angles, "percent") == pytest.approx([*-percent[:5], 100 - percent[5]])
    corrected = calibration.corrected(np.full(6, 0.1), np.zeros(6))
    assert corrected.to_radians(4095 - counts) == pytest.approx(angles - 0.1)


def test_of_a_file_with_two_arms_the_one_in_the_servos_counts(tmp_path):
    bus = connect("sim://so101").driver
    own = json.loads(lerobot_text(ARM, find_calibration(bus, ARM).sweeps))
    path = edited(
        tmp_path,
        ARM_FILE,
        lambda other: {f"left_arm_{n}": e for n, e in other.items()} | {f"right_arm_{n}": e for n, e in own.items()},
    )
    assert find_calibration(bus, ARM, path).sweeps == read_calibration(path, ARM, arm="right").sweeps
    with pytest.raises(InputError, match="2 arms: left_arm, right_arm"):
        read_calibration(path, ARM)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"imu_upside_down"', '"imu_upsidedown"', "Spell it imu_upside_down"),
        ('"start_paused"', '"start-pause"', "Spell it start_paused"),
        ('"joints_offsets"', '"joint_offsets"', "Spell it joints_offsets"),
        ('"left_knee"', '"left_knee": 0.3, "left_knee"', "lists left_knee twice"),
        ('"start_paused"', '"Start_Paused": true, "start_paused"', "lists start_paused twice"),
    ],
)
def test_a_slip_in_a_ducks_file_is_named(tmp_path, old, new, cause):
    (tmp_path / "duck.json").write_text(DUCK_FILE.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_calibration(tmp_path / "duck.json", DUCK)


def test_keys_and_joints_that_mean_nothing_here_are_named_and_ignored(tmp_path):
    path = edited(tmp_path, DUCK_FILE, lambda c: c.update(volume=3) or c["joints_offsets"].update(tail=0.1))
    keys, joints = read_calibration(path, DUCK).warnings
    assert "volume" in keys and "tail" in joints
