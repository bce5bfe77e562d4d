"""Reads our own recordings, whole or cut off."""

import json
import os
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np
import zstandard
from mcap import records
from mcap.exceptions import McapError
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC

from robot_bridge.calibration.model import Calibration
from robot_bridge.calibration.stored import StoredCalibration
from robot_bridge.errors import InputError
from robot_bridge.files import validated
from robot_bridge.logs import recording
from robot_bridge.logs.checks import MAX_ROWS, NotALog, checked
from robot_bridge.logs.joints import joint_order
from robot_bridge.logs.log import CUT_OFF, Log
from robot_bridge.logs.recording import Header, Phase
from robot_bridge.logs.repairs import held
from robot_bridge.logs.unpack import log_name
from robot_bridge.robot.description import Robot, load_robot
from robot_bridge.types import Array, StrPath

MAX_RECORDING_BYTES = 2**30
MAX_CHUNK_BYTES = 16 * 2**20
_DAMAGE = McapError, struct.error, zlib.error, zstandard.ZstdError, ValueError, OverflowError, RecursionError


@dataclass(frozen=True, eq=False)
class Recording:
    """What `run` or `identify` recorded.

    Attributes:
        path: The file.
        header: What stayed the same throughout.
        robot: The robot that the header names.
        signals: t, goal_t and phase, shape (rows,), and each vector signal that was recorded, (rows, width).
        events: Each one's time in s, and its text.
        stop_reason: Why it ended, or None if the file was cut off.
    """

    path: Path
    header: Header
    robot: Robot
    signals: dict[str, Array]
    events: tuple[tuple[float, str], ...]
    stop_reason: str | None

    def calibration(self) -> Calibration | None:
        """The calibration that turned counts into these angles, if the recording holds it."""
        if self.header.calibration is None:
            return None
        stored = validated(StoredCalibration, self.header.calibration, self.path, "recording")
        return stored.restored(self.robot, str(self.path))

    def log(self, rows: slice | None = None) -> Log:
        """These rows as a log; by default, all from the first complete reading on."""
        complete = np.isfinite(self.signals["position"]).all(axis=1)
        signals = {name: values[rows or slice(np.argmax(complete), None)] for name, values in self.signals.items()}
        goal = held(signals["goal"])
        waited = (signals["goal_t"] - signals["t"])[np.isfinite(signals["goal"]).any(axis=1)]
        held_out = signals["phase"] == Phase.HELD_OUT
        stop_reason = CUT_OFF if self.stop_reason is None else self.stop_reason
        cut_off = f"{self.path.name} is cut off or damaged, and is read up to that point."
        log = Log(
            name=log_name(self.path),
            source=str(self.path),
            robot=self.robot,
            t=signals["t"],
            goal_t=np.fmax(signals["goal_t"], signals["t"]),
            # Until its first goal, a powered servo holds the pose in which it was found.
            goal=np.where(np.isnan(goal), signals["position"][:1], goal),
            position=signals["position"],
            settings=tuple(self.header.settings.values()),
            acceleration_recorded=True,
            powered=signals["powered"] != 0,
            setpoint=signals.get("setpoint"),
            duty=signals.get("duty"),
            current=signals.get("current"),
            voltage=signals.get("voltage"),
            gyro=signals.get("gyro"),
            accelerometer=signals.get("accelerometer"),
            gravity=signals.get("gravity"),
            contacts=signals.get("contacts"),
            supply_voltage=self.header.supply_voltage,
            variant=self.header.variant,
            loop_latency=float(np.median(waited)) if waited.size else None,
            payload=self.header.payload,
            load=self.header.load,
            held_out=held_out if held_out.any() else None,
            in_transit=np.isin(signals["phase"], (Phase.WAITING, Phase.EASING, Phase.PARKING)),
            on_its_feet=bool(np.mean(signals.get("contacts", 0) == 1) > 0.1),
            calibration=self.calibration(),
            stop_reason=stop_reason,
            cut_short=self.header.purpose == "identify" and stop_reason != "finished",
            notes=(cut_off,) if self.stop_reason is None else (),
        )
        return checked(log, lambda row: f"tick {row + 1}")


@dataclass
class _Content:
    metadata: dict[str, dict[str, str]] = field(default_factory=dict)
    rows: bytearray = field(default_factory=bytearray)
    row_sizes: set[int] = field(default_factory=set)
    events: list[tuple[float, str]] = field(default_factory=list)


def read_recording(path: StrPath, robot: StrPath | Robot | None = None) -> Recording:
    """The recording at `path`. `robot` stands in for the description that its header names."""
    path = Path(path)
    content = _read_content(path)
    header = _header(content, path)
    description = load_robot(robot or header.robot)
    if joint_order(description, list(header.settings), path) != list(range(len(header.settings))):
        raise InputError(f"{path} lists the joints in another order.\nUse the description that it was made with.")
    slices, width = recording.row_slices(header)
    if not content.rows:
        raise InputError(f"{path} was cut off before its first tick.\nRecord or copy it again.")
    if content.row_sizes != {8 * width}:
        raise InputError(f"{path} is damaged: its rows do not match its header.\nCopy it again.")
    rows = np.frombuffer(content.rows, "<f8").reshape(-1, width)
    signals = {name: rows[:, column] for column, name in enumerate(recording.SCALARS)}
    for name, where in slices.items():
        if name in ("position", "speed", "goal", "powered") or not np.isnan(rows[:, where]).all():
            signals[name] = rows[:, where]
    stop_reason = content.metadata.get(recording.END_RECORD, {}).get("stop_reason")
    return Recording(path, header, description, signals, tuple(content.events), stop_reason)


def _header(content: _Content, path: Path) -> Header:
    record = content.metadata.get(recording.HEADER_RECORD, {})
    has_checksum = len(record) > 1  # Version 0.2.0 wrote none.
    if has_checksum and record != recording.header_record(record.get("json", "")):
        raise InputError(f"{path} is damaged: its header does not match its checksum.\nCopy it again.")
    try:
        document = json.loads(record["json"])
        version = document["format_version"]
    except (KeyError, TypeError, ValueError, RecursionError):
        raise InputError(
            f"{path} has no robot-bridge header: it is cut off, damaged, or another program's MCAP file."
            "\nCopy it again, or export its goals and positions as CSV."
        ) from None
    if version != 1:
        raise InputError(f"{path} is a version {version} recording, and we read version 1.\nUpgrade robot-bridge.")
    return validated(Header, document, path, "recording")


def _read_content(path: Path) -> _Content:
    try:
        with path.open("rb") as file:
            if not (magic := file.read(len(MCAP0_MAGIC))):
                raise InputError(f"{path} is empty.\nRecord or copy it again.")
            if magic != MCAP0_MAGIC:
                raise NotALog(f"{path} is not an MCAP recording.\nCheck that it is the right file.")
            file.seek(max(file.seek(0, os.SEEK_END) - len(magic), 1))
            finished = file.read() == magic
            file.seek(0)
            return _scan(file, path, finished)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.\nCheck the path.") from None


def _scan(file: BinaryIO, path: Path, finished: bool) -> _Content:
    content, messages, indexed = _Content(), 0, 0
    topics: dict[int, str] = {}
    try:
        for record in _records(file):
            if isinstance(record, records.Message):
                messages += 1
                _add_message(content, topics.get(record.channel_id), record.data)
                if messages > MAX_ROWS or len(content.rows) > MAX_RECORDING_BYTES:
                    raise InputError(f"{path} is over the limit of {MAX_ROWS:,} ticks or 1 GiB.\nRecord shorter runs.")
            elif isinstance(record, records.MessageIndex):
                indexed += len(record.records)
            elif isinstance(record, records.Channel):
                topics[record.id] = record.topic
            elif isinstance(record, records.Metadata):
                content.metadata[record.name] = record.metadata
    except (*_DAMAGE, KeyError, TypeError):
        # A crash leaves no closing magic, and all before the cut is good. With the magic, the damage came later.
        if finished:
            raise InputError(f"{path} is damaged: a checksum or a length in it is wrong.\nCopy it again.") from None
    if indexed > messages:  # MCAP readers pass over a chunk whose type byte has changed.
        raise InputError(f"{path} is damaged: {indexed - messages} of its ticks cannot be read.\nCopy it again.")
    return content


def _add_message(content: _Content, topic: str | None, message: bytes) -> None:
    if topic == recording.TICK_TOPIC:
        row = message[len(recording.CDR_LITTLE_ENDIAN) :]
        content.rows += row
        content.row_sizes.add(len(row))
    elif topic == recording.EVENT_TOPIC:
        event = json.loads(message)
        content.events.append((float(event["t"]), str(event["text"])))


def _records(file: BinaryIO) -> Iterator[records.McapRecord]:
    """Every record in file order. Chunks are unpacked here, since the library would unpack one of any size."""
    unpacked = 0
    for record in StreamReader(file, emit_chunks=True, validate_crcs=True, record_size_limit=MAX_CHUNK_BYTES).records:
        if not isinstance(record, records.Chunk):
            yield record
            continue
        if record.compression:
            record.data = zstandard.ZstdDecompressor().stream_reader(record.data).read(MAX_CHUNK_BYTES)
            record.compression = ""
        unpacked += len(record.data)
        if len(record.data) != record.uncompressed_size or unpacked > 2 * MAX_RECORDING_BYTES:
            raise ValueError("a chunk has the wrong size")
        yield from breakup_chunk(record, validate_crc=True)
