import json

import pytest

from robot_bridge.errors import InputError
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.loading import load_policy
from robot_bridge.robot.description import load_robot

ARM, DUCK = load_robot("so101"), load_robot("open-duck")
POSE = [0.1, -0.5, 0.8, 0.7, 0.2, 0.3]
OLD_NAMES = [joint.aliases[0] for joint in ARM.joints]


@pytest.fixture
def correct(linear, tmp_path):
    """The Duck's built-in contract, or an arm's embedded one with these entries, under a correcting file."""

    def load(correction, robot=None, **entries):
        (tmp_path / "c.json").write_text(json.dumps(correction))
        arm = {"rate": 30, "observations": [{"kind": "joint_position"}], "action": {"mode": "offset"}} | entries
        path = linear(6, 6, metadata={"robot_bridge.contract": json.dumps(arm)}) if entries else linear(101, 14)
        return Controller(load_policy(path, tmp_path / "c.json", robot=robot), ARM if entries else DUCK)

    return load


def test_correction_keeps_all_that_it_does_not_mention(correct):
    running = correct(
        {
            "action": {"mode": "Offset", "smoothing": 0.2},
            "settings": {"Head_Yaw": {"duty_cap": 500}},
            "commands": {"vx": {"default": 0.1}},
        }
    )
    action, head = running.contract.action, running.settings[DUCK.find_joint("head_yaw")]
    assert (action.scale, action.speed_limit, action.smoothing) == (0.25, 5.24, 0.2)
    assert (head.p, head.duty_cap) == (8, 500)
    assert (running.commands.values[0], running.commands.high[0]) == (0.1, 0.15)


@pytest.mark.parametrize("robot", [None, ARM])
@pytest.mark.parametrize(("joints", "order"), [(None, 1), (OLD_NAMES, 1), ([5, 4, 3, 2, 1, 0], -1)])
def test_one_angle_of_a_pose_is_corrected_by_name(correct, robot, joints, order):
    running = correct({"default_pose": {"gripper": 0.5}}, robot, joints=joints, default_pose=POSE[::order])
    assert running.start_pose.tolist() == [*POSE[:5], 0.5]


def test_another_mode_needs_its_own_numbers(correct):
    old = {"mode": "absolute", "scale": 0.5, "offset": POSE, "speed_limit": 2}
    with pytest.raises(InputError, match="State `scale` and `offset`"):
        correct({"action": {"mode": "offset"}}, action=old)
    assert correct({"action": {"mode": "offset", "scale": 1, "offset": 0}}, action=old).contract.action.speed_limit == 2


def test_joints_may_be_renamed_but_another_order_needs_its_own_pose(correct):
    assert correct({"joints": ARM.joint_names}, joints=list("abcdef"), default_pose=POSE).start_pose.tolist() == POSE
    with pytest.raises(InputError, match="State `default_pose`"):
        correct({"joints": ARM.joint_names[::-1]}, ARM, joints=OLD_NAMES, default_pose=POSE)
