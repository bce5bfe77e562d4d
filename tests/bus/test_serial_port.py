import errno
import os
import threading
import time
from types import SimpleNamespace

import pytest
import serial
from serial.tools import list_ports

from robot_bridge.bus.adapters import only_adapter
from robot_bridge.bus.errors import PortError, UnpluggedError
from robot_bridge.bus.serial_port import SerialPort


@pytest.fixture
def pty():
    master, slave = os.openpty()
    with os.fdopen(master, "r+b", buffering=0) as far_end, os.fdopen(slave):
        yield far_end, os.ttyname(slave)


def attach(monkeypatch, *ports):
    found = [SimpleNamespace(device=device, vid=vid, pid=pid, serial_number=None) for device, vid, pid in ports]
    monkeypatch.setattr(list_ports, "comports", lambda: found)


def test_bytes_pass_unchanged_and_waiting_does_not_spin(pty):
    far_end, name = pty
    port = SerialPort(name)
    far_end.write(bytes(range(256)))
    assert port.read(256, 5.0) == bytes(range(256))
    cpu = time.thread_time()
    assert port.read(1, 0.2) == b""
    assert time.thread_time() - cpu < 0.05
    port.write(b"\xff\n\r\x03")
    assert far_end.read(4) == b"\xff\n\r\x03"
    port.close()


def test_a_long_reply_is_whole_however_late_its_end_comes_and_a_short_one_is_kept(pty):
    far_end, name = pty
    port, reply = SerialPort(name), bytes(range(200))
    far_end.write(reply[:64])
    (rest := threading.Timer(0.03, far_end.write, [reply[64:]])).start()
    assert port.read(200, 5.0) == reply
    rest.join()
    far_end.write(reply[:100])
    assert port.read(200, 0.2) == reply[:100]
    port.close()


def test_a_port_is_held_exclusively_until_closed(pty, cli):
    port = SerialPort(pty[1])
    (finding,) = cli("doctor", "--port", pty[1], "--json", status=1).json["findings"]
    assert finding["code"] == "busy" and "ModemManager" in finding["message"]
    port.close()
    SerialPort(pty[1]).close()


def test_an_adapter_that_goes_is_reported_as_unplugged(pty):
    port = SerialPort(pty[1])
    pty[0].close()
    for use in (lambda: port.read(1, 1.0), lambda: port.read(200, 1.0), lambda: port.write(b"x"), port.discard_input):
        with pytest.raises(UnpluggedError, match="has gone"):
            use()
    port.close()


def test_a_forbidden_port_says_how_to_get_access(monkeypatch, cli, tmp_path):
    def refuse(*_, **__):
        raise serial.SerialException(errno.EACCES, "could not open port")

    monkeypatch.setattr(serial, "Serial", refuse)
    (finding,) = cli("doctor", "--port", tmp_path / "ttyACM0", "--json", status=1).json["findings"]
    assert finding["code"] == "permission" and "dialout" in finding["message"]


def test_a_wrong_name_is_explained(tmp_path):
    (tmp_path / "notes").write_text("kept")
    with pytest.raises(PortError, match="does not exist"):
        SerialPort(str(tmp_path / "ttyACM9"))
    with pytest.raises(PortError, match="is not a serial port"):
        SerialPort(str(tmp_path / "notes"))
    assert (tmp_path / "notes").read_text() == "kept"


@pytest.mark.parametrize("device", ["/dev/ttyACM0", "/dev/cu.usbmodem58760431541", "COM12"])
def test_the_one_adapter_is_found_on_any_system(monkeypatch, device):
    attach(monkeypatch, ("/dev/ttyS0", None, None), (device, 0x1A86, 0x55D3))
    assert only_adapter() == device


def test_with_no_adapter_or_several_the_choices_are_listed(monkeypatch, cli):
    attach(monkeypatch)
    assert "sim://so101" in cli("doctor", status=2).stderr
    attach(monkeypatch, ("COM3", 0x1A86, 0x55D3), ("COM4", 0x1A86, 0x7523))
    with pytest.raises(PortError, match=r'`port="COM3"` \(CH343\)\n  `port="COM4"` \(CH340\)'):
        only_adapter()
