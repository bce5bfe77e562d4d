"""What can go wrong between the host and the servos."""

from collections.abc import Iterable

from robot_bridge.errors import BridgeError, InputError


class PortError(InputError):
    """The port cannot be opened. `code` names the cause, as `doctor` reports it."""

    def __init__(self, message: str, code: str = "no_adapter", port: str = "") -> None:
        super().__init__(message)
        self.code, self.port = code, port


class BusError(BridgeError):
    """The port is open, but an exchange failed."""


class UnpluggedError(BusError):
    def __init__(self, port: str) -> None:
        super().__init__(
            f"the adapter on {port} has gone. Powered servos keep holding their last goal.\n"
            "Plug the USB cable back in. To make the robot limp, support it and run: robot-bridge release"
        )


class NoReplyError(BusError):
    def __init__(self, ids: Iterable[int]) -> None:
        self.ids = tuple(ids)
        super().__init__(
            f"no reply from servo ID {', '.join(map(str, self.ids))}.\n"
            "Check the servos' power and cables, then run: robot-bridge doctor"
        )
