import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from robot_bridge.errors import InputError
from robot_bridge.files import shipped
from robot_bridge.frames.convert import to_our_frame
from robot_bridge.frames.frame import Frame
from robot_bridge.frames.known import KNOWN_FRAMES, known_frame
from robot_bridge.frames.match import match_model, read_kinematics
from robot_bridge.robot.compiled_model import compiled_model
from robot_bridge.robot.description import load_robot
from tests.frames.disguise import disguised, random_frame

ARM, SO100 = load_robot("so101"), load_robot(shipped("sim", "so100.toml"))
OLDER_NAMES = [joint.aliases[0] for joint in ARM.joints]


def frame_of(xml, robot=ARM):
    return match_model(mujoco.MjModel.from_xml_string(xml), robot).frame


def assert_same(found, expected, robot=ARM, angle=1e-4):
    names = robot.joint_names
    assert_allclose(found.signs(names), expected.signs(names))
    assert_allclose(found.offsets(names), expected.offsets(names), atol=angle)
    assert_allclose(found.point_to_ours(np.eye(3)), expected.point_to_ours(np.eye(3)), atol=0.001 + angle)


@pytest.mark.parametrize("robot", [ARM, SO100, load_robot("open-duck")], ids=lambda robot: robot.name)
def test_any_zeros_directions_base_and_body_frames_are_found(robot):
    rng = np.random.default_rng(0)
    for _ in range(6):
        frame = random_frame(robot, rng)
        assert_same(frame_of(disguised(robot, frame, rng), robot), frame, robot)


@pytest.mark.parametrize("robot", [ARM, load_robot("open-duck")], ids=lambda robot: robot.name)
def test_other_estimates_of_the_masses_do_not_move_the_zeros(robot):
    rng = np.random.default_rng(1)
    for frame in (Frame(), *(random_frame(robot, rng) for _ in range(4))):
        assert_same(frame_of(disguised(robot, frame, rng, mass_error=0.008), robot), frame, robot)


def test_a_last_zero_on_which_mass_and_range_disagree_is_refused():
    with pytest.raises(InputError, match="gripper has a zero that neither"):
        frame_of(ARM.mjcf.read_text().replace("-0.001575 -0.030024", "0.04 0.01"))


@pytest.mark.parametrize("names", [OLDER_NAMES, [f"left/{name}" for name in OLDER_NAMES], list("123456")])
def test_names_never_imply_zeros(names):
    frame = Frame(directions={"wrist_roll": -1}, zeros={"shoulder_lift": 0.3})
    assert_same(frame_of(disguised(ARM, frame, np.random.default_rng(2), names)), frame)


def test_other_geometry_is_refused():
    with pytest.raises(InputError, match=r"does not match the SO-101: its joint \w+ has its shaft \d+ mm out of place"):
        frame_of(disguised(ARM, Frame(), np.random.default_rng(3), stretch=1.08))
    with pytest.raises(InputError, match=r"wrist_flex has its shaft 11° askew"):
        frame_of(ARM.mjcf.read_text().replace('name="wrist_flex" range', 'name="wrist_flex" axis="0 0.2 1" range'))


def test_a_first_zero_that_nothing_shows_is_refused():
    xml = ARM.mjcf.read_text().replace("0.013718 -0.000052", "0.038835 0").replace("-1.91986 1.91986", "0 1")
    assert frame_of(xml) == Frame()
    with pytest.raises(InputError, match="shoulder_pan has a zero that neither"):
        frame_of(xml.replace('name="base"', 'name="base" euler="0 0 1"'))


def test_two_arms_are_not_guessed_between():
    scene = mujoco.MjSpec()
    for side in ("left/", "right/"):
        scene.attach(mujoco.MjSpec.from_file(str(ARM.mjcf)), prefix=side, frame=scene.worldbody.add_frame())
    with pytest.raises(InputError, match=r"2 robots .* left/shoulder_pan, right/shoulder_pan"):
        match_model(scene.compile(), ARM)


def test_a_converted_scene_moves_as_ours_and_keeps_its_objects_in_place():
    rng = np.random.default_rng(4)
    frame, cube = random_frame(ARM, rng), np.array([0.2, 0.1, 0.02])
    xml = disguised(ARM, frame, rng, list("abcdef")).replace(
        "</worldbody>",
        '<frame pos="0.2 0 0"><body name="cube" pos="0 0.1 0.02"><freejoint/><geom size="0.02"/></body></frame>'
        '</worldbody><sensor><jointpos joint="b"/><framepos objtype="xbody" objname="Part 3"/></sensor>',
    )
    spec = mujoco.MjSpec.from_string(xml.replace('" ctrl=', ' 0.2 0.1 0.02 1 0 0 0" ctrl='))
    assert_same(to_our_frame(spec, ARM), frame)
    model, own = spec.compile(), compiled_model(ARM.mjcf)
    assert match_model(model, ARM).frame == Frame()
    assert_allclose(model.jnt_range[:6], ARM.limits, atol=1e-5)
    assert_allclose([model.qpos0[6:9], model.key_qpos[0, 6:9]], [frame.point_to_ours(cube)] * 2, atol=1e-3)
    assert_allclose([model.key_qpos[0, :6], model.key_ctrl[0]], 0.1, atol=1e-5)
    assert_allclose(model.actuator_ctrlrange.mean(axis=1), 0.1 - 0.125 * frame.signs(ARM.joint_names), atol=1e-5)
    assert model.body("upper_arm").mass == own.body("upper_arm").mass
    states = mujoco.MjData(model), mujoco.MjData(own)
    for one, state in zip((model, own), states, strict=True):
        state.qpos[:6] = 0.3, -0.5, 0.7, 0.2, -1.0, 0.4
        mujoco.mj_forward(one, state)
    assert_allclose(*(state.site("gripperframe").xpos for state in states), atol=1e-3)
    assert_allclose(*(state.site("gripperframe").xmat for state in states), atol=1e-4)
    assert_allclose(*(state.qfrc_bias[:6] for state in states), atol=1e-4)
    assert states[0].sensordata[0] == -0.5


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("so101", "so101/so101_new_calib.xml"),
        ("so101-old", "so101/so101_old_calib.xml"),
        ("so100-urdf", "so100/so_arm100.urdf"),
    ],
)
def test_known_frames_are_what_the_published_files_show(data, name, file):
    model = read_kinematics(data / "models" / file)
    assert_allclose(model.jnt_range, KNOWN_FRAMES[name].ranges, atol=1e-4)
    for robot in (ARM, SO100):
        assert_same(match_model(model, robot).frame, known_frame(name, robot), robot)


def test_our_so100_is_the_published_one_in_a_calibrations_frame(data):
    assert_same(match_model(compiled_model(SO100.mjcf), ARM).frame, known_frame("so100", ARM))
    assert_allclose(SO100.limits, KNOWN_FRAMES["so100"].ranges)
    published, own = read_kinematics(data / "models/so100/so_arm100.urdf"), compiled_model(SO100.mjcf)
    frame, names = known_frame("so100-urdf", SO100), SO100.joint_names
    theirs, ours = mujoco.MjData(published), mujoco.MjData(own)
    theirs.qpos = 0.4, 1.57, -1.2, 1.0, -1.57, 0.3
    ours.qpos = frame.to_ours(theirs.qpos, names)
    mujoco.mj_forward(published, theirs)
    mujoco.mj_forward(own, ours)
    assert_allclose(ours.qfrc_bias, frame.signs(names) * theirs.qfrc_bias, atol=1e-4)
    assert_allclose(ours.body("gripper").xpos, frame.point_to_ours(theirs.body("gripper").xpos), atol=1e-4)
