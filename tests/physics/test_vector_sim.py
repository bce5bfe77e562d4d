import mujoco
import numpy as np
import pytest
from pytest import approx

from robot_bridge.errors import InputError
from robot_bridge.export.actuators import model_spec
from robot_bridge.physics.mjcf_actuators import mjcf_params
from robot_bridge.physics.scene import closed_loop_spec
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.profile.profile import assumed_profile
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.robot.description import load_robot

ARM, DUCK = load_robot("so101"), load_robot("open-duck")
CUBE = '<body name="cube" pos="0.3 0.2 0.015"><freejoint/><geom type="box" size=".015 .015 .015" mass=".02" conaffinity="1"/></body>'  # noqa: E501
GOAL = np.array([0.5, -0.3, 0.2, 0.4, -0.6, 0.8])
both_actuators = pytest.mark.parametrize("law", [True, False])


def scene(tmp_path, robot, after=""):
    """The cube comes first, so it has the model's first joint."""
    path = tmp_path / "scene.xml"
    path.write_text(f'<mujoco><worldbody>{CUBE}</worldbody><include file="{robot.mjcf}"/>{after}</mujoco>')
    return path


def arms(law):
    spec = closed_loop_spec(ARM)
    first = (typical_params(ARM) if law else mjcf_params(spec, ARM)).changed("delay", 0.005)
    other = first.changed("delay", 0.031).changed("mass", 1.4).changed("stiffness", 0.6, "scale")
    return spec, first, other.changed("zero_offset", 0.05).changed("payload", 0.1)


def path_of(sim, steps=45):
    sim.send(GOAL)
    return np.array([sim.step(3) or sim.readings()["position"] for _ in range(steps // 3)])


@both_actuators
def test_a_reset_robot_with_new_parameters_is_a_fresh_one_and_the_others_go_on(law):
    spec, first, other = arms(law)
    sim = VectorSim(spec, [first] * 3, law=law)
    before = path_of(sim)
    sim.set_params([other], [False, True, False])
    sim.reset(ARM.home, 1)
    after = path_of(sim)
    assert after[:, 1] == approx(path_of(VectorSim(spec, [other], law=law))[:, 0], abs=1e-9)
    undisturbed = path_of(VectorSim(spec, [first], law=law), 90)[:, 0]
    assert np.vstack([before[:, 2], after[:, 2]]) == approx(undisturbed, abs=1e-9)
    assert np.abs(after[:, 1] - before[:, 1]).max() > 0.02


def test_registers_outlast_new_parameters():
    spec, first, other = arms(law=True)
    sim = VectorSim(spec, [first] * 2)
    sim.configure([one.model_copy(update={"p": 7}) for one in ARM.settings], 1)
    sim.set_params([other] * 2)
    assert list(sim.servos["p"][:, 0]) == [16, 7]


def test_a_models_own_actuators_move_as_in_plain_mujoco():
    spec = model_spec(assumed_profile(typical_params(ARM)), "mjcf", "free", latency=0.0031)
    spec.actuators[0].armature, spec.actuators[1].damping[0] = 0.02, 0.5
    sim = VectorSim(spec, [mjcf_params(spec, ARM)], law=False)
    sim.reset(np.zeros(6))
    sim.send(GOAL)
    sim.step(60)
    model = spec.compile()
    data = mujoco.MjData(model)
    data.ctrl = GOAL
    mujoco.mj_step(model, data, 60)
    assert sim.angles[0] == approx(data.qpos, abs=1e-9)


@pytest.mark.parametrize("where", ["ground", "stand"])
def test_a_cube_is_neither_the_trunk_nor_welded_nor_a_link(tmp_path, where):
    keyless = tmp_path / "duck.xml"
    keyless.write_text(DUCK.mjcf.read_text().partition("<keyframe>")[0] + "</mujoco>")
    spec = closed_loop_spec(DUCK, where, scene(tmp_path, DUCK.model_copy(update={"mjcf": keyless})))
    sim = VectorSim(spec, [typical_params(DUCK).changed("mass", 1.2)] * 2)
    sim.reset(DUCK.home, 1, objects={"cube": (1, 1, 0.2, 1, 0, 0, 0)})
    sim.step(250)
    assert sim.free_body("cube").position == approx(np.array([[0.3, 0.2, 0.015], [1, 1, 0.015]]), abs=0.002)
    assert sim.batch.body("cube").mass == approx(0.02)
    assert sim.trunk is None if where == "stand" else sim.trunk.position[:, 2] == approx(0.165, abs=0.01)
    with pytest.raises(InputError, match="no free body 'ball'"):
        sim.free_body("ball")


@both_actuators
def test_a_users_sensor_reaches_the_state_and_a_raised_table_carries_its_cube(tmp_path, law):
    sensor = '<sensor><framepos name="cube_position" objtype="body" objname="cube"/></sensor>'
    spec = closed_loop_spec(ARM, mjcf=scene(tmp_path, ARM, sensor), table_height=0.05)
    sim = VectorSim(spec, [typical_params(ARM) if law else mjcf_params(spec, ARM)], law=law)
    sim.send(ARM.home + np.array([0.5, 0, 0, 0, 0, 0]))
    sim.step(250)
    assert sim.state().extra["cube_position"] == approx(np.array([[0.3, 0.2, 0.065]]), abs=0.001)
    assert sim.angles[0, 0] == approx(0.5, abs=0.02)  # The table does not jam the turret.
    assert sim.sensors.signals(sim.sensordata)["table_contacts"] == 0  # Nor is the cube's contact the arm's.


@pytest.mark.parametrize(
    ("pose", "table", "itself"),
    [
        ([0, 0, 0, 0, 0, -0.3], False, False),
        ([0, 1.2, 0, 0, 0, 0], True, False),
        ([0, -1.7, 1.69, 1.6, 0, 0], None, True),
    ],
)
def test_an_arms_contacts_are_told_apart(pose, table, itself):
    sim = VectorSim(closed_loop_spec(ARM), [typical_params(ARM)])
    sim.reset(pose)
    signals = sim.sensors.signals(sim.sensordata[0])
    assert bool(signals["self_contacts"][0]) is itself
    assert table is None or bool(signals["table_contacts"][0]) is table
