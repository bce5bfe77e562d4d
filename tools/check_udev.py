"""Run the udev rules through `udevadm test` on imitation adapters, and check what each is given.

    python tools/check_udev.py

Needs Linux, udevadm and unshare. /sys, /dev and /run are replaced only inside a private mount namespace.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from robot_bridge.bus.adapters import CHIPS
from robot_bridge.files import shipped

USB = "devices/pci0000:00/usb1/1-1"
SERIAL = "58FA0956"
MOUSE = 0x046D, 0xC077
SCRIPT = """
set -e
mount --bind "$1/sys" /sys
mount --bind "$1/run" /run
mount -t tmpfs tmpfs /dev
SYSTEMD_DEVICE_VERIFY_SYSFS=0 udevadm test "/sys/$2" 2>&1
"""


def add_device(root: Path, path: str, subsystem: str, driver: str, **files: str) -> None:
    folder = root / "sys" / path
    folder.mkdir(parents=True)
    for name, text in {"uevent": "", **files}.items():
        (folder / name).write_text(text + "\n")
    (root / "sys/bus" / subsystem / "drivers" / driver).mkdir(parents=True, exist_ok=True)
    (folder / "subsystem").symlink_to(os.path.relpath(root / "sys/bus" / subsystem, folder))
    (folder / "driver").symlink_to(os.path.relpath(root / "sys/bus" / subsystem / "drivers" / driver, folder))


def udev_says(vendor: int, product: int) -> str:
    """udevadm's account of plugging in such an adapter: first of its port, then of its tty."""
    port, driver = f"{USB}/1-1:1.0/ttyUSB0", "ftdi_sio" if vendor == 0x0403 else "generic"
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        ids = {"idVendor": f"{vendor:04x}", "idProduct": f"{product:04x}", "serial": SERIAL}
        add_device(root, USB, "usb", "usb", uevent="DEVTYPE=usb_device", **ids)
        interface = {"bInterfaceClass": "ff", "bInterfaceNumber": "00"}
        add_device(root, f"{USB}/1-1:1.0", "usb", driver, uevent="DEVTYPE=usb_interface", **interface)
        add_device(root, port, "usb-serial", driver, latency_timer="16")
        add_device(root, f"{port}/tty/ttyUSB0", "tty", "tty", uevent="MAJOR=188\nMINOR=0\nDEVNAME=ttyUSB0")
        (root / "run/udev/rules.d").mkdir(parents=True)
        for rules in shipped("udev").glob("*.rules"):
            (root / "run/udev/rules.d" / rules.name).write_text(rules.read_text())
        command = ["unshare", "--mount", *["--map-root-user"] * (os.getuid() != 0), "sh", "-c", SCRIPT, "sh", folder]
        runs = [
            subprocess.run([*command, path], capture_output=True, text=True) for path in (port, f"{port}/tty/ttyUSB0")
        ]
    return "".join(run.stdout + run.stderr for run in runs)


def main() -> None:
    print("| Device | Group and mode | uaccess | ModemManager ignores it | Link | Latency 1 ms |")
    print("|---|---|---|---|---|---|")
    wrong = False
    for usb_id, name in {**CHIPS, MOUSE: "another device"}.items():
        said = udev_says(*usb_id)
        ours = [line for line in said.splitlines() if "70-robot-bridge.rules:" in line]
        got = [
            any("MODE 0660" in line for line in ours) and any("GROUP" in line for line in ours),
            ":uaccess:" in said,
            "ID_MM_DEVICE_IGNORE=1" in said,
            f"/dev/robot-bridge/{SERIAL}" in said,
            any("latency_timer' writing '1'" in line for line in ours),
        ]
        wrong |= got != [usb_id in CHIPS] * 4 + [name.startswith("FTDI")] or any("nvalid" in line for line in ours)
        print(f"| {name} | {' | '.join('yes' if flag else 'no' for flag in got)} |")
    sys.exit(wrong)


if __name__ == "__main__":
    main()
