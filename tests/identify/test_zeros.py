from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx

from robot_bridge import api
from robot_bridge.calibration.model import Calibration
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.identify.excitation.duty import DutyEstimate
from robot_bridge.identify.excitation.plan import make_plan, plan_leans
from robot_bridge.identify.excitation.stances import Workspace
from robot_bridge.identify.fit.remarks import remarks
from robot_bridge.identify.fit.zero_frame import ZeroFrame
from robot_bridge.identify.zeros.model import GravityModel
from robot_bridge.logs.reader import read_recording
from robot_bridge.motion.guard import Guard, poses_along
from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.profile.profile import assumed_profile, load_profile
from robot_bridge.profile.ranges import load_ranges
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.robot.description import load_robot

ARM = load_robot("so101")
LIFT, ELBOW = 1, 2
SHORT_SWEEPS = (
    "sim://so101?seed=77&supply=5&payload=0.04&shoulder_lift.short_high=0.45&elbow_flex.short_low=0.7"
    "&wrist_flex.short_low=0.4&wrist_roll.held_at=1"
)


@pytest.fixture(scope="session")  # A worker that comes back to this module would make it again.
def arm(tmp_path_factory):
    """A 5 V arm, identified with zeros 13° and 20° off and a camera that nobody stated."""
    emulator, folder = Emulator.from_url(SHORT_SWEEPS), tmp_path_factory.mktemp("short")
    api.identify(emulator, out=folder)
    return SimpleNamespace(
        truth=emulator.truth(),
        params=emulator.params,
        folder=folder,
        profile=load_profile(folder / "profile.json"),
        log=read_recording(folder / "recording.mcap").log(),
    )


def test_identify_touches_nothing_and_says_how_far_off_the_zeros_are(arm):
    assert (arm.truth.table_hits, arm.truth.self_hits) == (0, 0)
    assert list(arm.profile.zeros) == ["shoulder_lift", "elbow_flex"]
    for (joint, zero), true in zip(arm.profile.zeros.items(), arm.truth.zero_errors[LIFT:], strict=False):
        assert abs(zero.offset - true) < zero.bound < abs(true) / 1.5
        assert arm.profile.joints[joint]["zero_offset"].value == approx(true, abs=0.05)
        assert f"zero of {joint} is off by {np.degrees(zero.offset):+.1f}°" in " ".join(arm.profile.remarks)


def test_the_fit_is_as_good_as_on_a_sound_arm_and_training_sees_the_corrected_zeros(arm):
    assert arm.profile.scores["law"].rms_deg < 0.3
    assert arm.profile.params().servos["stiffness"] == approx(arm.params.servos["stiffness"], rel=0.2)
    ranges = {(each.parameter, each.target): each for each in load_ranges(arm.folder / "ranges.json").forms["law"]}
    assert ranges["zero_offset", "elbow_flex"].centre == approx(0, abs=0.08)


def test_a_run_with_the_profile_goes_to_the_true_angles(arm):
    emulator, pose = Emulator.from_url(SHORT_SWEEPS), np.array([0, -0.3, -1.0, 0, 0, 0.3])
    with api.open_robot(emulator, profile=arm.profile, record=False) as robot:
        robot.reset(pose)
        errors = robot.step(pose).position - emulator.truth().angles
    assert errors[[LIFT, ELBOW]] == approx(0, abs=0.08)


def test_an_arm_that_leant_on_something_or_moved_one_way_only_shows_no_zeros(arm):
    log = arm.log
    propped = np.where(log.position[:, [LIFT]] > np.median(log.position[:, LIFT]), 0.2 * log.duty, log.duty)
    rising = np.gradient(log.goal[:, LIFT])[:, None] > 0
    assert ZeroFrame.of([replace(log, duty=propped)]).zeros == {}
    assert "shoulder_lift" not in ZeroFrame.of([replace(log, duty=np.where(rising, log.duty, np.nan))]).zeros


def test_logs_under_a_corrected_calibration_join_the_same_true_frame(arm):
    log, offsets = arm.log, np.array([0, 0.2, -0.3, 0, 0, 0])
    calibration = log.calibration.corrected(offsets, log.calibration.zero_bounds)
    later = replace(log, goal=log.goal - offsets, position=log.position - offsets, calibration=calibration, duty=None)
    first, second = ZeroFrame.of([later, log]).corrected([later, log])
    assert np.allclose(first.position, second.position, equal_nan=True)


def test_the_widest_accepted_bounds_leave_room_that_is_clear_whatever_the_zeros_are():
    bounds = np.radians([30, 29, 25, 32, 180, 0])
    calibration = replace(Calibration.typical(ARM), zero_bounds=bounds)
    duty = DutyEstimate(ARM, ARM.settings, "sts3215-7.4v", 5).with_zeros(np.zeros(6), bounds)
    workspace = Workspace(Guard(calibration, voltage=5), duty, 0.75 * ARM.limits)
    (leans,) = plan_leans(workspace, GravityModel(calibration, 0), ARM.rest).stretches
    rest = np.vstack([stretch.goals for stretch in make_plan(workspace, leans.goals[-1]).stretches])
    assert np.ptp(leans.goals, axis=0)[[LIFT, ELBOW]].min() > 0.5 and np.ptp(rest, axis=0).min() > 0.25
    errors = np.random.default_rng(0).choice([-1, 1], (12, 1, 6)) * bounds * [1, 1, 1, 1, 0.5, 1]
    true_poses = poses_along(np.vstack([leans.goals, rest]))[::8] - errors
    assert kinematics_of(ARM).tip_pose(true_poses)[0][..., 2].min() > 0.02


def test_play_above_the_rating_and_shaking_in_one_pose_are_both_reported(arm):
    profile = assumed_profile(typical_params(ARM).changed("backlash", 0.0175, target="elbow_flex"))
    (quiet,) = remarks(profile, [replace(arm.log, payload=None)])
    assert "elbow_flex has 1.0° of play" in quiet and "No shaking at rest was seen at P 16" in quiet

    position = arm.log.position.copy()
    position[:, 0] += 0.01 * np.sin(40 * arm.log.t) * (np.abs(arm.log.t - 100) < 20)
    play, shaking = remarks(profile, [replace(arm.log, payload=None, position=position)])
    assert "No shaking" not in play and "shoulder_pan shakes by 1.1° at rest at P 16" in shaking
