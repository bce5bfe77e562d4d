from dataclasses import replace

import numpy as np
import pytest

from robot_bridge.calibration.model import Calibration
from robot_bridge.motion.blocking import BlockDetector
from robot_bridge.motion.limiter import Limiter
from robot_bridge.motion.servo_batch import ServoBatch
from robot_bridge.robot.description import load_robot

ARM = load_robot("so101")


@pytest.mark.parametrize(("lift_bound", "is_blocked"), [(0.0, True), (0.4, False)])
def test_an_arm_that_may_reach_further_than_it_reads_may_need_more_duty(lift_bound, is_blocked):
    calibration = replace(Calibration.typical(ARM), zero_bounds=lift_bound * np.eye(6)[1])
    detector = BlockDetector(Limiter(calibration, servos=ServoBatch(ARM, voltage=5)))
    nearly_upright, lifting = np.array([[0, 0.15, -1.4, 0, 0, 0]]), -0.55 * np.eye(6)[[1]]
    found = [detector.blocked(nearly_upright, lifting, 0.02)[0, 1] for _ in range(50)]
    assert any(found) == is_blocked
