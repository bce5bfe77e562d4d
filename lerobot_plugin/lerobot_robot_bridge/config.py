"""The `--robot.` options. Those that the stock follower has too keep its names and defaults."""

from dataclasses import dataclass, field
from pathlib import Path

from lerobot.cameras import CameraConfig
from lerobot.robots import RobotConfig

from robot_bridge.motion.config import MAX_SPEED


@dataclass
class BridgeArmConfig:
    """The options of one arm. LeRobot shows the comments in its help."""

    # A serial port or a sim:// URL. By default, the one attached adapter.
    port: str | None = None
    cameras: dict[str, CameraConfig] = field(default_factory=dict)
    # Degrees, or else -100..100.
    use_degrees: bool = True
    # How far a target may be from its joint's reading: for all joints, or by joint.
    max_relative_target: float | dict[str, float] | None = None
    position_p_coefficient: int = 16
    position_i_coefficient: int = 0
    position_d_coefficient: int = 32

    # so101, so100, or an arm's TOML file.
    model: str = "so101"
    # The fastest that any target may move, in rad/s.
    max_speed: float = MAX_SPEED
    # The table's surface above the underside of the base, in m.
    table_height: float = 0.0
    # Whether the arm may touch the table, slowly and lightly.
    allow_table: bool = True
    # What the wrist carries, such as a camera, in kg.
    payload: float = 0.0
    # The duty with which the jaw goes on holding, from 0.03 to 0.22. By default, 2 V on its motor.
    grip: float | None = None
    # The arm's profile from robot-bridge identify, for the zeros that it measured.
    profile: Path | None = None
    # Whether to leave a recording.
    record: bool = True
    # Its path. By default, a new file under ./out.
    recording: Path | None = None
    # Read and compute only, and write nothing to the servos.
    dry_run: bool = False
    # Drive an arm that looks like a kit's leader.
    allow_leader: bool = False


@RobotConfig.register_subclass("bridge")
@dataclass
class BridgeConfig(RobotConfig, BridgeArmConfig):
    """One arm, or two. With two, what is set here holds for each arm that leaves it at its default."""

    left_arm_config: BridgeArmConfig | None = None
    right_arm_config: BridgeArmConfig | None = None
    # Set this to the loop's rate if that is under 5 Hz, or the arm cannot reach its top speed.
    fps: float = 30.0
