"""Records a session."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from robot_bridge.calibration.stored import StoredCalibration
from robot_bridge.logs.recorder import Recorder
from robot_bridge.logs.recording import Header
from robot_bridge.outputs import results_file
from robot_bridge.runtime.safety.stops import Reason, disk_stop
from robot_bridge.runtime.session import Session
from robot_bridge.types import StrPath


@contextmanager
def recorded(session: Session, path: StrPath | bool, overwrite: bool = False, **header: Any) -> Iterator[Session]:
    """Enter `session` with a recorder that outlasts it, so that the stop is on file too.

    Args:
        session: One that has not been entered.
        path: The recording's. True is a new file under ./out, and False is none.
        overwrite: Whether a file at `path` may be replaced.
        header: Fields of the recording's `Header`, on top of all that the session's limiter was built from.
    """
    if not path:
        with session:
            yield session
        return
    with results_file(None if path is True else path, "run", ".mcap", overwrite) as chosen:
        recorder = Recorder(chosen, session.robot, _header(session, header), overwrite=overwrite or path is True)
        session.record_to(recorder)
        try:
            with session:
                yield session
        finally:
            recorder.close(session.reason or "")
            if recorder.error and session.reason is Reason.FINISHED:
                session.end.blame(disk_stop(recorder.error))
            if recorder.error:
                session.messages.warn(f"The recording is incomplete: {recorder.error}.")
                session.messages.flush()


def _header(session: Session, given: dict[str, Any]) -> Header:
    robot, connection = session.robot, session.connection
    known = {
        **asdict(session.safety),
        "payload": session.safety.payload or None,  # Nobody has said that there is none.
        "purpose": "run",
        "robot": robot.source,
        "settings": dict(zip(robot.joint_names, session.settings, strict=True)),
        "rate": session.rate,
        "port": connection.name,
        "simulated": connection.emulation is not None,
        "supply_voltage": session.voltage,
        "calibration": StoredCalibration.of(session.calibration).model_dump(mode="json"),
    }
    return Header(**known | given)
