"""Turning torque off, whatever state the bus is in."""

from collections.abc import Sequence

from robot_bridge.bus import frames
from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import ATTEMPTS, Bus

ALL_OFF = frames.write_request(frames.BROADCAST, reg.TORQUE_ENABLE.address, b"\x00")
DRAIN_TIME = 0.002  # So that the bytes have left the adapter before its baud rate changes or it closes.


def make_limp(bus: Bus, ids: Sequence[int]) -> list[int]:
    """Turn every servo on the wire off, and return those of `ids` that do not confirm it.

    A broadcast also reaches servos whose replies are lost. It goes three times, in case a broken frame swallows one.
    """
    unconfirmed = list(ids)
    for _ in range(ATTEMPTS):
        for _ in range(3):
            bus.transport.write(ALL_OFF)
        bus.transport.sleep_until(bus.transport.now() + bus.wire_time(3 * len(ALL_OFF)) + DRAIN_TIME)
        replies = bus.gather(unconfirmed, reg.TORQUE_ENABLE.address, 1)
        unconfirmed = [servo for servo in unconfirmed if servo not in replies or replies[servo].payload != b"\x00"]
        if not any(servo in replies for servo in unconfirmed):
            break
    return unconfirmed
