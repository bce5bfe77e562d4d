"""The generated files' shared part, run on NumPy. trainers/ runs the whole files in the real frameworks."""

import ast
from unittest.mock import MagicMock

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from robot_bridge import api
from robot_bridge.export.trainers import read_exported, render_trainer, trainer_ranges
from robot_bridge.physics.plants import Plants
from robot_bridge.physics.scene import scene_spec
from robot_bridge.profile.profile import assumed_profile, load_profile
from robot_bridge.profile.sampling import sample
from robot_bridge.servo import law
from tools.trainer_step import follow, on_numpy


@pytest.fixture(scope="module")
def servos(profiles):
    return on_numpy(load_profile(profiles["so101"]))


@pytest.mark.parametrize("acceleration", [0, 7.7, 39])
def test_setpoint_is_the_servo_laws(servos, acceleration):
    ours = theirs = 0.0, 0.0
    for goal in np.repeat(np.random.default_rng(0).uniform(-1, 1, 8), 250):
        ours = law.advance_setpoint(*ours, goal, 5.0, acceleration, 0.001)
        theirs = servos.advance_setpoint(*theirs, goal, 5.0, acceleration, 0.001)
        assert abs(ours[0] - theirs[0]) < 1e-6


@pytest.mark.parametrize("robot", ["so101", "open-duck"])
@pytest.mark.parametrize(("dt", "degrees"), [(0.002, 0.15), (0.005, 0.4)])  # The law itself steps by 2 ms.
def test_step_lines_follow_the_servo_law_and_are_needed(profiles, robot, dt, degrees):
    # Real arms have about this much load-dependent friction.
    unit = load_profile(profiles[robot]).unit().changed("load_friction", 0.5).changed("backlash", 0)
    unit = unit.changed("torque_bias", -0.08)
    profile = assumed_profile(unit)
    home = unit.robot.home
    goals = home + np.repeat(np.random.default_rng(0).uniform(-0.3, 0.3, (10, len(home))), 100, axis=0)
    plants = Plants(
        scene_spec(unit.robot, "free"), [unit.changed("delay", profile.loop_latency.value, "add")], quantised=False
    )
    truth = plants.follow(goals[:, None], np.ones_like(goals[:, None], bool))[::5, 0]

    def error(lines):
        path = follow(profile, home, goals[(np.arange(round(2 / dt)) * dt / 0.002 + 0.1).astype(int)], dt, lines)
        return np.degrees(np.sqrt(np.mean((path[:: round(0.01 / dt)] - truth) ** 2)))

    assert error(lines=True) < degrees
    assert error(lines=False) > 4 * error(lines=True)


def test_draws_match_the_ranges_and_their_correlation(profiles, servos):
    ranges = trainer_ranges(load_profile(profiles["so101"]))
    drawn = servos.draw(np.random.default_rng(0).standard_normal((4000, servos.NORMALS)))
    expected = sample(ranges, 4000)
    for parameter in ("stiffness", "torque_limit", "delay", "acceleration_limit", "payload"):
        columns = expected[:, [entry.parameter == parameter for entry in ranges]]
        assert_allclose(*(np.quantile(one, [0.1, 0.5, 0.9], axis=0) for one in (drawn[parameter], columns)), 0.03, 4e-4)
    assert np.corrcoef(drawn["stiffness"][:, 0], drawn["torque_limit"][:, 3])[0, 1] > 0.1


@pytest.mark.parametrize("trainer", ["playground", "mjlab", "isaaclab"])
@pytest.mark.parametrize("robot", ["so101", "open-duck", "pendulum"])
def test_file_stands_alone_and_holds_the_full_laws_values(profiles, tmp_path, trainer, robot):
    result = api.export(profiles[robot], trainer, out=tmp_path / "servos.py")
    tree = ast.parse((tmp_path / "servos.py").read_text())
    assert "robot_bridge" not in "".join(
        ast.unparse(n) for n in ast.walk(tree) if isinstance(n, ast.Import | ast.ImportFrom)
    )
    joints = load_profile(profiles[robot]).joints
    rows = [entry for entry in read_exported(tmp_path / "servos.py").forms[result.form] if entry.parameter == "damping"]
    assert {row.target: row.centre for row in rows} == pytest.approx(
        {j: joints[j]["damping"].value for j in joints}, 1e-5
    )


def test_names_in_a_users_model_stay_text(profiles, tmp_path):
    spec, name = scene_spec(load_profile(profiles["pendulum"]).description()), '"); raise SystemExit #\\'
    spec.joints[0].parent.name = name
    (tmp_path / "m.xml").write_text(spec.to_xml())
    servos = on_numpy(load_profile(profiles["pendulum"]), mujoco.MjModel.from_xml_path(str(tmp_path / "m.xml")))
    assert list(servos.LINKS.values()) == [(name,)]


@pytest.mark.parametrize("trainer", ["mjlab", "isaaclab"])
def test_goals_are_held_to_the_joint_limits_before_the_zero_error(profiles, trainer):
    tree = ast.parse(render_trainer(load_profile(profiles["pendulum"]), trainer, None))
    names = {"xp": np}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name in ("_held", "apply_actions"):
            exec(ast.unparse(node), names)
    goals, limits, zero = np.array([[3, 0.5, -3]]), np.tile([-1.0, 2.0], (1, 3, 1)), np.full((1, 3), 0.25)
    term = MagicMock(processed_actions=goals, _processed_actions=goals, target_ids=slice(3), _joint_ids=slice(3))
    term._entity.data.joint_pos_limits = term._asset.data.joint_pos_limits.torch = limits
    term._entity.data.encoder_bias, term.servos.drawn = zero, {"zero_offset": zero}
    names["apply_actions"](term)
    assert_allclose(term.servos.control.call_args.args[0], [[1.75, 0.25, -1.25]])
