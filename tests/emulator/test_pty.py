import json
import os
import signal
import subprocess
import sys
import time

import pytest
import scservo_sdk as sdk
from pytest import approx

from robot_bridge.api._ports import connect
from robot_bridge.bus.errors import BusError, UnpluggedError
from robot_bridge.errors import InputError
from tests.serving import served

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a pty that takes 1 Mbit/s")


def eventually(check):
    """A loaded machine makes any client miss replies now and then."""
    deadline = time.monotonic() + 30
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_unmodified_sdk_drives_the_arm(tmp_path):
    with served("sim://so101", tmp_path / "arm") as emulator:
        port, packets = sdk.PortHandler(str(tmp_path / "arm")), sdk.PacketHandler(0)
        assert port.openPort()
        eventually(lambda: port.ser.reset_input_buffer() or packets.ping(port, 6)[:2] == (777, sdk.COMM_SUCCESS))
        goals, positions = sdk.GroupSyncWrite(port, packets, 42, 2), sdk.GroupSyncRead(port, packets, 56, 2)
        for servo in (5, 6):
            goals.addParam(servo, [2400 & 0xFF, 2400 >> 8])
            positions.addParam(servo)
        goals.txPacket()

        def arrived():
            port.ser.reset_input_buffer()
            return positions.txRxPacket() == sdk.COMM_SUCCESS and positions.getData(5, 56, 2) == approx(2400, abs=15)

        eventually(arrived)
        port.closePort()
    assert emulator.truth().goals_written == 2 and list(tmp_path.iterdir()) == []


def test_the_link_gives_our_commands_the_ducks_sensors_offsets_and_truth(tmp_path):
    link = tmp_path / ("deep" * 30) / "duck"
    with served("sim://open-duck?offsets=1", link) as emulator, connect(link) as connection:
        sensors = connection.open_sensors()
        assert (connection.robot.name, connection.virtual) == ("open-duck", False)
        assert connection.joint_offsets == emulator.joint_offsets
        eventually(lambda: list(sensors.read(0).contacts) == [1, 1] and sensors.read(0).gravity[2] < -0.99)
        connection.simulation.inject("shove=2")
        eventually(lambda: connection.simulation.truth().fell)
        with pytest.raises(InputError, match="unknown simulation setting"):
            connection.simulation.inject("shovel=2")


def test_the_pty_heeds_the_baud_rate_and_can_be_unplugged(tmp_path):
    with served("sim://pendulum?baud=128000", tmp_path / "port"), connect(tmp_path / "port") as connection:
        assert connection.driver.ping(1) is None
        connection.transport.set_baud(128_000)
        eventually(lambda: connection.driver.ping(1) == 0)
        connection.simulation.inject("unplug=1")
        with pytest.raises(UnpluggedError):
            eventually(lambda: connection.driver.ping(2))
        connection.simulation.inject("unplug=0")
        eventually((tmp_path / "port").exists)


def test_emulate_replaces_only_what_a_killed_emulator_left(cli, tmp_path):
    link, kept = tmp_path / "port", tmp_path / "notes.txt"
    kept.write_text("mine")
    assert "already exists" in cli("emulate", "pendulum", "--link", kept, status=2).stderr
    assert kept.read_text() == "mine"

    command = [sys.executable, "-m", "robot_bridge", "emulate", "pendulum", "--link", link, "--set", "id=7", "--json"]
    for ending, status in ((signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 0)):
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"TMPDIR": str(tmp_path)}) as server:
            try:
                assert json.loads(server.stdout.readline())["ids"] == [7]
                assert "another emulator" in cli("emulate", "so101", "--link", link, status=2).stderr
                connection = connect(link)
            finally:
                server.send_signal(ending)
        with connection, pytest.raises(BusError, match="no longer answers"):
            connection.simulation.truth()
        assert (server.returncode, link.is_symlink()) == (status, ending == signal.SIGKILL)
