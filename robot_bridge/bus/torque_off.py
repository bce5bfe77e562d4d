"""Turning torque off, whatever state the bus is in."""

from collections.abc import Sequence

from robot_bridge.bus import packets
from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import ATTEMPTS, Bus

ALL_OFF = packets.write_request(packets.BROADCAST, reg.TORQUE_ENABLE.address, b"\x00")
REPEATS = 3  # A broken frame before it can swallow a request.
DRAIN_TIME = 0.002  # So that the bytes have left the adapter before its baud rate changes or it closes.


def make_limp(bus: Bus, ids: Sequence[int]) -> list[int]:
    """Turn these servos off, and return those that do not confirm it. Others on the wire, such as wheels, stay on."""
    rows = b"".join(bytes((servo, 0)) for servo in ids)
    unconfirmed = list(ids)
    for _ in range(ATTEMPTS):
        _send_repeatedly(bus, packets.sync_write_request(reg.TORQUE_ENABLE.address, reg.TORQUE_ENABLE.size, rows))
        replies = bus.gather(unconfirmed, reg.TORQUE_ENABLE.address, 1)
        unconfirmed = [servo for servo in unconfirmed if servo not in replies or replies[servo].payload != b"\x00"]
        if not any(servo in replies for servo in unconfirmed):
            break
    return unconfirmed


def make_all_limp(bus: Bus) -> None:
    """Tell every servo at the bus's baud rate to turn off, whatever its ID. None replies."""
    _send_repeatedly(bus, ALL_OFF)


def _send_repeatedly(bus: Bus, request: bytes) -> None:
    for _ in range(REPEATS):
        bus.transport.write(request)
    bus.transport.sleep_until(bus.transport.now() + bus.wire_time(REPEATS * len(request)) + DRAIN_TIME)
