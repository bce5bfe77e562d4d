"""Faults of the computer: programs that take the port, a slow adapter, and clashing Python packages."""

from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from robot_bridge.bus import adapters
from robot_bridge.bus.adapters import real_device
from robot_bridge.maintenance.findings import Problem

SYS = Path("/sys")
UDEV_DATA = Path("/run/udev/data")
SLOWEST_LATENCY = 2  # ms
SDK_REPAIR = (
    "pip uninstall ftservo-python-sdk vassar-feetech-servo-sdk && pip install --force-reinstall feetech-servo-sdk"
)


def why_no_port() -> str | None:
    """The reason that a plugged-in adapter has no serial port, if there is such an adapter."""
    for device in SYS.glob("bus/usb/devices/*"):
        usb_id = int(_read(device / "idVendor") or "0", 16), int(_read(device / "idProduct") or "0", 16)
        if usb_id in adapters.CHIPS and not any(device.glob("*:*/tty*")):
            plugged = f"A {adapters.CHIPS[usb_id]} adapter is plugged in but has no serial port"
            if "brltty" in adapters.processes().values():
                return f"{plugged}: brltty took it for a braille display. Run: sudo apt remove brltty, then replug it."
            return f"{plugged}: its driver is missing, or brltty took it for a braille display. See: sudo dmesg"
    return None


def check_port(device: str) -> Iterator[Problem]:
    """Faults of the adapter's driver."""
    name = Path(real_device(device)).name
    latency = int(_read(SYS / "bus/usb-serial/devices" / name / "latency_timer") or 0)
    if latency > SLOWEST_LATENCY:
        yield Problem(
            servo=None,
            code="latency",
            message=f"the FTDI adapter holds replies back for {latency} ms, which limits the control rate.\n"
            "Run: robot-bridge udev --install",
        )


def modem_manager_may_probe(device: str) -> bool:
    """Whether ModemManager is running, and has not been told to leave this port alone."""
    number = _read(SYS / "class/tty" / Path(real_device(device)).name / "dev")
    if not number or "ID_MM_DEVICE_IGNORE=1" in _read(UDEV_DATA / f"c{number}"):
        return False
    return "ModemManager" in adapters.processes().values()


def check_sdk() -> Iterator[Problem]:
    """Three packages on PyPI install a module named scservo_sdk, and only one is feetech-servo-sdk."""
    try:
        intact = hasattr(import_module("scservo_sdk"), "PacketHandler")
    except ImportError:
        return
    if not intact:
        yield Problem(
            servo=None,
            code="sdk_clash",
            message="the module scservo_sdk has no PacketHandler: another package has overwritten feetech-servo-sdk's "
            f"files. robot-bridge works regardless, but `sdk=True` and LeRobot before 0.7 do not.\nRun: {SDK_REPAIR}",
        )


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace").strip()
    return ""
