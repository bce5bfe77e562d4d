import mujoco
import numpy as np
import pytest

from robot_bridge.evaluate import metrics
from robot_bridge.evaluate.rollout import Episode, rollout
from robot_bridge.files import shipped
from robot_bridge.physics.scene import scene_spec
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.policy.loading import load_policy
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.robot.description import BUILT_IN, load_robot

PUBLISHED = {"so101": "models/so101/scene.xml", "open-duck": "models/open_duck_mini_v2/scene_flat_terrain.xml"}


def own_model(name):
    return mujoco.MjModel.from_xml_path(str(load_robot(name).mjcf))


def posed(model, angles):
    state = mujoco.MjData(model)
    state.qpos[: -len(angles) or None] = [0, 0, 1, 1, 0, 0, 0][: model.nq - len(angles)]
    state.qpos[-len(angles) :] = angles
    mujoco.mj_forward(model, state)
    return state


def mass_matrix(model, state):
    """Without the armature, which is so much larger than the links' inertia that it would hide their errors."""
    matrix = np.zeros((model.nv, model.nv))
    for row, unit in zip(matrix, np.eye(model.nv), strict=True):
        mujoco.mj_mulM(model, state, row, unit)
    return matrix - np.diag(model.dof_armature)


def inertia_tensor(model, state, link):
    axes = state.body(link).ximat.reshape(3, 3)
    return axes * model.body(link).inertia @ axes.T


def relative_error(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


@pytest.fixture(scope="module", params=PUBLISHED)
def pair(request, data):
    published = mujoco.MjModel.from_xml_path(str(data / PUBLISHED[request.param]))
    published.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    return load_robot(request.param), own_model(request.param), published


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_model_has_no_meshes_and_matches_its_description(name):
    robot, model = load_robot(name), own_model(name)
    assert model.nmesh == 0
    assert tuple(model.actuator(index).name for index in range(model.nu)) == robot.joint_names
    assert np.allclose([model.joint(joint).range for joint in robot.joint_names], robot.limits)
    assert {model.body(body).name for body in model.jnt_bodyid} <= set(robot.links)


def test_frames_masses_and_dynamics_agree_with_the_published_model(pair):
    robot, ours, theirs = pair
    for angles in np.random.default_rng(0).uniform(*robot.limits.T, (20, len(robot.joints))):
        a, b = posed(ours, angles), posed(theirs, angles)
        assert relative_error(np.diag(mass_matrix(ours, a)) / np.diag(mass_matrix(theirs, b)), 1) < 0.01
        assert relative_error(mass_matrix(ours, a), mass_matrix(theirs, b)) < 0.01
        assert np.allclose(a.qfrc_bias, b.qfrc_bias, rtol=0.01, atol=1e-5)
        for link in robot.links:
            assert ours.body(link).mass == pytest.approx(theirs.body(link).mass, rel=0.01)
            assert relative_error(inertia_tensor(ours, a, link), inertia_tensor(theirs, b, link)) < 0.01
            for frame in ("xpos", "xipos", "xmat"):
                assert np.allclose(getattr(a.body(link), frame), getattr(b.body(link), frame), atol=1e-4)
        site = robot.tip_site or robot.imu_site
        assert np.allclose(
            [*a.site(site).xpos, *a.site(site).xmat], [*b.site(site).xpos, *b.site(site).xmat], atol=1e-4
        )


def test_the_stock_servos_are_the_published_ones(pair):
    _, ours, theirs = pair
    for values in ("dof_damping", "dof_frictionloss", "dof_armature", "actuator_forcerange", "actuator_biasprm"):
        assert np.allclose(getattr(ours, values), getattr(theirs, values)), values


@pytest.mark.parametrize("name", ["so101", "so100"])
def test_a_limp_arm_stays_at_rest(name):
    robot = load_robot(shipped("sim", f"{name}.toml"))
    sim = VectorSim(scene_spec(robot), [typical_params(robot)])
    sim.reset(robot.rest, powered=False)
    sim.step(1000)
    assert np.abs(sim.angles[0] - robot.rest).max() < 0.03


def test_the_duck_stands_at_home_and_lies_on_the_floor_when_toppled():
    model = own_model("open-duck")
    state = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, state, 0)
    mujoco.mj_step(model, state, 500)
    assert {model.geom(contact.geom2).name for contact in state.contact} == {"left_foot", "right_foot"}
    assert state.qpos[2] == pytest.approx(0.16, abs=0.005)
    state.qvel[0] = 1.5
    mujoco.mj_step(model, state, 1000)
    assert state.qpos[2] < 0.14
    assert state.xipos[1:, 2].min() > 0


def test_the_published_gait_walks_on_our_soles_as_on_the_published_ones(data):
    policy, duck = load_policy(data / "policies/BEST_WALK_ONNX.onnx"), typical_params(load_robot("open-duck"))
    units = [duck, duck.changed("torque_limit", 1.86)]
    ours, theirs = (
        metrics.distance(rollout(policy, units, Episode(5.0, {"vx": 0.15}, mjcf=mjcf)))
        for mjcf in (None, data / PUBLISHED["open-duck"])
    )
    assert ours == pytest.approx(theirs, abs=0.04)
    assert ours[0] > 0.45
