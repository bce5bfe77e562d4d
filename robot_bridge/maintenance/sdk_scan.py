"""The scan again, through feetech-servo-sdk's own packet code."""

from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module

from robot_bridge.bus.driver import PATIENT
from robot_bridge.bus.transport import Transport
from robot_bridge.maintenance.findings import Problem

ATTEMPTS = 3


class _SdkPort:
    """The SDK's PortHandler over a transport, since we hold the port exclusively and it may be an emulated one."""

    def __init__(self, transport: Transport) -> None:
        self.is_using = False
        self._transport, self._deadline = transport, 0.0

    def clearPort(self) -> None:
        """The SDK's own leaves stale input in place."""

    def writePort(self, packet: Sequence[int]) -> int:
        self._transport.write(bytes(packet))
        return len(packet)

    def readPort(self, length: int) -> bytes:
        return self._transport.read(length, max(0.0, self._deadline - self._transport.now()))

    def setPacketTimeout(self, length: int) -> None:
        self._deadline = self._transport.now() + PATIENT.first

    def isPacketTimeout(self) -> bool:
        return self._transport.now() >= self._deadline


def sdk_scan(transport: Transport, ids: Sequence[int]) -> dict[int, int]:
    """The model number of each servo that the SDK can ping."""
    sdk = import_module("scservo_sdk")
    protocol, port, models = sdk.PacketHandler(0), _SdkPort(transport), {}
    for servo in ids:
        for _ in range(ATTEMPTS):
            transport.sleep_until(transport.now() + PATIENT.rest)
            transport.discard_input()
            try:
                model, result, _ = protocol.ping(port, servo)
            except IndexError:  # It does not check a reply's length.
                port.is_using = False
                continue
            if result == sdk.COMM_SUCCESS:
                models[servo] = model
                break
    return models


def disagreements(ours: Mapping[int, int], theirs: Mapping[int, int], echo: bool) -> Iterator[Problem]:
    """Where the two scans differ. Both map IDs to model numbers."""
    cure = (
        "The adapter echoes, which the SDK cannot handle. LeRobot before 0.7 needs another adapter."
        if echo
        else "The bus is unreliable. Reseat the cables and run doctor again."
    )
    for servo in sorted(ours.keys() | theirs.keys()):
        if ours.get(servo) != theirs.get(servo):
            seen = [f"model {side[servo]}" if servo in side else "nothing" for side in (ours, theirs)]
            cause = f"at ID {servo}, robot-bridge finds {seen[0]} and feetech-servo-sdk finds {seen[1]}"
            yield Problem(servo=servo, code="sdk_disagrees", message=f"{cause}.\n{cure}")
