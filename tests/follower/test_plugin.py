"""The plugin's distribution against a stand-in for LeRobot. tools/check_lerobot.py tries it on the real one."""

import sys
import tomllib
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from robot_bridge import api
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.errors import InputError
from robot_bridge.logs.reader import read_recording
from tests.serving import served

PACKAGE = "lerobot_robot_bridge"


@dataclass(kw_only=True)
class RobotConfig:
    id: str | None = None
    calibration_dir: Path | None = None

    @classmethod
    def register_subclass(cls, name):
        return lambda subclass: setattr(subclass, "type", name) or subclass


class Robot:
    def __init__(self, config):
        self.robot_type, self.id = self.name, config.id


class Camera:
    height, width, is_connected = 4, 6, False

    def connect(self):
        self.is_connected = True

    def disconnect(self):
        self.is_connected = False

    def read_latest(self):
        return np.zeros((self.height, self.width, 3), np.uint8)


@pytest.fixture
def plugin(monkeypatch, tmp_path):
    stand_ins = {
        "cameras": {"CameraConfig": Camera, "DepthCamera": type("Depth", (), {}), "make_cameras_from_configs": dict},
        "robots": {"Robot": Robot, "RobotConfig": RobotConfig},
        "utils.constants": {"HF_LEROBOT_CALIBRATION": tmp_path, "ROBOTS": "robots"},
        "utils.decorators": {"check_if_already_connected": lambda method: method},
    }
    for name, content in stand_ins.items():
        monkeypatch.setitem(sys.modules, f"lerobot.{name}", SimpleNamespace(**content))
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    monkeypatch.chdir(tmp_path)
    yield import_module(PACKAGE)
    for name in [name for name in sys.modules if name.startswith(PACKAGE)]:
        del sys.modules[name]


def test_lerobot_can_find_the_plugin(plugin):
    project = tomllib.loads((Path(plugin.__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert project["name"] == plugin.__name__
    assert plugin.BridgeConfig.type == "bridge"
    assert getattr(plugin, plugin.BridgeConfig.__name__.removesuffix("Config")).config_class is plugin.BridgeConfig


def test_one_arm_looks_like_the_stock_follower_and_leaves_a_recording(plugin):
    camera = Camera()
    robot = plugin.Bridge(plugin.BridgeConfig(port="sim://so101", cameras={"front": camera}, position_p_coefficient=20))
    assert robot.robot_type == "so_follower" and not robot.is_connected
    assert list(robot.observation_features.items())[5:] == [("gripper.pos", float), ("front", (4, 6, 3))]
    robot.connect()
    seen = robot.get_observation()
    assert list(seen) == list(robot.observation_features) and robot.is_connected and camera.is_connected
    action = {key: seen[key] for key in robot.action_features}
    assert robot.send_action(action) == pytest.approx(action, abs=1.5)  # A folded arm lies just outside its range.
    robot.disconnect()
    robot.disconnect()
    recording = read_recording("out/lerobot-1.mcap")
    assert not robot.is_connected and not camera.is_connected and recording.stop_reason == "finished"
    assert recording.header.allow_table and recording.header.settings["gripper"].p == 20


def test_two_arms_share_the_options_that_they_leave_unset(plugin):
    left = plugin.BridgeArmConfig(port="sim://so101", cameras={"wrist": Camera()}, payload=0.04)
    right = plugin.BridgeArmConfig(port="sim://so101?seed=1", cameras={"wrist": Camera()}, max_speed=2.0)
    config = plugin.BridgeConfig(left_arm_config=left, right_arm_config=right, cameras={"top": Camera()}, max_speed=1.0)
    robot = plugin.Bridge(config)
    assert robot.robot_type == "bi_so_follower"
    assert list(robot.observation_features)[11:] == ["right_gripper.pos", "left_wrist", "top", "right_wrist"]
    robot.connect()
    robot.disconnect()
    headers = [read_recording(f"out/lerobot-{side}-1.mcap").header for side in ("left", "right")]
    assert [(header.max_speed, header.payload) for header in headers] == [(1.0, 0.04), (2.0, None)]
    with pytest.raises(InputError, match="partly for two"):
        plugin.Bridge(plugin.BridgeConfig(port="sim://so101", left_arm_config=left))


def test_another_arms_calibration_is_refused_in_lerobots_words(plugin, tmp_path, capsys):
    path = tmp_path / "robots" / "so_follower" / "mine.json"
    api.calibrate(Emulator.from_url("sim://so101?seed=5"), out=path)
    camera = Camera()
    with served("sim://so101", tmp_path / "port") as emulator:
        robot = plugin.Bridge(plugin.BridgeConfig(port=str(tmp_path / "port"), id="mine", cameras={"front": camera}))
        with pytest.raises(InputError) as refusal:
            robot.connect()
        assert emulator.truth().goals_written == 0 and not camera.is_connected
    with pytest.raises(SystemExit, match="2"):
        sys.excepthook(refusal.type, refusal.value, refusal.tb)
    shown = capsys.readouterr().err
    assert "Leave out --robot.id to use the servos' own" in shown and "Traceback" not in shown
