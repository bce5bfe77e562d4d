"""Takes the drive off servos that stay powered. Their motors then brake, where limp ones would coast."""

from collections.abc import Sequence

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.runtime.servos import Reading, Servos
from robot_bridge.runtime.session_registers import SINKING_CAP, RegisterValues
from robot_bridge.types import Array

LEAST_GAIN = 1
LOOK_PERIOD, MOST_LOOKS = 0.06, 12  # s
SETTLED = 0.005  # rad between two looks
BLINK = 0.025  # s


def sink(servos: Servos) -> None:
    """Let the joints settle on whatever bears them, which may lie beyond the range that goals can reach."""
    transport, position = servos.bus.transport, servos.read_every_joint().position
    servos.bus.sync_write(servos.ids, reg.TORQUE_LIMIT, [SINKING_CAP] * len(servos.ids))
    for _ in range(MOST_LOOKS):
        transport.sleep_until(transport.now() + LOOK_PERIOD)
        before, position = position, servos.read_every_joint().position
        if np.abs(position - before).max() < SETTLED:
            return


def cancel_countdown(servos: Servos, reading: Reading, started: Array, values: Sequence[RegisterValues]) -> bool:
    """Give a moment of ease to the joints that need one to stop their overload timers. Returns whether any did.

    Left to run, a timer would cut the drive that holds the robot up.
    """
    still_pushing = started & (100 * np.abs(reading.duty) >= servos.register(reg.PROTECTIVE_TORQUE))
    if not (joints := sorted(servos.live.intersection(np.flatnonzero(still_pushing).tolist()))):
        return False
    bus, ids = servos.bus, [servos.ids[joint] for joint in joints]
    try:
        bus.set(ids, reg.P_GAIN, LEAST_GAIN)
        bus.transport.sleep_until(bus.transport.now() + BLINK)
    finally:
        bus.set(ids, reg.P_GAIN, [values[joint][reg.P_GAIN] for joint in joints])
    return True
