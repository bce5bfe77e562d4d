import shlex

import pytest

from robot_bridge.errors import InputError
from robot_bridge.robot.description import load_robot


def described(tmp_path, text):
    (tmp_path / "my duck.toml").write_text(text)
    return load_robot(tmp_path / "my duck.toml")


def test_a_description_can_change_only_a_built_in_robots_wiring(tmp_path):
    robot = described(tmp_path, 'based_on = "open-duck"\nimu_bus = 3\nimu_address = 0x29\nfoot_pins = [5, 6]')
    assert (robot.imu_bus, robot.imu_address, robot.foot_pins) == (3, 0x29, (5, 6))
    assert robot.joints == load_robot("open-duck").joints and robot.mjcf == load_robot("open-duck").mjcf


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('based_on = "duck"', "unknown robot 'duck'"),
        ('based_on = ["open-duck"]', "unknown robot"),
        ('based_on = "open-duck"\nfoot_pins = [5]', "a pin of its own"),
        ('based_on = "open-duck"\nfoot_pins = [5, 5]', "a pin of its own"),
        ('based_on = "open-duck"\nimu_address = 280', "imu_address"),
    ],
)
def test_impossible_wiring_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        described(tmp_path, text)


def test_a_suggested_command_names_the_port_and_a_robot_that_its_ids_do_not_tell(tmp_path):
    robot, port = described(tmp_path, 'based_on = "open-duck"'), "sim://open-duck?stand=1&seed=2"
    words = ["robot-bridge", "release", "--port", port]
    assert shlex.split(robot.command("release", port=port)) == [*words, "--robot", robot.source]
    assert shlex.split(load_robot("open-duck").command("release", port=port)) == words
