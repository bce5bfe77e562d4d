import re
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from robot_bridge.bus import registers as reg
from robot_bridge.calibration.lookup import find_calibration
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.emulator.options import Build, Conditions, Events, JointCalibration, ServoConditions
from robot_bridge.emulator.scenarios import SCENARIOS
from robot_bridge.errors import InputError
from robot_bridge.files import shipped
from robot_bridge.outputs import write_result
from robot_bridge.profile.profile import assumed_profile


def calibration_of(rig):
    return find_calibration(rig.bus, rig.emulator.robot, None, rig.connection.joint_offsets)


def readings(rig):
    return calibration_of(rig).to_radians(np.array(rig.bus.read_all(rig.emulator.robot.ids, reg.PRESENT_POSITION)))


def test_the_arm_is_as_lerobot_leaves_it(rig):
    arm = rig("so101")
    ids, robot = arm.emulator.robot.ids, arm.emulator.robot
    assert arm.bus.read_all(ids, reg.LOCK) == arm.bus.read_all(ids, reg.TORQUE_ENABLE) == [0] * 6
    assert arm.bus.read_all(ids, reg.MAX_TORQUE_LIMIT) == [1000] * 5 + [500]
    before = readings(arm)
    arm.wait(2)
    assert readings(arm) == approx(before, abs=0.01) and before == approx(robot.rest, abs=0.06)
    assert before[1] < robot.limits[1, 0]
    assert np.abs(before - arm.emulator.truth().angles).max() > 0.005


@pytest.mark.parametrize("url", ["so101?seed=4", "open-duck?offsets=1&seed=2", "pendulum?angle=0.05"])
def test_readings_are_the_true_angles_plus_the_zero_errors(rig, url):
    robot = rig(f"{url}&backlash=0")
    expected = robot.emulator.truth().angles + robot.emulator.params.servos["zero_offset"]
    assert readings(robot) == approx(expected, abs=0.002)


def test_a_limp_arm_falls_onto_the_table(rig):
    arm = rig("so101")
    arm.emulator.move_by_hand([0, -1, 0, 0, 0, 0])
    arm.emulator.move_by_hand([0, 0.2, 0, 0, 0, 0])
    assert arm.emulator.truth().table_hits == 0
    arm.wait(1)
    assert arm.emulator.truth().table_hits == 1


@pytest.mark.parametrize(
    ("settings", "servo", "goal", "reached"),
    [("scenario=wrist-stops", 5, 4095, 3981), ("5.stops=1900:2300", 5, 0, 1900)],
)
def test_hard_stops_hold_against_a_goal(rig, settings, servo, goal, reached):
    arm = rig(f"so101?{settings}")
    arm.write(servo, reg.GOAL_POSITION, goal)
    arm.wait(1.5)
    assert arm.read(servo, reg.PRESENT_POSITION) == approx(reached, abs=8)


def test_an_object_goes_into_the_gripper_once_it_opens(rig):
    arm = rig("so101?scenario=gripping")
    for goal in (reg.MAX_POSITION_LIMIT, reg.MIN_POSITION_LIMIT):
        arm.write(6, reg.GOAL_POSITION, arm.read(6, goal))
        arm.wait(1)
    assert arm.angle(6) == approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    ("settings", "falls"), [("", False), ("r21=2", True), ("torque=0", True), ("shove=1.5@1", True), ("lying=1", True)]
)
def test_the_duck_stands_only_on_firm_servos(rig, settings, falls):
    duck = rig(f"open-duck?{settings}")
    duck.wait(6)
    assert duck.emulator.truth().fell == falls


def test_seeds_and_parameters_choose_the_unit():
    plain, again, other = (Emulator.from_url(f"sim://so101?seed={seed}").params for seed in (1, 1, 2))
    assert plain.value("friction") == again.value("friction") != other.value("friction")
    emulator = Emulator.from_url("sim://SO-101?seed=1&torque_limit=1.86&Elbow_Flex.friction=0.3&payload=0.04")
    assert emulator.body.sim.servos["torque_limit"][0] == approx(1.86)
    assert list(emulator.body.sim.servos["friction"][0] == 0.3) == [False, False, True, False, False, False]
    assert emulator.params.world["payload"] == 0.04


def test_a_profile_and_a_toml_file_describe_the_robot(tmp_path):
    unit = Emulator.from_url("sim://pendulum?seed=5").params
    profile = write_result(tmp_path / "my bench.json", assumed_profile(unit))
    twin = Emulator.from_url(f"sim://{shipped('sim', 'pendulum.toml')}?profile={profile}")
    assert twin.params.value("damping") == unit.value("damping")
    with pytest.raises(InputError, match="profile of the Pendulum bench"):
        Emulator.from_url(f"sim://so101?profile={profile}")


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("so102", "unknown robot"),
        ("so101?torque_limt=2", "Did you mean torque_limit"),
        ("so101?seed", "has no value"),
        ("so101?seed=-1", "seed cannot be"),
        ("so101?loss=5", "less than or equal to 1"),
        ("so101?friction=nan", "friction cannot be"),
        ("so101?voltage=99@2", "from 0 to 30"),
        ("so101?voltage=5V", "no unit"),
        ("so101?knee.friction=1", "has no joint 'knee'"),
        ("so101?gripper.voltage=5", "whole robot"),
        ("so101?seed=1@2", "fixed"),
        ("so101?cut=1@3-2", "ends before"),
        ("so101?brownout=1@1-2", "happens once"),
        ("so101?baud=9600", "no servo runs at"),
        ("so101?r43=1", "no register starts"),
        ("so101?r21=300", "does not fit"),
        ("so101?stops=5:5", "stops cannot be"),
        ("so101?stand=1", "fixed to its table"),
        ("so101?imu=frozen", "has no IMU"),
        ("so101?variant=x", "unknown servo type"),
        ("so101?scenario=x", "unknown scenario"),
        ("open-duck?scenario=seam", "not for the Open Duck"),
        ("open-duck?stand=1&lying=1", "not both"),
    ],
)
def test_a_bad_url_is_explained(url, words):
    with pytest.raises(InputError, match=words):
        Emulator.from_url(f"sim://{url}")


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_scenario_runs(name):
    emulator = Emulator.from_url(f"sim://{SCENARIOS[name].robot or 'so101'}?scenario={name}")
    emulator.wait(0.2)
    assert np.isfinite(emulator.truth().angles).all()


def test_the_manual_names_every_setting_and_scenario():
    manual = (Path(__file__).parents[2] / "docs" / "emulator.md").read_text()
    documented = set(re.findall(r"`(?:J\.)?([\w-]+)[=`]", manual))
    schemas = Build, JointCalibration, Conditions, ServoConditions, Events
    options = {name for schema in schemas for name in schema.model_fields}
    assert {*options, *SCENARIOS} - documented == set()


def test_waiters_are_called_through_a_wait_and_may_take_time_themselves():
    emulator, times = Emulator.from_url("sim://pendulum"), []

    def waiter():
        times.append(emulator.time)
        emulator.advance_to(emulator.time + 0.03)

    emulator.waiters.append(waiter)
    emulator.wait(0.11)
    assert times == approx([0.02, 0.07, 0.11])
