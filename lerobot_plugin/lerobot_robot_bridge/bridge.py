"""The robot that LeRobot's commands drive."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from lerobot.cameras import DepthCamera, make_cameras_from_configs
from lerobot.robots import Robot
from lerobot.utils.constants import HF_LEROBOT_CALIBRATION, ROBOTS
from lerobot.utils.decorators import check_if_already_connected

from lerobot_robot_bridge.arms import arm_config, camera_configs, options_by_side
from lerobot_robot_bridge.config import BridgeConfig
from lerobot_robot_bridge.errors import show_errors_plainly
from robot_bridge.errors import InputError
from robot_bridge.follower.follower import Follower

ONE_ARM, TWO_ARMS = "so_follower", "bi_so_follower"  # The stock names, which become a dataset's robot_type.


class Bridge(Robot):
    """A stand-in for LeRobot's SO follower, or its pair of them, inside robot-bridge's safety rules."""

    config_class = BridgeConfig
    name = ONE_ARM
    supports_position_hold = True

    def __init__(self, config: BridgeConfig) -> None:
        show_errors_plainly()
        self.config, sides = config, options_by_side(config)
        self.name = TWO_ARMS if len(sides) > 1 else ONE_ARM
        super().__init__(config)
        self._follower = Follower(
            {side: arm_config(options, config.fps, self._calibration_file(side)) for side, options in sides.items()}
        )
        self.cameras = make_cameras_from_configs(camera_configs(config))
        self._colour = {key: camera for key, camera in self.cameras.items() if getattr(camera, "use_rgb", True)}
        self._depth = {
            key: camera for key, camera in self.cameras.items() if isinstance(camera, DepthCamera) and camera.use_depth
        }
        self._connected = ExitStack()

    @property
    def action_features(self) -> dict[str, type]:
        """Each joint's key."""
        return dict.fromkeys(self._follower.keys, float)

    @property
    def observation_features(self) -> dict[str, Any]:
        """Each joint's key, and each picture's shape."""
        features: dict[str, Any] = self.action_features
        for key, camera in self.cameras.items():
            if key in self._colour:
                features[key] = (camera.height, camera.width, 3)
            if key in self._depth:
                features[f"{key}_depth"] = (camera.height, camera.width, 1)
        return features

    @property
    def is_connected(self) -> bool:
        """Whether the arms take actions. A lost camera does not change that, so that LeRobot still parks them."""
        return self._follower.is_connected

    @property
    def is_calibrated(self) -> bool:
        """An arm that is not cannot be connected."""
        return self.is_connected

    @check_if_already_connected
    def connect(self, calibrate: bool = True) -> None:
        """Open the cameras, so that a missing one is found before any torque. Then turn the arms on where they are.

        lerobot-calibrate turns `calibrate` off, and its user has a hand on the arm. Torque then waits for an action.
        """
        self.disconnect()
        with ExitStack() as stack:
            for camera in self.cameras.values():
                camera.connect()
                stack.callback(camera.disconnect)
            self._follower.connect(turn_on=calibrate)
            stack.callback(self._follower.disconnect)
            self._connected = stack.pop_all()

    def calibrate(self) -> None:
        """Refused, since calibrating needs a limp arm."""
        raise InputError(
            "an arm is not calibrated through --robot.type=bridge.\n"
            "Use --robot.type=so101_follower for that, or run: robot-bridge calibrate"
        )

    def configure(self) -> None:
        """Nothing is left to do: `connect` applies the gains, and saves none in the servos."""

    def get_observation(self) -> dict[str, Any]:
        """The joints' positions, and each camera's latest picture."""
        observation: dict[str, Any] = self._follower.observe()
        observation |= {key: camera.read_latest() for key, camera in self._colour.items()}
        return observation | {f"{key}_depth": camera.read_latest_depth() for key, camera in self._depth.items()}

    def send_action(self, action: dict[str, Any]) -> dict[str, float]:
        """Send what is safe of `action`, and return that."""
        return self._follower.act(action)

    def disconnect(self) -> None:
        """Park the arms, make them limp, finish the recordings and close the cameras. It is safe to call twice."""
        self._connected.close()

    def _calibration_file(self, side: str) -> Path | None:
        """Where the stock follower keeps it for this ID, if it is there."""
        folder = self.config.calibration_dir or HF_LEROBOT_CALIBRATION / ROBOTS / ONE_ARM
        path = folder / (f"{self.id}_{side}.json" if side else f"{self.id}.json")
        return path if self.id and path.is_file() else None
