"""How one follower arm is set up."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from robot_bridge.api._ports import PortLike
from robot_bridge.calibration.model import LeRobotUnits
from robot_bridge.motion.config import SafetyConfig
from robot_bridge.runtime.config import require_positive


@dataclass(frozen=True)
class ArmConfig:
    """One arm of a `Follower`.

    Attributes:
        port: A serial port or a sim:// URL. By default, the one attached adapter.
        robot: The arm's name or TOML file.
        units: Of its joints' values. A gripper's are always 0..100.
        rate: That of the loop, in Hz. A faster one works too, and so does a slower one down to 5 Hz.
        safety: The limits on its motion. By default it may touch the table.
        gains: Any of `p`, `i` and `d`, for every servo. By default, the description's.
        max_relative_target: How far a target may be from its joint's reading, in `units`: for all, or by joint.
        calibration: LeRobot's file for it, which must agree with the servos. A sim:// arm ignores it.
        profile: Its profile from `identify`, whose measured zeros make the guard more exact.
        record: The recording's path. True is a new file under ./out, and False is none.
        dry_run: Whether to read and compute only.
        allow_leader: Whether to drive an arm that looks like a kit's leader.
    """

    port: PortLike = None
    robot: str = "so101"
    units: LeRobotUnits = "degrees"
    rate: float = 30.0
    safety: SafetyConfig = field(default_factory=lambda: SafetyConfig(allow_table=True))
    gains: Mapping[str, int] = field(default_factory=dict)
    max_relative_target: float | Mapping[str, float] | None = None
    calibration: Path | None = None
    profile: Path | None = None
    record: Path | bool = True
    dry_run: bool = False
    allow_leader: bool = False

    def __post_init__(self) -> None:
        reach = self.max_relative_target
        for distance in reach.values() if isinstance(reach, Mapping) else [reach]:
            require_positive(max_relative_target=distance)
