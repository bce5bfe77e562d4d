"""Writes a recording without ever making the control loop wait for the disk."""

import json
import os
import threading
import time
from collections import deque
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, Self, cast
from uuid import uuid4

import numpy as np
from mcap.writer import Writer

from robot_bridge.errors import InputError
from robot_bridge.logs import recording
from robot_bridge.logs.movable_file import MovableFile
from robot_bridge.logs.recording import Header, Phase
from robot_bridge.outputs import require_free
from robot_bridge.robot.description import Robot
from robot_bridge.robot.state import State
from robot_bridge.types import Array, StrPath

FLUSH_PERIOD = 0.5
MAX_WAITING_ROWS = 50_000
MAX_FRAME_BYTES = 2**30  # In one recording, so that it can still be read.
MAX_WAITING_FRAME_BYTES = 64 * 2**20
CLOSE_TIMEOUT = 10.0
_EVENT_SCHEMA = {"type": "object", "properties": {"t": {"type": "number"}, "text": {"type": "string"}}}


class Recorder:
    """Writes one recording. `append` queues a row; a thread writes the queue twice a second.

    Nothing raises once the file is open. If the disk fills or stalls, `error` says so and later rows are dropped.

    Args:
        path: The MCAP file to write.
        robot: The robot whose joints and sensors the rows hold.
        header: What stays the same throughout.
        overwrite: Replace a file at `path`. That happens only once the first rows are on the disk.
    """

    def __init__(self, path: StrPath, robot: Robot, header: Header, overwrite: bool = False) -> None:
        require_free([path], overwrite)
        self.path = Path(path)
        self._destination = self.path.absolute()  # The caller's code may change the working folder.
        first_path = self._destination
        if overwrite and os.path.lexists(path):
            first_path = self._destination.with_name(f".{uuid4().hex}.partial")
        self.phase = Phase.WAITING
        self.error: str | None = None
        self.rows = 0
        header = header.model_copy(update={"imu": robot.imu_site is not None, "feet": robot.foot_geoms})
        slices, width = recording.row_slices(header)
        self._row = np.zeros(width)
        self._views = {name: self._row[where] for name, where in slices.items()}
        self._waiting: deque[tuple[float, bytes]] = deque()
        self._events: deque[tuple[float, str]] = deque()
        self._frames: deque[tuple[str, float, bytes]] = deque()
        self._frame_channels: dict[str, int] = {}
        self._frame_bytes = self._written_frame_bytes = 0
        self._epoch_ns: int | None = None
        self._stop_reason = ""
        self._closing = threading.Event()
        self._open(first_path, header)
        self._thread = threading.Thread(target=self._write_until_closed, name="recorder", daemon=True)
        self._thread.start()

    def append(
        self,
        state: State,
        goal: Array | None,
        goal_t: float,
        *,
        powered: Array | bool = True,
        **signals: Array | None,
    ) -> None:
        """One tick: what was read at `state.t`, and the goal that was sent in answer at `goal_t`.

        `signals` are any of duty, voltage, temperature, status, setpoint, current and command. Those left out are NaN.
        """
        if self.error:
            return
        if len(self._waiting) > MAX_WAITING_ROWS:
            self.error = f"the disk cannot keep up with {self.path}"
            return
        row, views = self._row, self._views
        row.fill(np.nan)
        row[0], row[1], row[2] = state.t, goal_t, float(self.phase)
        views["position"][:], views["speed"][:], views["powered"][:] = state.position, state.speed, powered
        signals["goal"] = goal
        signals["gyro"], signals["accelerometer"] = state.gyro, state.accelerometer
        signals["gravity"], signals["contacts"] = state.gravity, state.contacts
        for name, values in signals.items():
            if values is not None and name in views:
                views[name][:] = values
        if self._epoch_ns is None:
            self._epoch_ns = time.time_ns() - round(state.t * 1e9)
        self._waiting.append((state.t, row.tobytes()))
        self.rows += 1

    def event(self, text: str) -> None:
        """Note something that happened at the latest tick."""
        if not self.error:
            self._events.append((float(self._row[0]), text))

    @property
    def is_full_of_frames(self) -> bool:
        """Whether it takes no more of them."""
        return self._frame_bytes >= MAX_FRAME_BYTES

    def add_frame(self, camera: str, t: float, jpeg: bytes) -> None:
        """Queue the picture that `camera` showed at the tick of `t`."""
        if self._frame_bytes - self._written_frame_bytes > MAX_WAITING_FRAME_BYTES:
            self.error = self.error or f"the disk cannot keep up with the frames for {self.path}"
        if not self.error and not self.is_full_of_frames:
            self._frame_bytes += len(jpeg)
            self._frames.append((camera, t, jpeg))

    def close(self, stop_reason: str = "") -> None:
        """Finish the file. A recording with no rows is removed, and an earlier file of its name stays."""
        if self._closing.is_set():
            return
        self._stop_reason = stop_reason
        self._closing.set()
        self._thread.join(CLOSE_TIMEOUT)
        if self._thread.is_alive():
            self.error = f"the disk does not answer, so {self.path} is unfinished"
        elif not self.rows or self._file.path != self._destination:
            self.rows = 0  # None reached the disk.
            with suppress(OSError):
                self._file.path.unlink()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close("" if kind is None else "interrupted" if issubclass(kind, KeyboardInterrupt) else "error")

    def _open(self, path: Path, header: Header) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = MovableFile(path)
        except OSError as error:
            raise InputError(f"{self._failure(error)}.\nChoose another place for the recording.") from None
        try:
            self._begin(header)
        except OSError as error:
            with suppress(OSError):
                self._file.close()
            self._file.path.unlink(missing_ok=True)
            raise InputError(f"{self._failure(error)}.\nChoose another place, or free some space.") from None

    def _begin(self, header: Header) -> None:
        writer = self._writer = Writer(cast(IO[bytes], self._file), enable_data_crcs=True)
        writer.start()
        writer.add_metadata(recording.HEADER_RECORD, recording.header_record(header.model_dump_json()))
        tick = writer.register_schema("robot_bridge/msg/Tick", "ros2msg", recording.tick_schema(header).encode())
        event = writer.register_schema("robot_bridge.Event", "jsonschema", json.dumps(_EVENT_SCHEMA).encode())
        self._tick_channel = writer.register_channel(recording.TICK_TOPIC, "cdr", tick)
        self._event_channel = writer.register_channel(recording.EVENT_TOPIC, "json", event)
        writer.flush()

    def _write_until_closed(self) -> None:
        try:
            with closing(self._file):
                while not self._closing.wait(FLUSH_PERIOD):
                    self._write_waiting()
                self._write_waiting()
                self._writer.add_metadata(recording.END_RECORD, {"stop_reason": self._stop_reason})
                self._writer.finish()
                self._file.sync()
        except OSError as error:
            self.error = self._failure(error)

    def _write_waiting(self) -> None:
        rows = len(self._waiting)
        for _ in range(rows):
            t, row = self._waiting.popleft()
            self._add(self._tick_channel, t, recording.CDR_LITTLE_ENDIAN + row)
        while self._events and self._epoch_ns is not None:
            t, text = self._events.popleft()
            self._add(self._event_channel, t, json.dumps({"t": t, "text": text}).encode())
        for _ in range(len(self._frames) if self._epoch_ns is not None else 0):
            self._write_frame(*self._frames.popleft())
        self._writer.flush()
        self._file.sync()  # A battery robot's computer can lose power at any time.
        if rows and self._file.path != self._destination:
            self._file.move_to(self._destination)

    def _write_frame(self, camera: str, t: float, jpeg: bytes) -> None:
        if camera not in self._frame_channels:
            schema = self._writer.register_schema(recording.FRAME_TYPE, "ros2msg", recording.FRAME_SCHEMA.encode())
            self._frame_channels[camera] = self._writer.register_channel(
                recording.FRAME_TOPIC.format(camera), "cdr", schema
            )
        self._add(self._frame_channels[camera], t, recording.frame_message(camera, self._stamp(t), jpeg))
        self._written_frame_bytes += len(jpeg)

    def _stamp(self, t: float) -> int:
        return max((self._epoch_ns or 0) + round(t * 1e9), 0)

    def _add(self, channel: int, t: float, message: bytes) -> None:
        stamp = self._stamp(t)
        self._writer.add_message(channel, log_time=stamp, data=message, publish_time=stamp)

    def _failure(self, error: OSError) -> str:
        return f"cannot write {self.path}: {error.strerror}"
