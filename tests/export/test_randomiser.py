import copy

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from robot_bridge import api
from robot_bridge.errors import InputError
from robot_bridge.export.randomiser import CHANGED_FIELDS, Randomiser
from robot_bridge.physics.mjcf_actuators import mjcf_params
from robot_bridge.physics.scene import scene_spec
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.profile.profile import load_profile
from robot_bridge.profile.ranges import Ranges
from robot_bridge.robot.description import load_robot


def exported(profile, tmp_path, **options):
    return mujoco.MjModel.from_xml_path(api.export(profile, "mjcf", out=tmp_path, **options).out)


def test_draws_never_compound(profiles, tmp_path):
    model = exported(profiles["open-duck"], tmp_path)
    nominal, randomiser = copy.copy(model), Randomiser(model, load_profile(profiles["open-duck"]))
    randomiser.apply(1)
    first = copy.copy(model)
    for seed in (2, 3, 4, 1):
        randomiser.apply(seed)
    for name in (*CHANGED_FIELDS, "dof_invweight0"):
        assert_array_equal(getattr(model, name), getattr(first, name))
    assert model.body_subtreemass[0] == pytest.approx(model.body_mass.sum()) != nominal.body_mass.sum()
    randomiser.restore()
    for name in CHANGED_FIELDS:
        assert_array_equal(getattr(model, name), getattr(nominal, name))


@pytest.mark.parametrize("portable", [False, True])
def test_draw_reaches_the_model_and_masses_are_drawn_once(profiles, tmp_path, portable):
    model = exported(profiles["so101"], tmp_path, portable=portable)
    nominal, randomiser = copy.copy(model), Randomiser(model, load_profile(profiles["so101"]))
    rng, masses = np.random.default_rng(0), set()
    for _ in range(20):
        draw = randomiser.apply(rng)
        masses.add(model.body("upper_arm").mass[0])
        assert_allclose([model.actuator_gainprm[:, 0], -model.actuator_biasprm[:, 1]], [draw.joints["stiffness"]] * 2)
        assert_allclose(model.actuator_forcerange[:, 1], draw.joints["torque_limit"])
        assert_allclose(model.qpos0, draw.joints["zero_offset"])
        assert_allclose(
            model.body_inertia[1:, 0] / nominal.body_inertia[1:, 0], model.body_mass[1:] / nominal.body_mass[1:]
        )
        lag = draw.joints["delay"] + draw.world["loop_latency"]
        assert_allclose([model.actuator_delay, draw.extra_delay], [0 * lag, lag] if portable else [lag, 0 * lag])
    assert len(masses) == 1


def test_a_draw_is_written_as_the_simulator_writes_it():
    robot = load_robot("so101")  # Its stock actuators have a kv.
    values = {"stiffness": 20.0, "damping": 1.1, "friction": 0.1, "armature": 0.02, "torque_limit": 1.5}
    rows = [{"parameter": name, "centre": value, "low": value, "high": value} for name, value in values.items()]
    model, params = scene_spec(robot).compile(), mjcf_params(scene_spec(robot), robot)
    Randomiser(model, Ranges(robot="so101", forms={"portable": rows})).apply(0)
    for name, value in values.items():
        params = params.changed(name, value)
    batch = VectorSim(scene_spec(robot), [params], law=False).batch
    assert model.actuator_biasprm[:, 2].all()
    for field in ("actuator_gainprm", "actuator_biasprm", "actuator_forcerange", "dof_damping", "dof_armature"):
        assert_allclose(getattr(model, field), batch.expand(field)[0], err_msg=field)


def test_range_without_a_target_is_refused(profiles, tmp_path):
    entry = {"parameter": "mass", "target": "tail", "centre": 1, "low": 0.9, "high": 1.1}
    with pytest.raises(InputError, match="mass of tail"):
        Randomiser(exported(profiles["so101"], tmp_path), Ranges(robot="so101", forms={"mjcf": [entry]})).apply()
