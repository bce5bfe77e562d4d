"""Arms as owners really have them."""

import math

import numpy as np
import pytest
from pytest import approx

from robot_bridge.bus import packets
from robot_bridge.bus import registers as reg
from robot_bridge.calibration.model import Sweep
from robot_bridge.emulator.hand_calibration import calibrate_by_hand
from robot_bridge.emulator.options import Build
from robot_bridge.files import shipped
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT

REAL_SPANS = 238, 209, 195, 207, 337, 132  # Degrees.


def span(sweep: Sweep) -> float:
    return math.degrees((sweep.range_max - sweep.range_min) * RADIANS_PER_COUNT)


def test_the_stops_are_a_real_arms_and_the_usual_sweeps_reach_them(rig):
    arm = rig("so101?wrist_roll.swept=1")
    ids = arm.emulator.robot.ids
    swept = np.subtract(arm.bus.read_all(ids, reg.MAX_POSITION_LIMIT), arm.bus.read_all(ids, reg.MIN_POSITION_LIMIT))
    assert np.degrees(np.ptp(arm.emulator.body.stops, axis=1)) == approx(REAL_SPANS, abs=0.01)
    assert np.degrees(swept * RADIANS_PER_COUNT) == approx(REAL_SPANS, abs=0.5)
    assert np.abs(arm.emulator.truth().zero_errors).max() < math.radians(1)


def test_a_short_sweep_moves_the_zero_by_half_and_an_unswept_roll_by_all(rig):
    settings = "zero_offset=0&2.short_low=0.2&3.short_high=0.3&4.short_low=0.1&4.short_high=0.1&5.held_at=1"
    errors = rig(f"so101?{settings}&6.short_low=0.1").emulator.truth().zero_errors
    assert errors == approx([0, -0.1, 0.15, 0, -1, -0.1], abs=0.002)


def test_owners_calibrations_are_of_every_kind():
    robot = load_robot("so101")
    arms = [calibrate_by_hand(robot, Build(calibration="owner", seed=seed), []) for seed in range(100)]
    shares = np.array([[span(joint.sweep) for joint in arm] for arm in arms]) / REAL_SPANS
    unusable = ((shares[:, :4] < 0.7) | (shares[:, :4] > 1.4)).any(axis=1)
    assert 30 <= unusable.sum() <= 50 and 55 <= (shares[:, 4] > 1.05).sum() <= 78
    assert shares[~unusable].min() == approx(5 / 6, abs=0.02)


def test_a_leader_keeps_its_factory_settings(rig):
    arm = rig("so101?leader=1")
    ids = arm.emulator.robot.ids
    assert arm.bus.read_all(ids, reg.MAX_VOLTAGE_LIMIT) == [120, 80, 120, 120, 120, 120]
    signature = reg.P_GAIN, reg.MAX_TORQUE_LIMIT, reg.PROTECTION_CURRENT, reg.OVERLOAD_TORQUE, reg.PRESENT_VOLTAGE
    assert [arm.read(6, register) for register in signature] == [32, 1000, 310, 80, 50]


@pytest.mark.parametrize(("address", "sizes"), [(56, [15]), (70, [1]), (71, [])])
def test_a_short_table_cuts_reads(rig, address, sizes):
    replies = rig("so101?registers=71").instruct(1, packets.Instruction.READ, address, 16)
    assert [len(reply.payload) for reply in replies] == sizes


def test_wheels_answer_in_velocity_mode(rig):
    assert rig("so101?wheels=3").bus.read_all(range(5, 10), reg.OPERATING_MODE) == [0, 0, 1, 1, 1]


def test_a_reversed_joints_count_falls_as_its_angle_rises(rig, tmp_path):
    text = shipped("sim", "so101.toml").read_text().replace("\nid = ", "\nreversed = true\nid = ")
    (tmp_path / "so101.xml").write_bytes(shipped("sim", "so101.xml").read_bytes())
    (tmp_path / "arm.toml").write_text(text)
    arm = rig(f"{tmp_path / 'arm.toml'}?zero_offset=0&2.short_low=0.2")
    assert arm.emulator.truth().zero_errors == approx([0, -0.1, 0, 0, 0, 0], abs=0.002)
    start = arm.read(5, reg.PRESENT_POSITION)
    arm.write(5, reg.GOAL_POSITION, start + 652)
    arm.wait(0.1)
    assert arm.read(5, reg.PRESENT_VELOCITY) > 0 > arm.read(5, reg.PRESENT_LOAD)
    arm.wait(1)
    assert arm.angle(5) == approx(-1, abs=0.03)
