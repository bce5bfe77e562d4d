import json
import re
import sys
from dataclasses import replace
from types import ModuleType

import pytest

from robot_bridge import api
from robot_bridge.api._ports import connect
from robot_bridge.bus import adapters
from robot_bridge.emulator.transport import VirtualTransport
from robot_bridge.files import shipped
from robot_bridge.maintenance import host
from robot_bridge.maintenance.diagnosis import diagnose
from robot_bridge.robot.connection import Connection
from robot_bridge.types import no_progress

ARM = [1, 2, 3, 4, 5, 6]


def servos_with(code, diagnosis):
    return [finding.servo for finding in diagnosis.findings if finding.code == code]


@pytest.mark.parametrize(
    "url",
    [
        "so101",
        "so101?seed=4&supply=5&torque=1",
        "so101?echo=1&spikes=0.05",
        "open-duck?offsets=1&supply=8.4",
        "pendulum",
        "so101?registers=71",
    ],
)
def test_a_healthy_robot_has_no_findings_and_is_left_untouched(emulated, url):
    robot = emulated(url)
    settings = [bytes(servo.memory[:56]) for servo in robot.servos]
    assert api.doctor(robot).findings == []
    assert [bytes(servo.memory[:56]) for servo in robot.servos] == settings
    assert robot.audit.events == []


def test_an_arm_is_described_in_under_two_seconds(emulated, cli):
    robot = emulated("so101?settings=factory")
    servo = api.doctor(robot).servos[0]
    assert robot.time < 1
    assert (servo.model, servo.firmware, servo.voltage, servo.error_rate) == (777, "3.10", 12.0, 0)
    assert servo.acceleration_limit == pytest.approx(8, abs=0.4)  # From register 85 alone, not the word 306.
    result = cli("doctor", "--port", "sim://so101", "--sdk", "--json").json
    assert result["max_rate_hz"] > 200 and result["sdk"] == {str(servo): 777 for servo in ARM}


@pytest.mark.parametrize(
    ("url", "code", "servos", "words"),
    [
        ("so101?scenario=duplicate-id", "duplicate_id", [1], "one at a time"),
        ("so101?4.id=2", "duplicate_id", [2], "share ID 2"),
        ("open-duck?stand=1&33.id=10&echo=1", "duplicate_id", [10], "share ID 10"),
        ("so101?scenario=wrong-supply", "voltage", ARM, "12.0 V, over the 8.0 V limit"),
        ("so101?scenario=overvoltage", "voltage", ARM, "Measure the supply"),
        ("so101?voltage=4.1", "voltage", ARM, "USB does not power"),
        ("so101?scenario=silent-bus", "no_response", [None], "supply is plugged in"),
        ("so101?scenario=mixed-firmware", "firmware", [3], "firmware 3.9"),
        ("so101?scenario=mixed-firmware", "sync_read", [None], "single reads"),
        ("so101?scenario=loose-link", "missing", ARM[1:], "between shoulder_pan and shoulder_lift"),
        ("so101?cut=3", "missing", [4, 5, 6], "between elbow_flex and wrist_flex"),
        ("open-duck?stand=1&cut=9", "missing", [10, 11, 12, 13, 14], "between the board and right_hip_yaw"),
        ("so101?3.silent=1&sync_read=stall", "missing", [3], "The chain is whole"),
        ("so101?3.id=77", "unexpected_id", [77], "no such ID"),
        ("so101?3.baud=76800", "baud", [3], "76800 baud"),
        ("so101?servos=1&1.id=200&baud=38400", "baud", [200], "38400 baud"),
        ("so101?6.temperature=75", "overheat", [6], "Let it cool"),
        ("so101?2.encoder_fault=1", "encoder", [2], "angle sensor"),
        ("so101?scenario=multi-turn", "multi_turn", ARM, "4161"),
        ("so101?2.r33=1", "settings", [2], "velocity mode"),
        ("so101?r18=4", "settings", ARM, "Goal_Velocity of 0 means stand still"),
        ("so101?4.r18=8", "settings", [4], "steps of 50"),
        ("so101?4.r30=2", "settings", [4], "Angular_Resolution"),
        ("so101?2.r3=1284", "model", [2], "SCS0009"),
        ("so101?calibrated=0", "uncalibrated", [1, 2, 3, 4, 6], "robot-bridge calibrate"),
        ("so101?3.position=20", "calibration_mismatch", [3], "outside its range"),
        ("open-duck?stand=1&scenario=checksum-noise", "noise", [32], "head_yaw"),
        ("so101?loss=0.05", "noise", [None], "across the bus"),
        ("so101?late=0.2&late_by=0.025", "latency", [None], "over 20 ms"),
        ("open-duck?stand=1&imu=silent", "imu", [None], "wires"),
    ],
)
def test_a_fault_is_named_with_its_servo_and_its_cure(emulated, url, code, servos, words):
    diagnosis = api.doctor(emulated(url))
    assert servos_with(code, diagnosis) == servos
    assert words in next(finding.message for finding in diagnosis.findings if finding.code == code)
    if code in ("voltage", "overheat", "encoder", "baud") and "servos=" not in url:
        assert not servos_with("missing", diagnosis)


@pytest.mark.parametrize(
    ("scenario", "code"),
    [("slow-acceleration", "acceleration"), ("slow-supply", "voltage"), ("wrong-servos", "servo_type")],
)
def test_each_cause_of_a_slow_duck_is_told_apart(emulated, scenario, code):
    assert {finding.code for finding in api.doctor(emulated(f"open-duck?stand=1&scenario={scenario}")).findings} == {
        code
    }


@pytest.mark.parametrize("seconds", [0.3, 3])
def test_a_blocked_joint_is_found_before_and_after_its_protection_trips(emulated, seconds):
    robot = emulated("so101?1.blocked=1&1.r42=3000")
    robot.wait(seconds)
    assert servos_with("overload", api.doctor(robot)) == [1]


def test_another_arms_file_is_a_mismatch(cli):
    path = shipped("calibration", "examples", "so101_follower.json")
    findings = cli("doctor", "--port", "sim://so101", "--calibration", path, "--json", status=1).json["findings"]
    assert {finding["code"] for finding in findings} == {"calibration_mismatch"}


def test_the_sdks_trouble_with_an_echo_is_explained(emulated):
    diagnosis = api.doctor(emulated("so101?echo=1"), sdk=True)
    assert servos_with("sdk_disagrees", diagnosis) == ARM and "echoes" in diagnosis.findings[0].message


def test_a_clashing_sdk_is_named_and_stops_nothing(emulated, monkeypatch):
    monkeypatch.setitem(sys.modules, "scservo_sdk", ModuleType("scservo_sdk"))
    diagnosis = api.doctor(emulated("so101"), sdk=True)
    assert [finding.code for finding in diagnosis.findings] == ["sdk_clash"] and len(diagnosis.servos) == 6


@pytest.fixture
def computer(tmp_path, monkeypatch):
    """Writes files into a stand-in for /sys, /proc and /run."""
    monkeypatch.setattr(host, "SYS", tmp_path / "sys")
    monkeypatch.setattr(host, "UDEV_DATA", tmp_path / "udev")
    monkeypatch.setattr(adapters, "PROC", tmp_path / "proc")

    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")

    return write


def test_brltty_is_blamed_for_a_port_that_vanished(computer, cli, tmp_path):
    computer("sys/bus/usb/devices/1-2/idVendor", "1a86")
    computer("sys/bus/usb/devices/1-2/idProduct", "7523")
    computer("proc/77/comm", "brltty")
    assert "apt remove brltty" in cli("doctor", "--port", tmp_path / "ttyUSB0", status=2).stderr


def test_modem_manager_and_a_slow_ftdi_are_noticed(computer):
    computer("proc/78/comm", "ModemManager")
    computer("sys/class/tty/ttyUSB0/dev", "188:0")
    computer("sys/bus/usb-serial/devices/ttyUSB0/latency_timer", "16")
    assert [finding.code for finding in host.check_port("ttyUSB0")] == ["latency"]
    assert host.modem_manager_may_probe("ttyUSB0")
    computer("udev/c188:0", "E:ID_MM_DEVICE_IGNORE=1")
    assert not host.modem_manager_may_probe("ttyUSB0")


@pytest.mark.parametrize(
    ("url", "robot", "codes"),
    [
        ("so101", "so101", set()),
        ("so101?cut=1", "so101", {"missing"}),
        ("so101?scenario=duplicate-id", None, {"duplicate_id"}),
        ("open-duck?stand=1&30.baud=57600", "open-duck", {"baud"}),
    ],
)
def test_the_robot_is_told_from_its_servos(emulated, url, robot, codes):
    unnamed = replace(connect(emulated(url)), known_robot=None)
    diagnosis = diagnose(unnamed, None, False, no_progress)
    assert (diagnosis.robot, {finding.code for finding in diagnosis.findings}) == (robot, codes)


def test_a_port_that_ignores_the_baud_rate_does_not_multiply_its_servos(emulated, monkeypatch):
    monkeypatch.setattr(VirtualTransport, "set_baud", lambda self, baud: None)
    assert {finding.code for finding in api.doctor(emulated("so101?cut=3")).findings} == {"missing"}


def test_a_lekiwis_arm_is_checked_and_its_wheels_are_never_written_to(emulated, tmp_path):
    robot = emulated("so101?wheels=3")
    arm = json.loads(api.calibrate(robot, joints=["gripper"]).file.read_text())
    wheel = {"drive_mode": 0, "homing_offset": 0, "range_min": 0, "range_max": 4095}
    content = {f"arm_{name}": entry for name, entry in arm.items()} | {f"wheel_{i}": {"id": i, **wheel} for i in (7, 8)}
    (tmp_path / "lekiwi.json").write_text(json.dumps(content))
    result = api.doctor(robot, calibration=tmp_path / "lekiwi.json")
    assert result.findings == [] and any("IDs 7-9" in note and "wheels" in note for note in result.notes)
    with api.open_robot(robot, record=False, calibration=tmp_path / "lekiwi.json") as opened:
        opened.session.arm()
    assert {event.servo_id for event in robot.audit.events} == set(ARM)


def test_an_imu_that_we_cannot_drive_is_a_finding(emulated, tmp_path):
    robot = emulated("open-duck?stand=1&offsets=1")
    (tmp_path / "duck.json").write_text(json.dumps({"joints_offsets": robot.joint_offsets, "imu_type": "icm45686"}))
    (problem,) = api.doctor(robot, calibration=tmp_path / "duck.json").findings
    assert problem.code == "imu" and "icm45686" in problem.message


def test_a_description_whose_model_has_no_floor_is_a_finding(emulated, tmp_path):
    model = shipped("sim", "so101.xml").read_text()
    (tmp_path / "arm.xml").write_text(re.sub(r'<geom name="floor"[^>]*>', "", model))
    (tmp_path / "arm.toml").write_text('based_on = "so101"\nmjcf = "arm.xml"')
    (problem,) = api.doctor(emulated("so101"), tmp_path / "arm.toml").findings
    assert problem.code == "description" and "floor" in problem.message


def test_an_so100_has_to_be_named(emulated):
    connection = Connection(VirtualTransport(emulated("so100")))
    assert connection.robot.name == "so101"
    assert any('robot="so100"' in note for note in api.doctor(Connection(connection.transport)).notes)
    named = api.doctor(emulated("so100"), "SO-100")
    assert named.robot == "so100" and named.findings == []
