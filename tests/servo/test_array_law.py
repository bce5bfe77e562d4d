import numpy as np
import pytest

from robot_bridge.physics.scene import scene_spec
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.profile.profile import assumed_profile
from robot_bridge.profile.robot_params import random_params, typical_params
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT
from robot_bridge.servo import array_law, law
from tools.trainer_step import follow


def test_its_constants_are_the_compiled_laws():
    ours = array_law.COUNT, array_law.CREEP_SPEED, array_law.SETPOINT_TICK, array_law.STOPPING_TICKS, array_law.D_WINDOW
    assert ours == pytest.approx(
        (RADIANS_PER_COUNT, law.CREEP_SPEED, law.FIRMWARE_TICK, law.STOPPING_TICKS, law.SPEED_WINDOW)
    )


def test_its_motor_is_the_compiled_laws():
    p, d, startup, stiffness, droop, limit = 16, 32, 0.016, 14.0, 0.2, 1.9
    per_radian = law.DUTY_PER_RADIAN * p
    params = {"lead": d / p / 2, "derivative_gain": 1, "startup": startup / per_radian, "duty_per_radian": per_radian}
    params |= {"stiffness": stiffness, "duty_droop": droop, "torque_limit": limit}
    for error, change in np.random.default_rng(0).normal(size=(60, 2)) * np.geomspace(1e-4, 0.5, 60)[:, None]:
        duty = law.with_startup(law.feedback_duty(error, change, p, d), startup, p)
        expected = law.motor_torque(duty, 1.0, stiffness / per_radian, droop, limit)
        assert array_law.motor_torque(np, params, error, change) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("stall", [0.0, 1.9])
def test_its_stall_loss_is_the_compiled_laws(stall):
    for torque, back_emf in np.random.default_rng(0).normal(0, (3, 1), (60, 2)):
        expected = law.stall_loss(torque, back_emf, 0.2, stall)
        assert array_law.stall_loss(np, torque, back_emf, 0.2, stall) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("acceleration", [0, 7.7, 39])
def test_setpoint_is_the_servo_laws(acceleration):
    ours = theirs = 0.0, 0.0
    for goal in np.repeat(np.random.default_rng(0).uniform(-1, 1, 8), 250):
        ours = law.advance_setpoint(*ours, goal, 5.0, acceleration, 0.001)
        theirs = array_law.advance_setpoint(np, *theirs, goal, 5.0, acceleration, 0.001)
        assert abs(ours[0] - theirs[0]) < 1e-6


@pytest.mark.parametrize("robot", ["so101", "open-duck"])
@pytest.mark.parametrize(("dt", "degrees"), [(0.002, 0.15), (0.005, 0.4)])  # The law itself steps by 2 ms.
def test_a_robot_moves_as_under_the_compiled_law_and_not_without_it(robot, dt, degrees):
    # Real arms have about this much load-dependent friction.
    params = random_params(typical_params(load_robot(robot)), 1).changed("load_friction", 0.5).changed("backlash", 0)
    params = params.changed("torque_bias", -0.08).changed("breakaway_time", 1.0).changed("feedback_lag", 0.005)
    profile = assumed_profile(params)
    home = params.robot.home
    goals = home + np.repeat(np.random.default_rng(0).uniform(-0.3, 0.3, (10, len(home))), 100, axis=0)
    sim = VectorSim(
        scene_spec(params.robot, "free"), [params.changed("delay", profile.loop_latency.value, "add")], quantised=False
    )
    truth = sim.follow(goals[:, None], np.ones_like(goals[:, None], bool))[::5, 0]

    def error(lines):
        path = follow(profile, home, goals[(np.arange(round(2 / dt)) * dt / 0.002 + 0.1).astype(int)], dt, lines)
        return np.degrees(np.sqrt(np.mean((path[:: round(0.01 / dt)] - truth) ** 2)))

    assert error(lines=True) < degrees
    assert error(lines=False) > 4 * error(lines=True)
