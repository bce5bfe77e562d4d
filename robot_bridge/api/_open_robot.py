"""`open_robot`: your own loop, inside the same safety checks as `run`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Unpack

from robot_bridge.api._ports import PortLike, connect
from robot_bridge.api._session_options import SessionOptions, calibration_for, session_config
from robot_bridge.motion.config import SafetyConfig
from robot_bridge.profile.profile import Profile
from robot_bridge.robot.description import Robot
from robot_bridge.robot.sensors import Sensor
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.runtime import consent
from robot_bridge.runtime.config import SessionConfig
from robot_bridge.runtime.listener import Listener
from robot_bridge.runtime.open_robot import OpenRobot
from robot_bridge.runtime.recording import recorded
from robot_bridge.runtime.session import Session
from robot_bridge.types import Confirm, StrPath


@contextmanager
def open_robot(
    port: PortLike = None,
    *,
    rate: float | None = None,
    robot: StrPath | Robot | None = None,
    profile: StrPath | Profile | None = None,
    settings: Sequence[ServoSettings] | None = None,
    sensors: Mapping[str, Sensor] | None = None,
    listener: Listener | None = None,
    record: StrPath | bool = True,
    overwrite: bool = False,
    safety: SafetyConfig | None = None,
    config: SessionConfig | None = None,
    confirm: Confirm | None = None,
    **options: Unpack[SessionOptions],
) -> Iterator[OpenRobot]:
    """Take charge of a robot for the length of a `with` block, at whose end it is brought to its safe state.

    Nothing moves until `reset` or `arm`. A safety rule raises SafetyError, once the robot is in its safe state.

    Args:
        port: A serial port or a sim:// URL. By default, the one attached adapter.
        rate: Ticks a second. By default, 50.
        robot: Its name or TOML file. By default, the robot whose servos answer.
        profile: The robot's, from `identify`, for the zeros that it measured.
        settings: Each servo's gains and limits. By default, the robot's usual ones.
        sensors: Your own, by name. Their values come as `State.extra`.
        listener: Is told of each tick and of the stop.
        record: The recording's path. True is a new file under ./out, and False is none.
        overwrite: Whether the recording may replace a file.
        safety: The limits on the motion.
        config: The session's other options.
        confirm: Is asked before a real robot moves.
        options: Any field of `safety`, and `calibration`, `imu_calibration`, `patience`, `dry_run` and `allow_leader`.
    """
    config = session_config(config, safety, options)
    config = replace(config, rate=config.rate if rate is None else rate, settings=settings or config.settings)
    with connect(port, robot) as connection:
        connection.sensors = {**connection.sensors, **(sensors or {})}
        session = Session(connection, replace(config, calibration=calibration_for(connection, config, profile)))
        if listener:
            session.add_listener(listener)
        with recorded(session, record, overwrite):
            consent.ask(session, "move as this program tells it to", confirm)
            yield OpenRobot(session)
