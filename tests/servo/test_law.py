import numpy as np
import pytest
from pytest import approx

from robot_bridge.physics.scene import scene_spec
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT, ServoSettings
from robot_bridge.servo import law

BENCH = load_robot("pendulum")


def setpoints(goals, speed_limit, acceleration_limit):
    setpoint = speed = 0.0
    path = []
    for goal in goals:
        setpoint, speed = law.advance_setpoint(setpoint, speed, goal, speed_limit, acceleration_limit, 0.001)
        path.append(setpoint)
    return np.array(path)


@pytest.mark.parametrize(("distance", "acceleration", "seconds"), [(0.2, 40, 0.141), (2, 40, 0.525), (-1, 0, 0.2)])
def test_setpoint_takes_a_trapezoids_time(distance, acceleration, seconds):
    path = setpoints([distance] * 1000, 5.0, acceleration)
    assert np.argmax(np.abs(path - distance) < RADIANS_PER_COUNT) / 1000 == approx(seconds, abs=0.015)
    assert path[-1] == distance
    assert np.abs(np.diff(path)).max() <= 5.0 * 0.001 + 1e-9


def test_a_fast_setpoint_runs_past_a_goal_that_is_pulled_in():
    path = setpoints([2.0] * 200 + [0.75] * 600, 5.0, 40.0)
    assert path.max() > 0.95
    assert path[-1] == 0.75


def held(params, goal, settings=None):
    sim = VectorSim(scene_spec(BENCH, "free"), [params], quantised=False)
    sim.configure([settings or BENCH.settings[0]])
    sim.servos["goal"] = goal
    sim.step(1000)
    return sim


def test_droop_follows_stiffness_at_any_gain_and_supply():
    params = typical_params(BENCH)
    for name in ("friction", "load_friction", "drive_friction", "backlash", "duty_droop"):
        params = params.changed(name, 0)
    for p, voltage in ((16, 12), (8, 12), (16, 9)):
        settings = ServoSettings(p=p, d=0, acceleration=0, dead_zone=0, startup_duty=0)
        angle = held(params.changed("voltage", voltage), 1.5, settings).angles[0, 0]
        stiffness = params.value("stiffness") * p / 16 * voltage / 12
        assert stiffness * (1.5 - angle) == approx(0.5 * 9.81 * 0.15 * np.sin(angle), rel=0.01)


def test_a_stuck_joint_does_not_creep():
    sim = held(typical_params(BENCH), 1.0)
    before = sim.angles.copy()
    sim.step(5000)
    assert sim.angles == approx(before, abs=RADIANS_PER_COUNT / 2)


def test_torque_limit_caps_the_motor():
    sim = held(typical_params(BENCH).changed("torque_limit", 0.4), 1.5)
    assert sim.servos["torque"][0, 0] == approx(0.4)
    assert sim.angles[0, 0] < 0.8


def test_delay_shifts_the_response_by_parts_of_a_step():
    def response(delay):
        sim = VectorSim(scene_spec(BENCH, "free"), [typical_params(BENCH).changed("delay", delay)], quantised=False)
        return sim.follow(np.full((150, 1, 1), 0.5), np.ones((150, 1, 1)))[:, 0, 0]

    t = np.arange(150) * 0.002
    assert response(0.013) == approx(np.interp(t - 0.013, t, response(0)), abs=5e-4)
