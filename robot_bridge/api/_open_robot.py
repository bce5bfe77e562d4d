"""`open_robot`: your own loop, inside the same safety checks as `run`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from numpy.typing import ArrayLike

from robot_bridge.api._ports import PortLike, connect
from robot_bridge.logs.recording import Phase
from robot_bridge.motion.config import MAX_SPEED
from robot_bridge.robot.description import Robot
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.robot.state import State
from robot_bridge.runtime import consent as briefing
from robot_bridge.runtime.recording import recorded
from robot_bridge.runtime.safety.stops import require_positive
from robot_bridge.runtime.session import Session
from robot_bridge.types import Confirm, StrPath


class OpenRobot:
    """Angles are radians, in the order of `joint_names`. `limits` has shape (joints, 2)."""

    def __init__(self, session: Session, max_speed: float) -> None:
        self.session = session
        self.joint_names, self.home, self.limits = session.robot.joint_names, session.robot.home, session.limits
        self.recording = session.recorder.path if session.recorder else None
        self._max_speed = max_speed

    def reset(self, pose: ArrayLike | None = None) -> State:
        """Arm the robot if need be, and ease it to `pose` or else to its home."""
        self.session.arm()
        self.session.start_at(self.home if pose is None else pose)
        self.session.enter_phase(Phase.POLICY)
        return self.session.state

    def step(self, target: ArrayLike) -> State:
        """Send what is safe of `target`, wait for the next tick, and return the new state."""
        return self.session.step(target, self._max_speed)


@contextmanager
def open_robot(
    port: PortLike = None,
    *,
    rate: float = 50.0,
    robot: StrPath | Robot | None = None,
    calibration: StrPath | None = None,
    imu_calibration: StrPath | None = None,
    settings: Sequence[ServoSettings] | None = None,
    record: StrPath | bool = True,
    dry_run: bool = False,
    max_speed: float = MAX_SPEED,
    table_height: float = 0.0,
    allow_table: bool = False,
    payload: float = 0.0,
    patience: float | None = None,
    notify: Callable[[str], None] = lambda message: None,
    confirm: Confirm | None = None,
) -> Iterator[OpenRobot]:
    """Nothing moves until `reset`. A safety rule raises Stop, by which time the robot is in its safe state.

    Leaving the block stops the robot, and so does calling neither `reset` nor `step` for `patience` seconds.
    """
    require_positive(max_speed=max_speed)
    with connect(port, robot) as connection:
        session = Session(
            connection,
            rate=rate,
            settings=settings,
            calibration=calibration,
            imu_calibration=imu_calibration,
            table_height=table_height,
            allow_table=allow_table,
            payload=payload,
            dry_run=dry_run,
            patience=patience,
            notify=notify,
        )
        with recorded(session, record, max_speed=max_speed):
            briefing.ask(session, "move as this program tells it to", confirm)
            yield OpenRobot(session, max_speed)
