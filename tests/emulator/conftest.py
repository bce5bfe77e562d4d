import pytest

from robot_bridge.api._ports import connect
from robot_bridge.bus import packets


class Rig:
    """An emulator, a driver, and a way to send bare bytes."""

    def __init__(self, url):
        self.connection = connect(f"sim://{url}")
        self.emulator, self.bus = self.connection.emulator, self.connection.driver
        self.read, self.write, self.wait = self.bus.read, self.bus.write, self.emulator.wait

    def exchange(self, request):
        self.connection.transport.write(bytes.fromhex(request) if isinstance(request, str) else request)
        return self.connection.transport.read(4096, 0.05)

    def instruct(self, servo, instruction, *parameters):
        return packets.parse(self.exchange(packets.encode(servo, instruction, bytes(parameters))))[0]

    def angle(self, servo=1):
        return self.emulator.truth().angles[self.emulator.robot.ids.index(servo)]


@pytest.fixture
def rig():
    return Rig
