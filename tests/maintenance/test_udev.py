import re

import pytest

from robot_bridge.bus import adapters
from robot_bridge.bus.adapters import CHIPS, Adapter


def test_the_rules_cover_every_known_adapter(cli):
    rules = re.findall(r'idVendor}=="(\w+)", ATTRS{idProduct}=="([\w|]+)"', cli("udev").stdout)
    assert {(int(vendor, 16), int(p, 16)) for vendor, products in rules for p in products.split("|")} == set(CHIPS)


def test_an_adapter_is_named_by_its_serial_number(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(adapters, "find_adapters", lambda: [Adapter("ttyACM1", "CH343", "58FA0956")])
    cli("udev", "--install", "--folder", tmp_path, "--name", "follower", "--port", "ttyACM1")
    assert "ID_MM_DEVICE_IGNORE" in (tmp_path / "70-robot-bridge.rules").read_text()
    named = (tmp_path / "71-robot-bridge-follower.rules").read_text()
    assert named == 'SUBSYSTEM=="tty", ATTRS{serial}=="58FA0956", SYMLINK+="robot-bridge/follower"\n'


@pytest.mark.parametrize(("name", "serial"), [('my "arm"', "58FA0956"), ("../arm", "58FA0956"), ("arm", None)])
def test_a_name_or_serial_number_that_udev_would_misread_is_refused(cli, monkeypatch, tmp_path, name, serial):
    monkeypatch.setattr(adapters, "find_adapters", lambda: [Adapter("ttyUSB0", "CH340", serial)])
    cli("udev", "--install", "--folder", tmp_path, "--name", name, "--port", "ttyUSB0", status=2)
    assert not list(tmp_path.iterdir())


def test_edited_rules_are_replaced_only_when_asked(cli, tmp_path):
    install, rules = ("udev", "--install", "--folder", tmp_path), tmp_path / "70-robot-bridge.rules"
    cli(*install)
    cli(*install)
    rules.write_text("mine")
    assert "--overwrite" in cli(*install, status=2).stderr and rules.read_text() == "mine"
    cli(*install, "--overwrite")
    assert "ID_MM_DEVICE_IGNORE" in rules.read_text()
