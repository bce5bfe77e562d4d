import logging

import numpy as np
import pytest
from pytest import approx

from robot_bridge.calibration.model import Calibration, Sweep
from robot_bridge.calibration.stored import StoredCalibration
from robot_bridge.profile.profile import MeasuredZero, assumed_profile
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.profile.zeros import as_run, under_calibration, with_measured_zeros
from robot_bridge.robot.description import load_robot

ARM = load_robot("so101")
LIFT, ELBOW = 1, 2


def calibrated(**sweeps):
    usual = zip(ARM.joint_names, Calibration.typical(ARM).sweeps, strict=True)
    return Calibration.from_sweeps(ARM, [sweeps.get(joint, sweep) for joint, sweep in usual], "a test")


SHORT = calibrated(shoulder_lift=Sweep(40, 1100, 3237), elbow_flex=Sweep(-7, 1272, 3157))


def measured(calibration, **offsets):
    params = typical_params(ARM)
    for joint, offset in offsets.items():
        params = params.changed("zero_offset", offset, target=joint)
    zeros = {joint: MeasuredZero(offset=offset, bound=0.04) for joint, offset in offsets.items()}
    return assumed_profile(params).model_copy(update={"calibration": StoredCalibration.of(calibration), "zeros": zeros})


PROFILE = measured(SHORT, shoulder_lift=-0.18, elbow_flex=-0.25)


def test_measured_zeros_correct_the_angles_and_narrow_the_bounds_once(caplog):
    with caplog.at_level(logging.INFO):
        corrected = with_measured_zeros(SHORT, PROFILE)
    at_true_zero = SHORT.to_counts(np.array([0, -0.18, -0.25, 0, 0, 0]))
    assert corrected.to_radians(at_true_zero) == approx(0, abs=0.002)
    assert corrected.zero_bounds == approx([0, 0.04, 0.04, 0, np.pi, 0])
    assert "elbow_flex reads -14.3° (±2.3°)" in caplog.text
    assert with_measured_zeros(corrected, PROFILE).zero == approx(corrected.zero)


@pytest.mark.parametrize("sweep", [Sweep(-7, 939, 3157), Sweep(90, 1272, 3157)])
def test_a_joint_that_was_calibrated_again_keeps_its_new_zero(sweep, caplog):
    now = calibrated(shoulder_lift=SHORT.sweeps[LIFT], elbow_flex=sweep)
    corrected = with_measured_zeros(now, PROFILE)
    assert corrected.zero_corrections == approx([0, -0.18, 0, 0, 0, 0])
    assert corrected.zero_bounds[ELBOW] == now.zero_bounds[ELBOW]
    assert "zeros for elbow_flex are not used" in caplog.text
    assert under_calibration(PROFILE, corrected).params().servos["zero_offset"] == approx(0)


@pytest.mark.parametrize(("offset", "correction", "bound"), [(0.02, 0, 0), (0.2, 0.2, 0.04)])
def test_a_full_sweep_keeps_its_reach_unless_gravity_shows_that_its_horn_has_slipped(offset, correction, bound):
    full = calibrated()
    corrected = with_measured_zeros(full, measured(full, elbow_flex=offset))
    assert (corrected.zero_corrections[ELBOW], corrected.zero_bounds[ELBOW]) == approx((correction, bound))


def test_a_profile_without_measured_zeros_changes_nothing():
    assert with_measured_zeros(SHORT, assumed_profile(typical_params(ARM))) is SHORT


def test_no_zero_error_counts_twice_in_simulation():
    assert under_calibration(PROFILE, SHORT).params().value("zero_offset", "elbow_flex") == -0.25
    running = as_run(PROFILE)
    assert running.params().servos["zero_offset"] == approx(0)
    assert running.calibration == StoredCalibration.of(with_measured_zeros(SHORT, PROFILE))
    assert as_run(running) == running
