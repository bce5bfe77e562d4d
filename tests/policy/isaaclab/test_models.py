"""The zeros, directions and order of the joints in the model that an Isaac Lab run was trained on."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from robot_bridge.errors import InputError
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.loading import load_policy
from robot_bridge.robot.state import State
from tests.policy.isaaclab.runs import ANGLES, ARM, DUCK, RSL_RL, SPEEDS, STATE, environment, term


@pytest.mark.parametrize(
    ("model", "pose", "degrees", "pan"),
    [
        ("/a/so_arm100.urdf", {"shoulder_lift": 1.8, "elbow_flex": -1.5708}, [0, 0, 0, 32.7, 2.8, 0], -0.1),
        ("/a/so101_old_calib.usd", {"shoulder_lift": -1.5708, "elbow_flex": 0.5}, [0, 0, -61.4, 0, 2.8, 0], 0.1),
        ("/a/SO-ARM101-USD.usd", {"Pitch": 0.5}, [0, 28.6, 0, 0, 2.8, 0], 0.1),
    ],
)
def test_published_model_is_converted_to_our_frame(running, model, pose, degrees, pan):
    controller = running(environment({"q": term("joint_pos_rel")}, model=model, pose=pose))
    assert_allclose(np.degrees(controller.start_pose), degrees, atol=0.1)
    assert_allclose(controller.observe(State(0.0, controller.start_pose, SPEEDS)), 0, atol=1e-6)
    assert controller.act(ANGLES, STATE)[0] == pytest.approx(pan)


@pytest.mark.parametrize(
    ("model", "pose"),
    [
        ("/a/my_arm.usd", None),
        ("/a/so_arm100.urdf", {"wrist_flex": 1.57}),
        ("/a/so_arm100.usd", {".*": 0.0}),
        ("/a/so_arm100.urdf", {"Pitch": 0.0}),
    ],
)
def test_unknown_model_is_asked_for(run_folder, linear, model, pose):
    linear(6, 6, name="exported/policy.onnx")
    env = environment(model=model, pose=pose)
    with pytest.raises(InputError, match=f"zeros and directions of {model}"):
        load_policy(run_folder(env))
    assert load_policy(run_folder(env, RSL_RL, {"frame": "so101"}), robot=ARM).contract.frame == "so101"


def test_model_in_the_run_folder_gives_the_frame_and_the_joints_names(run_folder, linear):
    text = ARM.mjcf.read_text().replace('<joint name="shoulder_pan"', '<joint axis="0 0 -1" name="shoulder_pan"')
    for number, name in enumerate(ARM.joint_names[:5]):
        text = text.replace(f'"{name}"', f'"j{number}"')
    folder = run_folder(environment(model="/a/mine.xml", pose={"j0": 0.3, "j3": 1.0}))
    (folder / "mine.xml").write_text(text)
    linear(6, 6)
    assert_allclose(Controller(load_policy(folder, robot=ARM), ARM).start_pose, [-0.3, 0, 0, 1, 0, 0])


def test_order_of_a_branching_robots_joints_is_asked_for(run_folder, linear):
    linear(14, 14, name="exported/policy.onnx")
    env = environment(model="/a/duck.usd", pose={"left_knee": 1.0})
    with pytest.raises(InputError, match="in what order"):
        load_policy(run_folder(env), robot=DUCK)
    names = DUCK.joint_names[::-1]
    contract = load_policy(run_folder(env, RSL_RL, {"joints": names, "frame": {}}), robot=DUCK).contract
    assert (contract.action.joints, contract.default_pose[names.index("left_knee")]) == (names, 1)
