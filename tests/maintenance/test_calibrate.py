import json
from pathlib import Path

import numpy as np
import pytest

from robot_bridge import api
from robot_bridge.api._ports import connect
from robot_bridge.bus import registers as reg
from robot_bridge.calibration.lookup import find_calibration
from robot_bridge.calibration.model import wrapped
from robot_bridge.emulator.hand_mover import EmulatedOwner
from robot_bridge.errors import BridgeError, InputError
from robot_bridge.files import shipped
from robot_bridge.maintenance.measuring import centred_sweep

NEW = "so101?calibrated=0&settings=factory"


def angle_errors(robot, path=None):
    """Between what the calibration says and the truth, after a power cycle."""
    robot.power_cycle()
    bus = connect(robot).driver
    counts = np.array(bus.read_all(robot.robot.ids, reg.PRESENT_POSITION))
    return np.abs(find_calibration(bus, robot.robot, path).to_radians(counts) - robot.truth().angles)


def eeprom_of(robot):
    return [bytes(servo.eeprom) for servo in robot.servos]


@pytest.mark.parametrize(
    "url",
    [
        f"{NEW}&1.position=0&2.position=4095&3.position=56&4.position=2047&5.position=4090&6.position=3900",
        "so101?scenario=multi-turn",
        "so101?seed=2&loss=0.05&corrupt=0.05&locked_writes=drop&torque=1&2.r33=1",
    ],
)
def test_an_arm_is_calibrated_from_any_start_and_across_the_seam(emulated, url):
    robot = emulated(url)
    result = api.calibrate(robot, all_joints=True)
    assert all(reg.LOCK.get(servo.memory) and not servo.motor.powered for servo in robot.servos)
    assert robot.truth().goals_written == 0
    assert angle_errors(robot, result.file).max() < 0.08
    assert {finding.code for finding in api.doctor(robot).findings} <= {"noise"}
    entry = json.loads(result.file.read_text())["gripper"]
    assert list(entry) == ["id", "drive_mode", "homing_offset", "range_min", "range_max"]


def test_every_one_of_the_4096_positions_gives_a_centred_range_and_an_offset_that_fits():
    for low in range(-4096, 4096):
        sweep = centred_sweep(low, low + 3868)
        assert abs(sweep.homing_offset) <= 2047 and abs(sweep.range_min - 113) <= 1
        assert (low - sweep.homing_offset) % 4096 == sweep.range_min == sweep.range_max - 3868


def test_two_wrists_homed_a_quarter_turn_apart_come_to_agree(emulated):
    first, second = emulated("so101"), emulated("so101?scenario=wrist-zero")
    assert angle_errors(second)[4] > 1.5
    for robot in (first, second):
        api.calibrate(robot)
    assert angle_errors(second)[4] == pytest.approx(angle_errors(first)[4], abs=0.01)


def test_a_wrists_real_stops_become_its_limits(emulated):
    wrist = api.calibrate(emulated("so101?scenario=wrist-stops")).joints["wrist_roll"]
    assert (wrist["range_min"], wrist["range_max"]) == pytest.approx((113, 3981), abs=6)


def leaving_out(joint, robot):
    owner, steps = EmulatedOwner(robot), {}

    def guide(step, status):
        others = tuple(name for name in step.joints if name != joint or step.action != "sweep")
        return owner(steps.setdefault(id(step), (step, step._replace(joints=others)))[1], status)

    return guide


def test_a_joint_left_unswept_is_asked_for_again_and_nothing_is_saved(emulated):
    robot = emulated(NEW)
    with pytest.raises(BridgeError, match=r"shoulder_pan was swept over \d+°, and its stops are 238° apart"):
        api.calibrate(robot, guide=leaving_out("shoulder_pan", robot))
    assert robot.truth().eeprom_saves == 0 and not Path("out").exists()


def test_an_unswept_wrist_is_zeroed_by_hand(emulated):
    robot = emulated(f"{NEW}&5.angle=1")
    wrist = api.calibrate(robot, guide=leaving_out("wrist_roll", robot)).joints["wrist_roll"]
    assert wrist["range_max"] - wrist["range_min"] == pytest.approx(337 / 360 * 4096, abs=2)
    assert angle_errors(robot)[4] < 0.03
    assert find_calibration(connect(robot).driver, robot.robot).zero_bounds[4] == 0


def test_a_backup_undoes_it_and_a_file_redoes_it_writing_only_what_differs(emulated):
    robot = emulated("so101?scenario=multi-turn")
    before = eeprom_of(robot)
    result = api.calibrate(robot)
    after = eeprom_of(robot)
    api.calibrate(robot, restore=result.backup)
    assert eeprom_of(robot) == before
    api.calibrate(robot, restore=result.file)
    assert eeprom_of(robot) == after
    robot.audit.clear()
    assert api.calibrate(robot, restore=result.file).changed == [] and robot.truth().eeprom_saves == 0


def test_another_arms_file_is_not_restored_unless_forced(emulated):
    robot, path = emulated("so101"), shipped("calibration", "examples", "so101_follower.json")
    with pytest.raises(InputError, match="another arm's"):
        api.calibrate(robot, restore=path)
    assert robot.audit.events == []
    assert len(api.calibrate(robot, restore=path, force=True).changed) == 6


def test_a_duck_gets_its_offsets_in_a_file_and_none_in_its_servos(emulated):
    robot, out = emulated("open-duck?stand=1&offsets=1"), Path("duck_config.json")
    out.write_text('{"expression_features": {"eyes": true}, "imu_upside_down": true}')
    api.calibrate(robot, out=out, overwrite=True)
    config = json.loads(out.read_text())
    assert config["joints_offsets"] == pytest.approx(robot.joint_offsets, abs=0.03)
    assert config["expression_features"] == {"eyes": True} and config["imu_upside_down"]
    assert robot.truth().eeprom_saves == 0


def test_an_existing_file_is_never_replaced_unasked(cli):
    Path("arm.json").write_text("mine")
    assert "already exists" in cli("calibrate", "--port", "sim://so101", "--out", "arm.json", status=2).stderr
    assert Path("arm.json").read_text() == "mine"


@pytest.mark.parametrize(
    ("settings", "cause"), [("scenario=wrong-supply", "12.0 V"), ("3.id=2", "share ID 2"), ("cut=5", "ID 6")]
)
def test_an_unsound_bus_is_refused_before_any_write(emulated, settings, cause):
    robot = emulated(f"so101?{settings}")
    with pytest.raises(BridgeError, match=cause):
        api.calibrate(robot)
    assert robot.audit.events == []


def test_a_file_with_other_stops_is_refused_even_when_the_pose_would_fit(emulated):
    robot = emulated("so101")
    path = api.calibrate(robot).file
    content = json.loads(path.read_text())
    content["shoulder_pan"]["homing_offset"] = wrapped(content["shoulder_pan"]["homing_offset"] + 500)
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match="stops of shoulder_pan"):
        api.calibrate(robot, restore=path)


def test_only_the_joints_at_fault_are_redone(emulated):
    robot = emulated("so101?shoulder_lift.short_low=0.2&wrist_flex.r9=0&wrist_flex.r11=4095&registers=71")
    with pytest.raises(InputError, match="calibrate --joint shoulder_lift --joint wrist_flex --port 'sim://"):
        find_calibration(connect(robot).driver, robot.robot)
    before = eeprom_of(robot)
    result = api.calibrate(robot)
    assert result.measured == ["shoulder_lift", "wrist_flex"]
    assert [old == new for old, new in zip(before, eeprom_of(robot), strict=True)] == [1, 0, 1, 0, 1, 1]
    assert angle_errors(robot, result.file).max() < 0.03


def test_a_chosen_joint_is_saved_although_another_is_still_at_fault(emulated):
    robot = emulated("so101?1.r9=0&1.r11=4095&3.r9=0&3.r11=4095")
    result = api.calibrate(robot, joints=["Elbow"], out=False)
    assert result.changed == [3] and result.file is None
    assert "calibrate --joint shoulder_pan --port" in result.warnings[0]


def test_an_unswept_wrist_gets_a_check_until_it_has_a_true_zero(emulated):
    robot = emulated("so101?wrist_roll.held_at=1&wrist_roll.angle=0")
    (check,) = [note for note in api.doctor(robot).notes if "wrist_roll" in note]
    assert "it reads -58° now" in check and "moving jaw is on top" in check and "\n" not in check
    assert "relies on its present zero" in check
    api.calibrate(robot, joints=["wrist_roll"])
    assert not [note for note in api.doctor(robot).notes if "wrist_roll" in note]
    assert angle_errors(robot)[4] < 0.03


def test_one_of_a_ducks_joints_is_redone_in_its_file(emulated):
    robot, out = emulated("open-duck?stand=1&offsets=1"), Path("duck_config.json")
    out.write_text(json.dumps({"joints_offsets": dict.fromkeys(robot.robot.joint_names, 0.5)}))
    api.calibrate(robot, joints=["head_yaw"], out=out, overwrite=True)
    offsets = json.loads(out.read_text())["joints_offsets"]
    assert offsets.pop("head_yaw") == pytest.approx(robot.joint_offsets["head_yaw"], abs=0.03)
    assert list(offsets.values()) == [0.5] * 13
