"""What only Windows and macOS do, with stand-ins for their parts."""

import os
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import serial
from serial.tools import list_ports

import robot_bridge
from robot_bridge.bus.adapters import adapter_on, only_adapter
from robot_bridge.bus.errors import PortError
from robot_bridge.bus.hints import shell_command
from robot_bridge.bus.serial_port import SerialPort
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.logs import recorder
from robot_bridge.logs.reader import read_recording
from robot_bridge.runtime.input.keyboard import from_windows_console
from robot_bridge.runtime.safety.signals import on_console_event


def attach(monkeypatch, **serial_numbers):
    ports = [SimpleNamespace(device=d, vid=0x1A86, pid=0x55D3, serial_number=s) for d, s in serial_numbers.items()]
    monkeypatch.setattr(list_ports, "comports", lambda: ports)


@pytest.mark.parametrize(("sent", "key"), [("\xe0P", "s"), ("\xe0H", "w"), ("\x00K", "q"), ("\xe0S", ""), ("P", "P")])
def test_a_special_key_on_windows_is_an_arrow_or_nothing(sent, key):
    characters = iter(sent)
    assert from_windows_console(characters.__next__) == key and not list(characters)


def test_closing_the_console_on_windows_waits_until_the_robot_is_safe():
    bench, powered_at_return = Emulator.from_url("sim://pendulum"), []
    closing = threading.Thread(target=lambda: on_console_event(2) and powered_at_return.extend(bench.truth().powered))
    with pytest.raises(KeyboardInterrupt, match="console"), robot_bridge.open_robot(bench, record=False) as robot:
        robot.arm()
        assert not on_console_event(0)  # Ctrl-C is a signal, and is left to Python.
        closing.start()
        while True:
            robot.step([0.2])
    closing.join()
    assert powered_at_return == [False]


def test_one_adapter_that_macos_shows_twice_is_one(monkeypatch):
    attach(monkeypatch, **{"/dev/cu.usbmodem58FA1": "58FA1", "/dev/cu.wchusbserial58FA1": "58FA1"})
    assert only_adapter() == "/dev/cu.wchusbserial58FA1"
    attach(monkeypatch, **{"/dev/cu.usbmodem7": "7", "/dev/cu.wchusbserial58FA1": "58FA1"})
    with pytest.raises(PortError, match="2 servo adapters"):
        only_adapter()


def test_a_port_on_windows_is_never_looked_up_as_a_file(monkeypatch):
    def refuse(*arguments, **options):
        raise serial.SerialException("could not open port")

    looked_up, stat, lstat = [], os.stat, os.lstat
    attach(monkeypatch, COM3="1")
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        windows.setattr(serial, "Serial", refuse)
        windows.setattr(os, "stat", lambda path, **options: looked_up.append(path) or stat(path, **options))
        windows.setattr(os, "lstat", lambda path, **options: looked_up.append(path) or lstat(path, **options))
        found = adapter_on("com3")
        with pytest.raises(PortError, match="COM4 does not exist"):
            SerialPort("COM4")
        hint = shell_command("doctor", port="sim://so101?seed=1&supply=5")
    assert found.device == "COM3" and not looked_up
    assert hint == 'robot-bridge doctor --port "sim://so101?seed=1&supply=5"'


def test_a_recording_gets_its_name_where_an_open_file_cannot_be_renamed(monkeypatch, tmp_path):
    def open_file(path, *arguments, **options):
        opened.append(usual_open(path, *arguments, **options))
        return opened[-1]

    def replace(source, target):
        if any(Path(file.name) in (source, target) for file in opened if not file.closed):
            raise PermissionError(13, "The file is being used by another process")
        renamed.set()
        return usual_replace(source, target)

    opened, renamed, usual_open, usual_replace = [], threading.Event(), Path.open, Path.replace
    monkeypatch.setattr(Path, "open", open_file)
    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr(recorder, "FLUSH_PERIOD", 0.01)
    monkeypatch.chdir(tmp_path)
    with robot_bridge.open_robot("sim://pendulum") as robot:
        robot.reset()
        robot.hold()
        assert renamed.wait(5)
        robot.step([0.2])
    assert read_recording(robot.recording).stop_reason == "finished"
