"""What a session is asked to do."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from robot_bridge.calibration.model import Calibration
from robot_bridge.errors import InputError
from robot_bridge.motion.config import SafetyConfig
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.types import StrPath


@dataclass(frozen=True)
class SessionConfig:
    """How a robot is taken in charge.

    Attributes:
        rate: Ticks a second.
        safety: The limits on its motion.
        settings: Each servo's gains and limits. By default, those of the robot's description.
        calibration: A file, or one that is loaded. By default an arm's own, and a Duck's in the home folder.
        imu_calibration: The Duck's imu_calib_data.pkl. By default, the one in the working folder.
        patience: Seconds without a new target after which the robot is stopped. By default, 1.
        dry_run: Whether to read and compute only, and write nothing to the servos.
        allow_leader: Whether to drive an arm that looks like a kit's leader.
        wide: Whether to read each servo's setpoint and current too.
    """

    rate: float = 50.0
    safety: SafetyConfig = field(default_factory=SafetyConfig)
    settings: Sequence[ServoSettings] | None = None
    calibration: Calibration | StrPath | None = None
    imu_calibration: StrPath | None = None
    patience: float | None = None
    dry_run: bool = False
    allow_leader: bool = False
    wide: bool = False

    def __post_init__(self) -> None:
        require_positive(patience=self.patience)


def require_positive(**options: float | None) -> None:
    """Raise InputError for any of these that is given, and is not a finite number above 0."""
    for name, value in options.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{name.replace('_', ' ')} cannot be {value}.\nGive a number above 0.")
