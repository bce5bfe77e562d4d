"""Exports in the real frameworks, each under its own Python. tools/trainer_environments.py makes those."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from robot_bridge import api
from robot_bridge.export.trainers import read_exported
from robot_bridge.profile.profile import load_profile

SCRIPTS = Path(__file__).parent / "scripts"
FOLDER = os.environ.get("ROBOT_BRIDGE_TRAINERS")
pytestmark = pytest.mark.skipif(not FOLDER, reason="ROBOT_BRIDGE_TRAINERS is not set")


def python(environment):
    return Path(FOLDER, environment, "bin/python")


def run(environment, script, *arguments, folder):
    """The JSON on the script's last line. It can import the export in `folder`."""
    command = [python(environment), SCRIPTS / script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(folder)})
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


def assert_spans_its_range(servos, parameter, drawn):
    rows = [entry for entry in read_exported(servos).ranges.forms["law"] if entry.parameter == parameter]
    low, high = np.array([(row.low, row.high) for row in rows]).T
    assert ((low - 1e-5 <= drawn) & (drawn <= high + 1e-5)).all(), parameter
    assert (np.ptp(drawn, axis=0) > 0).all(), parameter


@pytest.mark.parametrize("robot", ["so101", "open-duck"])
def test_portable_form_runs_in_mujoco_3_3(profiles, upstream, tmp_path, robot):
    out = api.export(profiles[robot], "mjcf", model=upstream[robot], out=tmp_path, portable=True).out
    result = run("mujoco33", "load_model.py", out, folder=tmp_path)
    joints = load_profile(profiles[robot]).estimates("portable")
    assert result["version"].startswith("3.3.")
    assert_allclose(result["stiffness"], [joint["stiffness"].value for joint in joints.values()], 1e-6)
    assert result["largest_error"] < 0.2


@pytest.mark.parametrize("robot", ["so101", "open-duck"])
def test_mujoco_file_runs_in_mujoco_3_3(profiles, upstream, tmp_path, robot):
    servos = Path(api.export(profiles[robot], "mujoco", model=upstream[robot], out=tmp_path / "servos.py").out)
    home = json.dumps(load_profile(profiles[robot]).description().home.tolist())
    result = run("mujoco33", "step_mujoco_file.py", upstream[robot], home, folder=tmp_path)
    assert result["version"].startswith("3.3.") and ("gyro" in result["sensors"]) == (robot == "open-duck")
    assert_spans_its_range(servos, "stiffness", np.array(result["stiffness"]))
    assert_allclose(result["turned"], 0.4, atol=0.05)


def test_mjx_ignores_actuator_delay(tmp_path):
    result = run("mjx", "mjx_delay.py", folder=tmp_path)
    assert result["mujoco"] == 0 < result["mjx"]


def test_playground_file_steps_upstreams_duck_under_vmap(profiles, upstream, tmp_path):
    servos = Path(api.export(profiles["open-duck"], "playground", out=tmp_path / "servos.py").out)
    result = run("mjx", "step_playground.py", upstream["open-duck"], folder=tmp_path)
    for parameter in ("stiffness", "torque_limit", "delay", "floor_friction", "slope", "com_y", "push"):
        assert_spans_its_range(servos, parameter, np.array(result[parameter]))
    assert min(result["height"]) > 0.12 and min(result["noise"]) > 0
    assert_allclose(np.arcsin(result["upright"])[:, :1], result["imu_pitch"], atol=1e-5)
    assert_allclose(result["lagging"], np.minimum(np.ravel(result["imu_delay"]) / 0.02, 1), atol=1e-4)
    assert_allclose(result["head_yaw"], 0.5, atol=0.06)
    assert max(result["setpoint_after_one_tick"]) < 0.13
    assert result["delay_after_auto_reset"] != result["delay"]


def test_audit_of_the_playground_file_finds_nothing(profiles, upstream, tmp_path):
    servos = api.export(profiles["open-duck"], "playground", out=tmp_path).out
    result = api.audit(upstream["open-duck"], function=servos, profile=profiles["open-duck"], python=python("mjx"))
    assert result.findings == []


def test_audit_finds_the_ducks_faults_in_a_jax_function(upstream):
    findings = api.audit(upstream["open-duck"], function=SCRIPTS / "faulty_randomize.py", python=python("mjx")).findings
    assert {(one.code, one.parameter) for one in findings} >= {
        *[("no_effect", "geom_friction"), ("negative_mass", "mass"), ("massless_body", "mass")],
        *[("never_varied", name) for name in ("floor_friction", "torque_limit", "damping", "backlash")],
    }


@pytest.mark.parametrize(
    ("robot", "file"), [("so101", "so101_old_calib.xml"), ("open-duck", "open_duck_mini_v2_backlash.xml")]
)
def test_mjlab_file_builds_and_steps_an_environment(profiles, upstream, tmp_path, robot, file):
    model, description = upstream[robot].with_name(file), load_profile(profiles[robot]).description()
    servos = Path(api.export(profiles[robot], "mjlab", model=model, out=tmp_path / "servos.py").out)
    result = run("mjlab", "step_mjlab.py", model, json.dumps(description.home.tolist()), folder=tmp_path)
    assert_allclose(result["limits"], description.limits, atol=0.15)
    for parameter in ("stiffness", "torque_limit", "damping", "delay", "zero_offset"):
        assert_spans_its_range(servos, parameter, np.array(result[parameter]))
    if robot == "open-duck":
        assert_spans_its_range(servos, "com_y", np.array(result["com_y"]))
    assert_allclose(result["bias"], -np.array(result["stiffness"]))
    assert_allclose(result["mass_factor"], result["inertia_factor"], 1e-5)
    assert np.ptp(result["mass_factor"]) > 0
    assert_allclose(result["moved"], 0.3, atol=0.06)
    shown = api.inspect(tmp_path / "policy.onnx", rate=50)
    assert (shown.source, shown.runs_on) == ("mjlab's ONNX metadata", [robot])


@pytest.mark.parametrize(("robot", "back_end"), [("so101", "physx"), ("open-duck", "newton")])
def test_isaac_lab_file_moves_a_robot_under_the_published_classes(profiles, tmp_path, robot, back_end):
    servos = Path(api.export(profiles[robot], "isaaclab", out=tmp_path / "servos.py").out)
    description = load_profile(profiles[robot]).description()
    result = run("isaaclab", "check_isaaclab.py", description.mjcf, back_end, folder=tmp_path)
    for parameter in ("stiffness", "torque_limit", "damping"):
        assert_spans_its_range(servos, parameter, np.array(result[parameter]))
    assert_allclose(result["reading_error"], 0, atol=1e-6)
    if robot == "open-duck":
        assert_allclose(result["tilt_error"], 0, atol=0.02)
    assert max(result["early"]) < 0.1
    assert_allclose(result["settled"], 0.3, atol=0.04)
    assert_allclose(result["setpoint"], description.limits[0, 1], atol=1e-4)
    assert_allclose(result["at_limit"], description.limits[0, 1], atol=0.08)
    assert result["descriptor"] == ["joint_pos_rel", list(description.joint_names)]
