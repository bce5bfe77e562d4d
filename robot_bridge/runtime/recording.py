"""Records a session."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from robot_bridge.files import fresh_path
from robot_bridge.logs.recorder import Recorder
from robot_bridge.logs.recording import Header
from robot_bridge.runtime.safety.stops import Reason, cause_of, disk_stop
from robot_bridge.runtime.session import Session
from robot_bridge.types import StrPath


@contextmanager
def recorded(session: Session, path: StrPath | bool, **header: Any) -> Iterator[Session]:
    """Enter `session` with a recorder that outlasts it, so that the stop is on file too.

    A `path` of True is a new file under ./out, and False is none. `header` adds to what the session knows.
    """
    if not path:
        with session:
            yield session
        return
    robot, connection = session.robot, session.connection
    known = {
        "purpose": "run",
        "robot": robot.source,
        "settings": dict(zip(robot.joint_names, session.settings, strict=True)),
        "rate": session.rate,
        "port": connection.name,
        "simulated": connection.simulation is not None,
        "supply_voltage": session.voltage,
        "payload": session.payload or None,
        "table_height": session.table_height,
        "allow_table": session.allow_table,
    }
    recorder = session.recorder = Recorder(
        fresh_path("run", ".mcap") if path is True else path, robot, Header(**known | header)
    )
    try:
        with session:
            yield session
    finally:
        recorder.close(session.reason or "")
        if recorder.error and session.reason is Reason.FINISHED:
            session.reason, session.message = cause_of(disk_stop(recorder.error))
        if recorder.error:
            session.messages.warn(f"The recording is incomplete: {recorder.error}.")
            session.messages.flush()
