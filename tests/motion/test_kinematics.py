import mujoco
import numpy as np
import pytest

from robot_bridge.errors import InputError
from robot_bridge.motion.kinematics import Kinematics
from robot_bridge.motion.shapes import Shapes
from robot_bridge.physics.scene import PAYLOAD, scene_spec
from robot_bridge.robot.description import BUILT_IN, Joint, load_robot

# Every way that MJCF has of placing things, with the joints in another order than the description's.
ODD_MODEL = """
<mujoco>
  <compiler eulerseq="zYx"/>
  <default><joint axis="0 1 0"/><default class="slim"><geom type="capsule" size="0.01"/></default></default>
  <asset><mesh name="hand" vertex="0 0 0 .01 0 0 0 .01 0 0 0 .01"/></asset>
  <worldbody>
    <body name="post" pos="0 0 0.2" euler="10 20 30">
      <geom type="box" size="0.02 0.03 0.04" zaxis="1 1 0"/>
      <body name="a" pos="0.1 0 0" axisangle="1 2 3 40" childclass="slim">
        <inertial mass="0.2" pos="0.05 0.01 0" diaginertia="1e-9 1e-9 1e-9"/>
        <joint name="second" pos="0.01 0.02 0" ref="25"/>
        <geom fromto="0 0 0 0.1 0.02 0"/>
        <frame pos="0.1 0 0" xyaxes="0 1 0 -1 0.3 1">
          <body name="b" quat="1 2 3 4">
            <joint name="first" axis="0 0 -1"/>
            <joint name="Third" axis="1 1 0" pos="0 0 0.03"/>
            <inertial mass="0.1" pos="0.04 0 0.02" diaginertia="1e-9 1e-9 1e-9"/>
            <geom size="0.01 0.03" pos="0.05 0 0"/>
            <body name="welded" pos="0 0.05 0">
              <inertial mass="0.05" pos="0 0 0" diaginertia="1e-9 1e-9 1e-9"/>
              <geom type="sphere" size="0.02"/>
              <site name="tip" pos="0.01 0 0" euler="0 90 0"/>
            </body>
          </body>
        </frame>
      </body>
    </body>
  </worldbody>
</mujoco>"""


def described(tmp_path, text):
    (tmp_path / "odd.xml").write_text(text)
    joints = tuple(Joint(name=name, id=id, range=(-3, 3)) for id, name in enumerate(("first", "second", "third")))
    changes = {"mjcf": tmp_path / "odd.xml", "joints": joints, "tip_site": "tip", "payload_site": "tip"}
    return load_robot("so101").model_copy(update=changes)


@pytest.fixture(params=[*BUILT_IN, "odd"])
def robot(request, tmp_path):
    return described(tmp_path, ODD_MODEL) if request.param == "odd" else load_robot(request.param)


def in_mujoco(robot, poses, payload=0.0):
    """Yields the model, its state at each pose, and each joint's index."""
    spec = scene_spec(robot, "free")
    spec.worldbody.first_body().pos = mujoco.MjSpec.from_file(str(robot.mjcf)).worldbody.first_body().pos
    if payload:
        spec.body(PAYLOAD).mass = payload
    model = spec.compile()
    state, order = mujoco.MjData(model), np.argsort([robot.find_joint(model.joint(j).name) for j in range(model.njnt)])
    for pose in poses:
        state.qpos[order] = pose
        mujoco.mj_forward(model, state)
        yield model, state, order


def random_poses(robot, count):
    return np.random.default_rng(0).uniform(*robot.limits.T, (count, len(robot.joints)))


def test_gravity_torque_and_sites_agree_with_mujoco(robot):
    kinematics, poses, payload = Kinematics(robot), random_poses(robot, 20), 0.04 * bool(robot.payload_site)
    torques = kinematics.gravity_torque(poses, payload)
    for pose, torque, (_, state, order) in zip(poses, torques, in_mujoco(robot, poses, payload), strict=True):
        assert np.allclose(torque, state.qfrc_bias[order], atol=1e-7)
        last = list(kinematics.tree.bodies)[-1]
        assert np.allclose(kinematics.body_pose(last, pose)[0], state.body(last).xpos)
        for name in kinematics.tree.sites:
            position, rotation = kinematics.site_pose(name, pose)
            assert np.allclose([*position, *rotation.flat], [*state.site(name).xpos, *state.site(name).xmat])


def test_a_scene_that_includes_the_robot_gives_its_links_and_not_the_objects(tmp_path):
    arm = load_robot("so101")
    cube = '<worldbody><body name="cube"><freejoint/><geom name="cube" size=".01 .01 .01"/></body></worldbody>'
    (tmp_path / "scene.xml").write_text(f'<mujoco><include file="{arm.mjcf}"/>{cube}</mujoco>')
    own, in_scene = Kinematics(arm), Kinematics(arm.model_copy(update={"mjcf": tmp_path / "scene.xml"}))
    assert [geom.name for geom in in_scene.tree.geoms] == [geom.name for geom in own.tree.geoms]
    assert np.allclose(in_scene.body_pose("gripper", arm.rest)[0], own.body_pose("gripper", arm.rest)[0])


def test_inertia_is_nearly_mujocos():
    robot = load_robot("so101")
    poses = random_poses(robot, 5)
    for pose, (model, state, order) in zip(poses, in_mujoco(robot, poses), strict=True):
        for joint, inertia in zip(order, Kinematics(robot).inertia(pose), strict=True):
            column = np.zeros(model.nv)
            mujoco.mj_mulM(model, state, column, np.eye(model.nv)[joint])
            assert inertia == pytest.approx(column[joint] - model.dof_armature[joint], abs=6e-4)


def test_any_batch_shape_gives_the_same_tip_poses():
    robot = load_robot("so101")
    kinematics, poses = Kinematics(robot), random_poses(robot, 6)
    positions, rotations = kinematics.tip_pose(poses.reshape(2, 3, 6))
    assert rotations.shape == (2, 3, 3, 3)
    assert np.allclose(positions.reshape(6, 3), [kinematics.tip_pose(pose)[0] for pose in poses])


def test_distances_between_shapes_never_exceed_mujocos(robot):
    kinematics, poses = Kinematics(robot), random_poses(robot, 30)
    shapes = Shapes(kinematics)
    for gaps, (model, state, _) in zip(shapes.gaps(poses), in_mujoco(robot, poses), strict=True):
        own = [g for g in range(model.ngeom) if model.geom_bodyid[g] and model.geom_conaffinity[g]]
        for gap, first, second in zip(gaps, shapes.first, shapes.second, strict=True):
            distance = mujoco.mj_geomDistance(model, state, own[first], own[second], 1.0, None)
            assert gap <= distance + 1e-4 or distance <= 0
            assert gap >= min(distance, 0.5 * distance) - 0.015 or robot.kind != "arm"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("</mujoco>", "", "MuJoCo cannot"),
        ('childclass="slim"', 'childclass="wide"', "MuJoCo cannot"),
        ('name="first"', 'name="other"', "no hinge named first"),
        ("<worldbody>", '<include file="more.xml"/><worldbody>', "more.xml"),
        ('type="sphere"', 'type="mesh" mesh="hand"', "meshes of welded"),
        ('name="tip"', 'name="top"', "no site"),
    ],
)
def test_an_unusable_model_is_refused_with_its_fault(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        kinematics = Kinematics(described(tmp_path, ODD_MODEL.replace(old, new)))
        Shapes(kinematics)
        kinematics.tip_pose(np.zeros(3))
