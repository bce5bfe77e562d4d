"""What can go wrong between the host and the servos."""

from collections.abc import Iterable

from robot_bridge.bus.hints import shell_command
from robot_bridge.errors import BridgeError, InputError


class PortError(InputError):
    """The port cannot be opened. `code` names the cause, as `doctor` reports it."""

    def __init__(self, message: str, code: str = "no_adapter", port: str = "") -> None:
        super().__init__(message)
        self.code, self.port = code, port


class BusError(BridgeError):
    """The port is open, but an exchange failed."""


class UnpluggedError(BusError):
    """The adapter has gone."""

    def __init__(self, port: str) -> None:
        super().__init__(
            f"the adapter on {port} has gone. Powered servos keep holding their last goal.\n"
            "Plug the USB cable back in. To make the robot limp, support it and run: "
            + shell_command("release", port=port)
        )


class NoReplyError(BusError):
    """The servos with these `ids` stay silent on `port`."""

    def __init__(self, ids: Iterable[int], port: str | None = None) -> None:
        self.ids = tuple(ids)
        super().__init__(
            f"no reply from servo ID {', '.join(map(str, self.ids))}.\n"
            f"Check the servos' power and cables, then run: {shell_command('doctor', port=port)}"
        )
