import math

import numpy as np
import pytest
from pytest import approx

from robot_bridge.bus import registers as reg
from robot_bridge.bus.packets import BROADCAST, Instruction, Status
from robot_bridge.robot.settings import RADIANS_PER_COUNT


def test_step_matches_the_published_log(rig):
    """ElRobotSysId's 10-count step at P 16, D 0 and acceleration 50."""
    bench = rig("pendulum?r85=50&r41=50&torque=1")
    start, began = bench.read(1, reg.PRESENT_POSITION), bench.emulator.time
    bench.write(1, reg.GOAL_POSITION, start + 10)
    first_seen, moved_at = {}, math.inf
    while (elapsed := 1000 * (bench.emulator.time - began)) < 150 and moved_at == math.inf:
        (memory,) = bench.bus.read_memory([1], reg.PRESENT_POSITION, reg.PRESENT_LOAD)
        first_seen.setdefault(-reg.PRESENT_LOAD.get(memory), elapsed)
        moved_at = elapsed if reg.PRESENT_POSITION.get(memory) != start else moved_at
    assert list(first_seen) == [0, 20, 24, 28, 32, 36, 40, 44, 48, 52]
    assert list(first_seen.values())[1:] == approx([19, 25, 30, 35, 39, 44, 50, 58, 69], abs=3)
    assert moved_at == approx(91, abs=20)


def test_a_goal_turns_torque_on_and_is_clamped_silently(rig):
    bench = rig("pendulum?r11=2200")
    assert bench.read(1, reg.TORQUE_ENABLE) == 0
    bench.write(1, reg.GOAL_POSITION, 3000)
    bench.wait(0.5)
    assert [bench.read(1, r) for r in (reg.TORQUE_ENABLE, reg.GOAL_POSITION, reg.SETPOINT)] == [1, 3000, 2200]
    assert bench.emulator.truth().goals_outside_limits == 1


def test_speed_comes_in_steps_of_50_and_load_opposes_rising_counts(rig):
    bench = rig("pendulum?r46=700")
    bench.write(1, reg.GOAL_POSITION, 2600)
    bench.wait(0.4)
    speed = bench.read(1, reg.PRESENT_VELOCITY)
    assert speed % 50 == 0 and speed == approx(700, abs=100)
    assert bench.read(1, reg.PRESENT_LOAD) < 0 < bench.read(1, reg.PRESENT_CURRENT)
    assert bench.read(1, reg.MOVING) == 1


@pytest.mark.parametrize(
    ("settings", "register"),
    [("r85=50&r41=200", 50), ("r85=200&r41=0", 200), ("zero_acceleration=50&r85=200&r41=0", 50), ("r85=100", 0)],
)
def test_the_acceleration_limit_follows_both_registers(rig, settings, register):
    bench = rig(f"pendulum?{settings}")
    bench.write(1, reg.GOAL_POSITION, 3000)
    bench.wait(0.1)
    expected = 100 * register * 0.1 or bench.emulator.params.value("speed_limit") / RADIANS_PER_COUNT
    assert bench.read(1, reg.SETPOINT_VELOCITY) == approx(expected, rel=0.05, abs=120)  # It starts at 50.


@pytest.mark.parametrize(("lock", "kept"), [(0, 20), (1, 16)])
def test_a_locked_write_reads_back_but_is_lost_at_power_off(rig, lock, kept):
    bench = rig(f"pendulum?r55={lock}")
    bench.write(1, reg.P_GAIN, 20)
    assert bench.read(1, reg.P_GAIN) == 20
    bench.emulator.power_cycle()
    assert (bench.read(1, reg.P_GAIN), bench.read(1, reg.LOCK)) == (kept, 1)
    assert bench.emulator.truth().eeprom_saves == 1 - lock


def test_locked_writes_can_be_dropped_instead(rig):
    bench = rig("pendulum?locked_writes=drop")
    assert bench.write(1, reg.P_GAIN, 20)
    assert bench.read(1, reg.P_GAIN) == 16


def test_the_homing_offset_is_subtracted_and_wraps(rig):
    bench = rig("pendulum?r31=0&position=628")
    bench.write(1, reg.HOMING_OFFSET, 904)
    assert bench.read(1, reg.PRESENT_POSITION) == 3820


def test_changing_the_offset_under_torque_moves_the_joint(rig):
    bench = rig("pendulum?torque=1")
    bench.write(1, reg.HOMING_OFFSET, reg.HOMING_OFFSET.default + 200)
    bench.wait(1)
    assert bench.angle() == approx(200 * RADIANS_PER_COUNT, abs=0.05)


def test_recentring_is_saved_even_when_locked(rig):
    bench = rig("pendulum?position=100&torque=1")
    bench.write(1, reg.TORQUE_ENABLE, 128)
    assert bench.read(1, reg.TORQUE_ENABLE) == 0
    bench.emulator.power_cycle()
    assert bench.read(1, reg.PRESENT_POSITION) == 2048


@pytest.mark.parametrize(("firmware", "position"), [("3.10", 1024), ("3.9", 2048)])
def test_only_new_firmware_recalibrates(rig, firmware, position):
    bench = rig(f"pendulum?firmware={firmware}")
    assert bench.exchange("FF FF 01 04 0B 00 04 EB") == bytes.fromhex("FF FF 01 02 00 FC")
    assert bench.read(1, reg.PRESENT_POSITION) == position


@pytest.mark.parametrize(("reading", "moves"), [("hold", False), ("snap", True)])
def test_torque_without_a_goal_holds_or_snaps(rig, reading, moves):
    bench = rig(f"pendulum?torque_on={reading}")
    bench.write(1, reg.TORQUE_ENABLE, 1)
    bench.wait(0.3)
    assert (abs(bench.angle()) > 0.5, bench.emulator.truth().largest_arming_jump > 3) == (moves, moves)


@pytest.mark.parametrize(
    ("reading", "reset", "turns"), [("hidden", False, True), ("hidden", True, False), ("wraps", False, False)]
)
def test_a_goal_at_the_present_position_can_command_a_full_turn(rig, reading, reset, turns):
    arm = rig(f"so101?wrist_roll.position=4000&turn_counter={reading}")
    arm.emulator.move_by_hand(np.add(arm.emulator.truth().angles, [0, 0, 0, 0, 0.3, 0]))
    if reset:
        arm.instruct(5, Instruction.STATE_RESET)
    position = arm.read(5, reg.PRESENT_POSITION)
    assert position == approx(100, abs=5)
    arm.write(5, reg.GOAL_POSITION, position)
    arm.wait(0.5)
    assert (arm.angle(5) < -0.5) == turns


def test_multi_turn_feedback_leaves_one_turn_until_power_off(rig):
    arm = rig("so101?scenario=multi-turn")
    assert arm.read(1, reg.PRESENT_POSITION) == approx(4161, abs=2) and arm.read(5, reg.PRESENT_POSITION) < 0
    arm.emulator.power_cycle()
    assert arm.read(1, reg.PRESENT_POSITION) == approx(65, abs=2)


@pytest.mark.parametrize(
    ("mode", "register", "value", "direction"),
    [(1, reg.GOAL_VELOCITY, -500, -1), (2, reg.GOAL_TIME, 200, -1), (3, reg.GOAL_POSITION, 300, 1)],
)
def test_the_other_modes_drive_the_shaft(rig, mode, register, value, direction):
    bench = rig(f"pendulum?r33={mode}")
    bench.write(1, register, value)
    bench.wait(0.6)
    assert 0.2 < direction * bench.angle() < 0.8 and bench.read(1, reg.TORQUE_ENABLE) == 1


def test_a_held_write_waits_for_action(rig):
    bench = rig("pendulum")
    bench.exchange("FF FF 01 05 04 2A E8 03 E0")
    assert (bench.read(1, reg.PENDING_WRITE), bench.read(1, reg.GOAL_POSITION)) == (1, 0)
    assert bench.instruct(BROADCAST, Instruction.ACTION) == []
    assert (bench.read(1, reg.PENDING_WRITE), bench.read(1, reg.GOAL_POSITION)) == (0, 1000)


def test_restore_keeps_the_id_and_loses_the_calibration(rig):
    arm = rig("so101")
    arm.instruct(3, Instruction.RESTORE)
    assert [arm.read(3, r) for r in (reg.MIN_POSITION_LIMIT, reg.MAX_POSITION_LIMIT, reg.P_GAIN)] == [0, 4095, 32]


def test_a_rebooting_servo_is_away_and_comes_back_limp(rig):
    bench = rig("pendulum?torque=1")
    assert bench.instruct(1, Instruction.REBOOT) == [] and bench.bus.ping(1) is None
    bench.wait(0.8)
    assert bench.read(1, reg.TORQUE_ENABLE) == 0


def test_overload_trips_after_two_seconds_and_releases_when_the_demand_drops(rig):
    bench = rig("pendulum?blocked=1&r28=511")
    bench.write(1, reg.GOAL_POSITION, 2600)
    bench.wait(1.9)
    assert bench.bus.ping(1) == 0
    bench.wait(0.3)
    assert [bench.read(1, r) for r in (reg.STATUS, reg.PRESENT_LOAD, reg.TORQUE_ENABLE)] == [Status.OVERLOAD, -200, 1]
    bench.write(1, reg.GOAL_POSITION, 2048)
    bench.wait(0.3)
    assert bench.bus.ping(1) == 0


def test_a_joint_blocked_under_the_overload_trip_cooks(rig):
    bench = rig("pendulum?blocked=1&heating=20")
    bench.write(1, reg.GOAL_POSITION, 2048 + round(math.radians(14) / RADIANS_PER_COUNT))
    bench.wait(3)
    assert bench.read(1, reg.PRESENT_LOAD) == approx(-650, abs=20) and bench.bus.ping(1) == 0
    bench.wait(6)
    assert bench.read(1, reg.PRESENT_TEMPERATURE) > 60


def test_overcurrent_turns_torque_off_and_a_goal_rearms_it(rig):
    bench = rig("pendulum?blocked=1&r36=100")
    bench.write(1, reg.GOAL_POSITION, 2600)
    bench.wait(2.3)
    assert (bench.bus.ping(1), bench.read(1, reg.TORQUE_ENABLE)) == (Status.CURRENT, 0)
    bench.write(1, reg.GOAL_POSITION, 2600)
    bench.wait(0.2)
    assert (bench.bus.ping(1), bench.read(1, reg.TORQUE_ENABLE)) == (0, 1)


def test_heat_cuts_the_duty_until_five_degrees_below_the_limit(rig):
    bench = rig("pendulum?temperature=72")
    bench.write(1, reg.GOAL_POSITION, 2600)
    for temperature, status in ((72, Status.TEMPERATURE), (67, Status.TEMPERATURE), (64, 0)):
        bench.emulator.inject(f"temperature={temperature}")
        bench.wait(0.1)
        assert (bench.bus.ping(1), bench.read(1, reg.PRESENT_LOAD) == 0) == (status, bool(status))


@pytest.mark.parametrize(("url", "status"), [("open-duck?supply=8.4", 1), ("so101?supply=5", 0), ("so101", 0)])
def test_a_full_pack_raises_the_voltage_flag_but_keeps_its_torque(rig, url, status):
    robot = rig(f"{url}{'&' if '?' in url else '?'}torque=1")
    robot.wait(0.3)
    assert {robot.bus.ping(servo) for servo in robot.emulator.robot.ids} == {status}
    assert all(robot.emulator.truth().powered) and not robot.emulator.truth().fell


def test_the_supply_sags_under_load_and_a_weak_one_browns_out(rig):
    for url, browns_out in (("so101?supply=5", False), ("so101?scenario=weak-supply", True)):
        arm = rig(f"{url}&blocked=1")
        arm.bus.sync_write([1, 5], reg.GOAL_POSITION, [3000, 3000])
        arm.wait(0.5)
        assert arm.read(1, reg.TORQUE_ENABLE) == (not browns_out)
        assert browns_out or 35 < arm.read(1, reg.PRESENT_VOLTAGE) < 45


def test_the_audit_sees_a_goal_after_torque_off(rig):
    bench = rig("pendulum?torque=1")
    bench.write(1, reg.TORQUE_ENABLE, 0)
    bench.write(1, reg.GOAL_POSITION, 2048)
    assert bench.emulator.truth().goals_after_torque_off == 1
    assert [event.kind for event in bench.emulator.audit.events][-3:] == ["goal", "goal_after_torque_off", "torque_on"]
