"""The generated files. Playground's runs whole here, and trainers/ runs each in its own framework's environment."""

import ast
import inspect
import json
import math
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

from robot_bridge import api
from robot_bridge.export.range_rows import trainer_ranges
from robot_bridge.export.trainers import read_exported, render_trainer
from robot_bridge.frames.frame import Frame
from robot_bridge.frames.known import KNOWN_FRAMES
from robot_bridge.frames.match import match_model
from robot_bridge.physics.scene import scene_spec
from robot_bridge.profile.profile import assumed_profile, load_profile
from robot_bridge.profile.sampling import sample
from robot_bridge.robot.description import load_robot
from robot_bridge.servo import array_law
from tests.frames.disguise import disguised, random_frame
from tools.trainer_step import follow


def tables(profile, model=None, ranges=None):
    """The part of every trainer's file that holds its figures, with NumPy in place of JAX or PyTorch."""
    text, _ = render_trainer(profile, "isaaclab", model, ranges)
    names = {"math": math, "np": np, "xp": np, "ndtr": ndtr, "constant": lambda values, like: np.asarray(values)}
    exec(text[text.index("ROBOT = ") : text.index("# The servo law.")], names)
    return SimpleNamespace(**names)


@pytest.mark.slow
def test_whole_playground_files_step_as_the_law_does_and_convert_their_model(profiles, tmp_path):
    """In a process of its own, since JAX's threads would outlive the test."""
    pendulum, arm, rng = load_profile(profiles["pendulum"]), load_robot("so101"), np.random.default_rng(0)
    theirs, configured, steps = tmp_path / "theirs.xml", tmp_path / "configured.mjb", 150
    theirs.write_text(disguised(arm, random_frame(arm, rng), rng))
    arguments = [api.export(pendulum, "playground", out=tmp_path).out, pendulum.description().mjcf, str(steps)]
    arguments += [
        api.export(profiles["so101"], "playground", model=theirs, out=tmp_path / "arm").out,
        theirs,
        configured,
    ]
    script = Path(__file__).parent / "trainers/scripts/whole_playground_file.py"
    quick = os.environ | {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    done = subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True, env=quick)
    assert done.returncode == 0, done.stderr[-3000:]

    expected = follow(pendulum, np.zeros(1), np.ones((steps + 1, 1)), 0.002)[-1]
    assert 0.3 < expected[0] < 1.1
    assert_allclose(json.loads(done.stdout.splitlines()[-1]), expected, atol=0.002)
    model = mujoco.MjModel.from_binary_path(str(configured))
    assert match_model(model, arm).frame.has_our_joints
    assert_allclose([model.key_qpos[0], model.key_ctrl[0]], 0.1, atol=1e-4)
    assert_allclose(model.jnt_range, arm.limits, atol=1e-4)


def test_file_refuses_a_model_whose_limits_betray_other_zeros(profiles):
    servos = tables(load_profile(profiles["so101"]))
    for joint, limits in zip(servos.JOINTS, KNOWN_FRAMES["so101-usd"].ranges, strict=True):
        servos.require_frame(joint, *limits)
    for other in ("so101-old", "so100-urdf"):
        with pytest.raises(ValueError, match="their zeros may differ"):
            servos.require_frame("shoulder_lift", *KNOWN_FRAMES[other].ranges[1])


def test_isaac_lab_file_takes_the_models_directions(profiles):
    profile = assumed_profile(load_profile(profiles["so101"]).params().changed("torque_bias", 0.05))
    frame = Frame(directions={"shoulder_pan": -1}, zeros={"shoulder_lift": -1.8})
    xml = disguised(profile.description(), frame, np.random.default_rng(0))
    servos = tables(profile, mujoco.MjModel.from_xml_string(xml))
    assert_allclose(servos.CENTRE["torque_bias"], [-0.05, *[0.05] * 5])
    assert Frame(**servos.FRAME) == frame


def test_draws_match_the_ranges_and_their_correlation(profiles):
    servos = tables(load_profile(profiles["so101"]))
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
    assert inspect.getsource(array_law.advance_servos) in result.text
    joints = load_profile(profiles[robot]).joints
    rows = [
        entry
        for entry in read_exported(tmp_path / "servos.py").ranges.forms[result.form]
        if entry.parameter == "damping"
    ]
    assert {row.target: row.centre for row in rows} == pytest.approx(
        {j: joints[j]["damping"].value for j in joints}, 1e-5
    )


def test_names_in_a_users_model_stay_text(profiles, tmp_path):
    spec, name = scene_spec(load_profile(profiles["pendulum"]).description()), '"); raise SystemExit #\\'
    spec.joints[0].parent.name = name
    (tmp_path / "m.xml").write_text(spec.to_xml())
    servos = tables(load_profile(profiles["pendulum"]), mujoco.MjModel.from_xml_path(str(tmp_path / "m.xml")))
    assert list(servos.LINKS.values()) == [(name,)]
