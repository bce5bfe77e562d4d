"""A leader arm and a camera for LeRobot that need no hardware: `--teleop.type=scripted`, and the camera `painted`."""

import time
from dataclasses import dataclass

import numpy as np
from lerobot.cameras import Camera, CameraConfig
from lerobot.teleoperators import Teleoperator, TeleoperatorConfig

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
MIDDLE, SWING = np.array([0, -25, 10, 30, 0, 35]), np.array([30, 20, 20, 25, 40, 25])
FREQUENCIES = np.array([2.3, 3.1, 3.7, 4.3, 2.9, 3.3])  # rad/s


@TeleoperatorConfig.register_subclass("scripted")
@dataclass
class ScriptedConfig(TeleoperatorConfig):
    arms: int = 1
    pause: float = 0.0  # s, once, after a second. It stands for saving a long episode.


class Scripted(Teleoperator):
    """Waves each joint about a raised pose."""

    config_class, name = ScriptedConfig, "scripted"
    feedback_features, is_calibrated, is_connected = {}, True, False

    def __init__(self, config: ScriptedConfig) -> None:
        super().__init__(config)
        sides = ("left_", "right_") if config.arms == 2 else ("",)
        self._keys = [f"{side}{joint}.pos" for side in sides for joint in JOINTS]
        self._pause, self._start = config.pause, None

    @property
    def action_features(self) -> dict[str, type]:
        return dict.fromkeys(self._keys, float)

    def get_action(self) -> dict[str, float]:
        if self._start is None:
            self._start = time.perf_counter()
            print("The scripted leader is moving.", flush=True)
        if (seconds := time.perf_counter() - self._start) > 1 and self._pause:
            time.sleep(self._pause)
            self._pause = 0.0
        pose = MIDDLE + SWING * np.sin(FREQUENCIES * seconds)
        return dict(zip(self._keys, np.resize(pose, len(self._keys)).tolist(), strict=True))

    def connect(self, calibrate: bool = True) -> None:
        self.is_connected = True

    def disconnect(self) -> None:
        self.is_connected = False

    def calibrate(self) -> None: ...

    def configure(self) -> None: ...

    def send_feedback(self, feedback: dict) -> None: ...


@CameraConfig.register_subclass("painted")
@dataclass
class PaintedConfig(CameraConfig):
    pass


class Painted(Camera):
    """Sees noise."""

    is_connected = False

    @staticmethod
    def find_cameras() -> list[dict]:
        return []

    def connect(self, warmup: bool = True) -> None:
        self.is_connected = True

    def disconnect(self) -> None:
        self.is_connected = False

    def read(self, *_: object, **__: object) -> np.ndarray:
        return np.random.default_rng().integers(0, 256, (self.height, self.width, 3), np.uint8)

    async_read = read_latest = read
