"""The layout of our own recordings: an MCAP file with a header and one fixed-size row a tick.

A row is a ROS 2 (CDR) message of float64 fields only. Foxglove and PlotJuggler decode that by themselves, and to us
it is the bytes of a NumPy array. Cameras' frames are ROS 2's CompressedImage, which Foxglove's Image panel shows.
"""

import re
import struct
import zlib
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, Literal

from pydantic import Field

from robot_bridge.files import Document
from robot_bridge.logs.log import PendulumLoad
from robot_bridge.motion.config import MAX_SPEED
from robot_bridge.robot.settings import ServoSettings

HEADER_RECORD = "robot_bridge/header"
END_RECORD = "robot_bridge/end"
TICK_TOPIC = "/tick"
EVENT_TOPIC = "/event"
CDR_LITTLE_ENDIAN = b"\x00\x01\x00\x00"
FRAME_TOPIC = "/camera/{}/compressed"
FRAME_TYPE = "sensor_msgs/msg/CompressedImage"
FRAME_SCHEMA = f"\n{'=' * 80}\n".join(
    [
        "std_msgs/Header header\nstring format\nuint8[] data",
        "MSG: std_msgs/Header\nbuiltin_interfaces/Time stamp\nstring frame_id",
        "MSG: builtin_interfaces/Time\nint32 sec\nuint32 nanosec\n",
    ]
)

SCALARS = ("t", "goal_t", "phase")
JOINT_SIGNALS = (
    "position", "speed", "goal", "powered", "duty", "voltage", "temperature", "status", "setpoint", "current"
)  # fmt: skip
IMU_SIGNALS = ("gyro", "accelerometer", "gravity")


class Phase(IntEnum):
    """What the robot was doing at a tick."""

    WAITING = 0
    EASING = 1
    POLICY = 2
    EXCITATION = 3
    HELD_OUT = 4
    PARKING = 5


class Header(Document):
    """What stays the same throughout a recording."""

    format_version: Literal[1] = 1
    purpose: Literal["run", "identify"]
    robot: str = Field(description="A built-in robot's name, or the path of a robot's TOML file")
    settings: dict[str, ServoSettings] = Field(min_length=1, max_length=64, description="By joint, in the rows' order")
    rate: float = Field(gt=0, description="Ticks a second, as planned")
    port: str = ""
    simulated: bool = False
    supply_voltage: float | None = Field(None, gt=0, le=30)
    variant: str | None = None
    payload: float | None = Field(None, ge=0, le=5)
    load: PendulumLoad | None = None
    table_height: float = 0.0
    allow_table: bool = False
    max_speed: float = Field(MAX_SPEED, gt=0, description="The limit on the targets, in rad/s")
    grip: float | None = Field(None, description="The duty of a lasting grip, if it was set")
    calibration: dict[str, Any] | None = None
    policy: str | None = None
    contract: dict[str, Any] | None = None
    commands: tuple[str, ...] = Field((), max_length=1024, description="A label for each value of `command`")
    imu: bool = Field(False, description="Set by the recorder")
    feet: tuple[str, ...] = Field((), max_length=64, description="Set by the recorder")


def header_record(text: str) -> dict[str, str]:
    """A header's JSON with its checksum. MCAP's own covers it only once the file is finished."""
    return {"json": text, "crc32": f"{zlib.crc32(text.encode()):08x}"}


def vector_signals(header: Header) -> dict[str, Sequence[str]]:
    """The signals that follow the scalars in a row, each with its elements' labels."""
    signals: dict[str, Sequence[str]] = dict.fromkeys(JOINT_SIGNALS, tuple(header.settings))
    signals |= dict.fromkeys(IMU_SIGNALS if header.imu else (), ("x", "y", "z"))
    signals |= {"contacts": header.feet, "command": header.commands}
    return {name: labels for name, labels in signals.items() if labels}


def row_slices(header: Header) -> tuple[dict[str, slice], int]:
    """Where each vector signal lies in a row, and the row's width."""
    slices, width = {}, len(SCALARS)
    for name, labels in vector_signals(header).items():
        slices[name] = slice(width, width + len(labels))
        width += len(labels)
    return slices, width


def tick_schema(header: Header) -> str:
    """The row as a ROS 2 message definition, so that viewers show `position.elbow_flex`."""
    signals = vector_signals(header)
    lines = [f"float64 {name}" for name in SCALARS] + [f"robot_bridge/{name.title()} {name}" for name in signals]
    for name, labels in signals.items():
        lines += ["=" * 80, f"MSG: robot_bridge/{name.title()}", *(f"float64 {field}" for field in _fields(labels))]
    return "\n".join(lines) + "\n"


def frame_message(camera: str, stamp_ns: int, jpeg: bytes) -> bytes:
    """A frame in the layout of FRAME_SCHEMA."""
    message = struct.pack("<iI", *divmod(stamp_ns, 10**9))
    for part in (camera.encode() + b"\0", b"jpeg\0", jpeg):
        message += bytes(-len(message) % 4) + struct.pack("<I", len(part)) + part  # CDR aligns each length.
    return CDR_LITTLE_ENDIAN + message


def _fields(labels: Sequence[str]) -> list[str]:
    """Labels as distinct ROS 2 field names, which allow only lower-case ASCII words joined by underscores."""
    names = ["_".join(re.findall("[a-z0-9]+", label.lower())) for label in labels]
    if len(set(names)) == len(names) and all(name[:1].isalpha() for name in names):
        return names
    return [f"n{index}_{name}".rstrip("_") for index, name in enumerate(names)]
