from unittest.mock import patch

import numpy as np
import pytest
from pytest import approx

from robot_bridge import api
from robot_bridge.bus import registers as reg
from robot_bridge.bus.errors import BusError
from robot_bridge.errors import InputError
from robot_bridge.files import shipped
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.runtime.safety import readiness
from robot_bridge.runtime.safety.stops import Stop

HELD_OUT = "torque=1&shoulder_lift.angle=0&elbow_flex.angle=0&wrist_flex.angle=0"


def arm_and_wait(robot, seconds=0.5):
    robot.session.arm()
    for _ in range(round(50 * seconds)):
        robot.step(robot.session.target)


@pytest.mark.parametrize(
    "url",
    [
        "so101",
        "so101?torque_on=snap&settings=factory",
        "so101?scenario=seam",
        "so101?r18=28&wrist_roll.turns=-1&state_reset=powered",
        "so101?r33=1&request_loss=0.1&loss=0.1",
        "open-duck?stand=1&offsets=1",
    ],
)
def test_arming_never_moves_a_limp_joint(trial, url):
    t = trial(url)
    with t.open() as robot:
        robot.session.arm()
        t.emulator.wait(0.5)
        assert all(t.truth.powered)
        assert np.abs(t.angles - t.found).max() < 0.015
    t.assert_clean()


def test_nothing_is_written_before_the_go_ahead(trial):
    t = trial("so101")
    with t.open():
        pass
    assert not t.emulator.audit.events


@pytest.mark.parametrize("url", [f"so101?supply=5&{HELD_OUT}", "open-duck"])
def test_a_powered_robot_is_taken_over_without_a_dip(trial, url):
    t = trial(url)
    t.emulator.wait(1.0)
    held, start = np.array(t.truth.angles), len(t.angles)
    lowest_gain = [254]
    t.emulator.watchers.append(lambda _: lowest_gain.append(t.registers(reg.P_GAIN)[1]))
    with t.open() as robot:
        robot.session.arm()
        t.emulator.wait(0.5)
        assert t.powered.all() and not t.emulator.audit.counts["torque_off"]
        assert np.abs(t.angles[start:] - held)[:, :5].max() < 0.015
        assert min(lowest_gain) == t.robot.settings[1].p


def test_a_powered_arm_that_reports_no_setpoint_is_taken_over_at_its_goals(trial, monkeypatch):
    monkeypatch.setattr("robot_bridge.emulator.feedback.report_detail", lambda *_: None)
    t = trial(f"so101?supply=5&wrist_roll.position=300&{HELD_OUT}")
    t.emulator.wait(1.0)
    held = [servo.encoder.counts(servo.motor.setpoint) for servo in t.emulator.servos]
    for servo, goal in zip(t.emulator.servos[:4], held, strict=False):  # The others were never given one.
        servo.preset(reg.GOAL_POSITION, goal)
    with t.open() as robot:
        robot.session.arm()
        assert t.registers(reg.GOAL_POSITION) == approx(held, abs=3)


def test_a_loaded_arm_changes_gain_gradually(trial):
    t = trial(f"so101?supply=5&r21=3&{HELD_OUT}")
    t.emulator.wait(2.0)
    start = len(t.angles)
    with t.open() as robot:
        robot.session.arm()
        assert t.registers(reg.P_GAIN) == [16] * 6
        assert np.ptp(t.angles[start:, 1]) > 0.1
        assert np.abs(np.diff(t.angles[start:], axis=0)).max() / 0.02 < 1.0


@pytest.mark.parametrize("max_speed", [5.0, 0.01])
def test_a_servo_powered_with_a_wound_turn_counter_makes_no_full_turn(trial, max_speed):
    t = trial("so101?scenario=seam")
    for servo in t.emulator.servos:
        servo.preset(reg.TORQUE_ENABLE, 1)
    with t.open(max_speed=max_speed) as robot:
        arm_and_wait(robot)
        assert np.abs(t.angles - t.found)[:, 4].max() < 0.05


def test_an_arm_folded_past_its_calibration_ramps_in(trial):
    t = trial("so101?elbow_flex.r9=1000&elbow_flex.r11=2940")
    with t.open() as robot:
        robot.session.arm()
        assert t.truth.largest_arming_jump > 0.08  # The nearest goal that the servo accepts.
        assert np.abs(np.diff(t.angles, axis=0)).max() / 0.02 < 0.5
        assert robot.reset().position == approx(robot.home, abs=0.1)
    assert not any(t.truth.powered) and not t.truth.goals_outside_limits


def test_that_creep_keeps_to_the_owners_speed(trial):
    t = trial("so101?elbow_flex.r9=1000&elbow_flex.r11=2940")
    with t.open(max_speed=0.1) as robot:
        robot.session.arm()
        elbow = t.angles[:, 2]
        assert np.ptp(elbow) > 0.05 and np.abs(elbow[25:] - elbow[:-25]).max() / 0.5 < 0.12


def test_settings_apply_unsaved_and_come_back_once_limp(trial):
    t = trial("so101")
    assert t.registers(reg.LOCK) == [0] * 6
    before = [bytes(servo.memory[: reg.TORQUE_ENABLE.address]) for servo in t.emulator.servos]
    gains_while_powered = set()
    with t.open(settings=[ServoSettings(p=24, d=8, acceleration=0)] * 6) as robot:
        robot.reset()
        t.emulator.watchers.append(lambda e: e.servos[1].motor.powered and gains_while_powered.add(e.servos[1].motor.p))
        assert t.registers(reg.D_GAIN) == [8] * 6
        assert [servo.motor.acceleration for servo in t.emulator.servos] == [0] * 6
        assert t.registers(reg.TORQUE_LIMIT) == t.registers(reg.MAX_TORQUE_LIMIT)  # 500 on the gripper.
    t.assert_parked()
    assert gains_while_powered == {24}
    assert [bytes(servo.memory[: reg.TORQUE_ENABLE.address]) for servo in t.emulator.servos] == before
    assert t.registers(reg.MAXIMUM_ACCELERATION) == [254] * 6


def test_a_duty_cap_found_above_its_maximum_is_not_put_back(trial):
    t = trial("so101")
    t.emulator.servos[5].preset(reg.TORQUE_LIMIT, 1000)
    with t.open() as robot:
        robot.session.arm()
    assert t.registers(reg.TORQUE_LIMIT)[5] == 500


def test_a_servo_with_no_acceleration_cap_needs_none_written(trial):
    t = trial("so101?r85=0&locked_writes=drop")
    with t.open() as robot:
        robot.session.arm()
        assert all(t.truth.powered) and t.registers(reg.ACCELERATION) == [254] * 6


def test_servos_that_ignore_locked_settings_get_no_torque(trial):
    t = trial("so101?settings=factory&locked_writes=drop")
    with pytest.raises(BusError, match="never save"), t.open() as robot:
        robot.reset()
    assert not t.truth.goals_written and not t.truth.eeprom_saves


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("so101?scenario=wrong-supply", r"12\.0 V.*8\.0 V"),
        ("so101?voltage=16", r"16\.0 V"),
        ("so101?elbow_flex.temperature=68", "elbow_flex.*too hot"),
        ("so101?wrist_flex.r18=13", "wrist_flex.*run away"),
        ("so101?wrist_roll.r9=2600&wrist_roll.r11=4000&wrist_roll.position=1000", "wrist_roll.*far outside"),
        ("open-duck?voltage=6.1", "Charge the battery"),
        ("open-duck?lying=1", "lying down"),
        ("open-duck?imu=frozen", "IMU"),
        ("open-duck?stand=1&left_knee.position=3600", "left_knee.*far outside"),
    ],
)
def test_an_unfit_robot_is_refused_before_any_write(trial, url, message):
    t = trial(url)
    with pytest.raises((Stop, InputError), match=message), t.open() as robot:
        robot.reset()
    assert not t.emulator.audit.events


def test_a_second_servo_on_a_joints_id_is_refused_before_any_write(trial):
    t = trial("so101?servos=1,2&shoulder_lift.id=1")
    with pytest.raises(Stop, match="two servos"), t.open(robot="pendulum") as robot:
        robot.reset()
    assert not t.emulator.audit.events


def test_a_duck_never_moves_without_its_offsets(trial, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    t = trial("open-duck")
    t.emulator.joint_offsets = None
    with pytest.raises(InputError, match="duck_config"), t.open():
        pass
    assert not t.emulator.audit.events


def test_a_step_before_reset_is_refused(trial):
    t = trial("so101")
    with pytest.raises(InputError, match="reset"), t.open() as robot:
        robot.step(robot.home)
    assert not t.truth.goals_written


@pytest.mark.parametrize("settings", ["registers=71&loss=0.05", "3.registers=71", "registers=71&settings=factory"])
def test_servos_with_a_short_register_table_run_and_get_their_settings_back(trial, settings):
    t = trial(f"so101?{settings}")
    gains = t.registers(reg.P_GAIN)
    assert t.follow(seconds=1).reason == "finished"
    assert np.ptp(t.angles[t.started : t.ended, 0]) > 0.15
    t.assert_parked()
    assert t.registers(reg.P_GAIN) == gains


def test_a_walkers_legs_get_their_goals_while_their_replies_are_lost(trial):
    t = trial("open-duck")
    t.follow(seconds=1, fault="left_knee.loss=1@0.5-0.58")
    times = t.goals(23)[0]
    assert np.diff(times[np.abs(times - t.fault_time) < 0.2]).max() < 0.03


def test_a_reversed_servo_moves_its_joint_the_same_way(trial, tmp_path):
    text = shipped("sim", "so101.toml").read_text().replace("so101.xml", shipped("sim", "so101.xml").as_posix())
    (tmp_path / "arm.toml").write_text(text.replace("id = 2", "id = 2\nreversed = true"))
    plain, mirrored = trial("so101"), trial(tmp_path / "arm.toml")
    readings = []
    for t in (plain, mirrored):
        with t.open() as robot:
            robot.reset()
            for _ in range(8):
                robot.step(robot.home - 0.3)
            reading = robot.session.reading
            readings.append([t.truth.angles[1], reading.position[1], reading.speed[1], reading.duty[1]])
    assert readings[1] == approx(readings[0], abs=0.08) and readings[0][2] < -0.5
    assert np.diff(plain.goals(2)[1][[0, -1]]) == approx(-np.diff(mirrored.goals(2)[1][[0, -1]]), abs=5)


def test_a_fault_that_comes_and_goes_while_the_gains_are_ramped_is_a_stop(trial):
    t = trial("open-duck?left_knee.silent=1@0.62-1.02")
    with pytest.raises(Stop, match=r"left_knee .* stopped answering"), t.open() as robot:
        robot.reset()
    t.assert_holding()


def test_a_flat_pack_does_not_pass_for_a_five_volt_supply(trial):
    assert trial("open-duck?supply=5").follow(seconds=0.2).reason == "finished"
    t = trial("open-duck?supply=5.3&drain=0.3")
    assert t.follow().reason == "flat_battery" and not any(t.truth.powered)


def test_a_duck_that_has_tipped_onto_its_tail_does_not_start_its_policy(trial):
    t = trial("open-duck?voltage=6@1.5-4")
    t.follow(seconds=3)
    t.emulator.wait(3)
    with patch.object(readiness, "_require_not_sitting"):
        session = t.follow()
    assert session.reason == "fallen" and not any(t.truth.powered)


@pytest.mark.parametrize(("settings", "reason"), [("usual", "finished"), ("factory", "refused")])
def test_a_gait_is_refused_on_servos_whose_acceleration_stays_capped(trial, settings, reason):
    t = trial(f"open-duck?registers=71&settings={settings}")
    result = api.run(shipped("sim", "open-duck-gait.onnx"), t.emulator, command={"vx": 0.15}, duration=1, record=False)
    assert result.stop_reason == reason
    t.assert_holding()
