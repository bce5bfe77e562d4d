from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from robot_bridge.export.actuators import model_spec
from robot_bridge.logs.log import Log, PendulumLoad
from robot_bridge.physics.replay import replay_logs, replay_mjcf
from robot_bridge.physics.scene import scene_spec
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.profile.profile import assumed_profile
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT, ServoSettings
from robot_bridge.servo import law
from tools.bench_servo_types import BARE, TRACKING, tracking_errors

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


@pytest.mark.parametrize(
    ("variant", "voltage", "published"),
    [("sts3215-12v", 12, 2.94), ("sts3215-7.4v", 7.4, 1.91), ("sts3215-7.4v", 6, 1.62), ("sts3250", 12, 4.9)],
)
def test_a_servo_lifts_its_published_stall_torque_in_the_law_and_in_an_mjcf(variant, voltage, published):
    params = replace(typical_params(BENCH, variant, voltage), bench_load=PendulumLoad(0.01, 2 * published))
    profile, t = assumed_profile(params), np.arange(0, 4, 0.02)
    goal = np.minimum(t / 2, 1.5)[:, None]
    log = Log("", "", BENCH, t, t, goal, 0 * goal, params.settings, load=params.bench_load)
    for (angles,) in (replay_logs([params], [log]), replay_mjcf(model_spec(profile, "mjcf", "free"), [log], params)):
        assert 2 * published * np.sin(angles[-1, 0]) == approx(published, rel=0.1)


def test_the_stall_torque_costs_no_top_speed():
    params = replace(typical_params(BENCH), bench_load=BARE).changed("speed_limit", 50)
    profile, t = assumed_profile(params), np.arange(0, 0.42, 0.02)
    log = Log("", "", BENCH, t, t, np.full((21, 1), 2.9), np.zeros((21, 1)), params.settings, load=BARE)
    runs = replay_logs([params.changed("stall_torque", 0), params], [log] * 2)
    runs += replay_mjcf(model_spec(profile, "mjcf", "free"), [log], params)
    unlimited, *limited = (angles[-1, 0] - angles[-6, 0] for angles in runs)
    assert limited == approx([unlimited] * 2, rel=0.06)


@pytest.mark.parametrize(("variant", "load"), TRACKING)
def test_the_unfitted_types_track_as_published(variant, load):
    assert np.abs(tracking_errors(typical_params(BENCH, variant, 7.4), load)).mean() < 0.06


def test_delay_shifts_the_response_by_parts_of_a_step():
    def response(delay):
        sim = VectorSim(scene_spec(BENCH, "free"), [typical_params(BENCH).changed("delay", delay)], quantised=False)
        return sim.follow(np.full((150, 1, 1), 0.5), np.ones((150, 1, 1)))[:, 0, 0]

    t = np.arange(150) * 0.002
    assert response(0.013) == approx(np.interp(t - 0.013, t, response(0)), abs=5e-4)
