"""Waiting, after a fall, for the owner to stand the robot up and say so."""

import logging
import math
import time

from robot_bridge.runtime.input.steering import Steering
from robot_bridge.runtime.session import Session

POLL_PERIOD = 0.02  # s

logger = logging.getLogger(__name__)


def await_go_ahead(session: Session, steering: Steering, longest: float | None) -> bool:
    """Whether the owner asks to carry on within `longest` seconds, and not to finish. No servo is written to.

    Args:
        session: The one that the fall ended.
        steering: A keyboard or a gamepad.
        longest: None is no limit.
    """
    connection = session.connection
    steering.open()
    steering.paused = True
    steering.catch_up(session.state)
    cause = session.message.partition("\n")[0]
    logger.warning(f"Stopped: {cause} Stand it up, hold it, and press {steering.pause_control} to carry on.")
    deadline = connection.transport.now() + (math.inf if longest is None else longest)
    while steering.paused and not steering.finished and connection.transport.now() < deadline:
        connection.sleep(POLL_PERIOD)
        if connection.virtual:
            time.sleep(POLL_PERIOD)
        steering.update(0.0, session.state)
    return not (steering.paused or steering.finished)
