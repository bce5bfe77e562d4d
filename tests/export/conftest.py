import pytest

from robot_bridge.outputs import write_result
from robot_bridge.profile.profile import assumed_profile
from robot_bridge.profile.robot_params import random_params, typical_params
from robot_bridge.robot.description import load_robot


@pytest.fixture(scope="session")
def profiles(tmp_path_factory):
    """A profile file for each robot, whose servos all differ."""
    folder = tmp_path_factory.mktemp("profiles")
    units = {name: random_params(typical_params(load_robot(name)), 1) for name in ("so101", "open-duck", "pendulum")}
    return {name: write_result(folder / f"{name}.json", assumed_profile(unit)) for name, unit in units.items()}


@pytest.fixture(scope="session")
def upstream(data):
    return {
        "so101": data / "models/so101/scene.xml",
        "open-duck": data / "models/open_duck_mini_v2/scene_flat_terrain_backlash.xml",
    }
