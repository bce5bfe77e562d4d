"""The frames of published models, by name, for a policy whose model is not at hand.

`match_model` worked each one out from the model's file, against our SO-101. The SO-100's joints lie on the same lines.
Menagerie's SO-100 is not here, since copies of it differ in the wrist roll's zero: only its file tells.
"""

from dataclasses import dataclass

from robot_bridge.errors import InputError
from robot_bridge.frames.frame import Frame
from robot_bridge.robot.description import Robot

_NAMES = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
_OLDER_NAMES = ("Rotation", "Pitch", "Elbow", "Wrist_Pitch", "Wrist_Roll", "Jaw")
_QUARTER_TURN = (0.707107, 0.0, 0.0, 0.707107)
_OLD_ORIGIN = (0.01576, -0.020791, -0.032482)
_ABOVE_SO101 = {"so101": 0.0, "so100": 0.0024}  # m by which each robot's base lifts its arm higher.


@dataclass(frozen=True)
class KnownModel:
    """A published model of the SO-101 or SO-100.

    Attributes:
        frame: Its frame against our SO-101. `known_frame` gives it for either robot.
        joint_names: Its names, in our joint order.
        ranges: Its joints' limits in its own angles, in rad.
        file_stems: What its files are called, without the suffix.
    """

    frame: Frame
    joint_names: tuple[str, ...]
    ranges: tuple[tuple[float, float], ...]
    file_stems: tuple[str, ...]


KNOWN_FRAMES = {
    # TheRobotStudio/SO-ARM100's current SO-101, and Menagerie's. This is the frame of a LeRobot calibration.
    "so101": KnownModel(
        Frame(),
        _NAMES,
        ((-1.9199, 1.9199), (-1.7453, 1.7453), (-1.69, 1.69), (-1.6581, 1.6581), (-2.7438, 2.8412), (-0.1745, 1.7453)),
        ("so101_new_calib", "so_arm101"),
    ),
    # Its earlier SO-101, whose zero is the arm stretched out.
    "so101-old": KnownModel(
        Frame(
            zeros={"shoulder_lift": 1.570796, "elbow_flex": -1.570796, "wrist_roll": 0.04868},
            base_position=_OLD_ORIGIN,
            base_quaternion=_QUARTER_TURN,
        ),
        _NAMES,
        (
            (-1.9199, 1.9199),
            (-3.3161, 0.1745),
            (-0.1745, 3.1416),
            (-1.6581, 1.6581),
            (-2.7925, 2.7925),
            (-0.1745, 1.7453),
        ),
        ("so101_old_calib",),
    ),
    # The asset of the isaaclab-so101 package: today's zeros but for the roll's, on the earlier base.
    "so101-usd": KnownModel(
        Frame(zeros={"wrist_roll": 0.04868}, base_position=_OLD_ORIGIN, base_quaternion=_QUARTER_TURN),
        _OLDER_NAMES,
        (
            (-1.9199, 1.9199),
            (-1.7453, 1.7453),
            (-1.7453, 1.5708),
            (-1.6581, 1.6581),
            (-2.7925, 2.7925),
            (-0.1745, 1.7453),
        ),
        ("SO-ARM101-USD",),
    ),
    # Our own SO-100, in the frame of a LeRobot calibration.
    "so100": KnownModel(
        Frame(base_position=(0.0, 0.0, -_ABOVE_SO101["so100"])),
        _NAMES,
        ((-2.0, 2.0), (-1.7, 1.7), (-1.5708, 1.5708), (-1.77, 1.77), (-2.79, 2.79), (-0.2, 2.0)),
        (),
    ),
    # TheRobotStudio/SO-ARM100's SO-100.
    "so100-urdf": KnownModel(
        Frame(
            directions={"shoulder_pan": -1},
            zeros={"shoulder_lift": -1.8, "elbow_flex": 1.57079, "wrist_flex": 0.570796, "wrist_roll": 0.04866},
            base_position=(-0.006365, 0.0, -_ABOVE_SO101["so100"]),
            base_quaternion=_QUARTER_TURN,
        ),
        _NAMES,
        ((-2.0, 2.0), (0.0, 3.5), (-3.14158, 0.0), (-2.5, 1.2), (-3.14158, 3.14158), (-0.2, 2.0)),
        ("so_arm100",),
    ),
}


def known_frame(name: str, robot: Robot) -> Frame:
    """The frame of the published model `name`, which is a key of `KNOWN_FRAMES`, against `robot`."""
    if name not in KNOWN_FRAMES:
        raise InputError(f"there is no known frame {name!r}.\nUse one of {', '.join(KNOWN_FRAMES)}.")
    if robot.name not in _ABOVE_SO101:
        raise InputError(f"{name} is a frame of the SO-101 and SO-100, not of the {robot.title}.\nLeave it out.")
    frame = KNOWN_FRAMES[name].frame
    x, y, z = frame.base_position
    return frame.model_copy(update={"base_position": (x, y, z + _ABOVE_SO101[robot.name])})
