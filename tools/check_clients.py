"""Unmodified rustypot and LeRobot connect to `robot-bridge emulate`, configure it and move it.

They are heavy, so give them their own environment (LeRobot needs Python 3.12), and run this script with it:

    python3.12 -m venv clients && clients/bin/pip install 'lerobot[feetech]' rustypot
    clients/bin/python tools/check_clients.py --robot-bridge .venv/bin/robot-bridge
"""

import argparse
import math
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

ARM = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
DUCK_IDS = [20, 21, 22, 23, 24, 30, 31, 32, 33, 10, 11, 12, 13, 14]
DUCK_HOME = [0.002, 0.053, -0.63, 1.368, -0.784, 0, 0, 0, 0, -0.003, -0.065, 0.635, 1.379, -0.796]
LARGEST_ERROR = 3.0  # Degrees, which allows for sag.
MOVE_TIME = 2.0


@contextmanager
def emulated(program: str, *arguments: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        link = str(Path(folder, "port"))
        command = [program, "emulate", *arguments, "--link", link, "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            try:
                assert server.stdout and server.stdout.readline(), "emulate did not start"
                yield link
            finally:
                server.terminate()


def lerobot_moves_the_arm(port: str) -> tuple[float, float]:
    """What LeRobot's SO-101 follower does on connecting. Returns the largest move and error in degrees."""
    from lerobot.motors import Motor, MotorNormMode
    from lerobot.motors.feetech import FeetechMotorsBus

    motors = {name: Motor(number, "sts3215", MotorNormMode.DEGREES) for number, name in enumerate(ARM, 1)}
    bus = FeetechMotorsBus(port, motors)
    bus.connect()
    assert bus.broadcast_ping() == dict.fromkeys(range(1, 7), 777)
    bus.write_calibration(bus.read_calibration())
    assert bus.is_calibrated
    with bus.torque_disabled():
        bus.configure_motors()
        for name in ARM:
            for register, value in (("Operating_Mode", 0), ("P_Coefficient", 16), ("D_Coefficient", 32)):
                bus.write(register, name, value)
    assert bus.sync_read("P_Coefficient") == dict.fromkeys(ARM, 16)
    start, goal = bus.sync_read("Present_Position"), dict(zip(ARM, (20, -45, 30, 20, -30, 0), strict=True))
    bus.sync_write("Goal_Position", goal)
    time.sleep(MOVE_TIME)
    end = bus.sync_read("Present_Position", num_retry=2)
    bus.disconnect()
    return max(abs(end[name] - start[name]) for name in ARM), max(abs(end[name] - goal[name]) for name in ARM)


def rustypot_moves_the_duck(port: str) -> tuple[float, float]:
    """The Duck runtime's setup, its start, and two reads a tick."""
    from rustypot import Sts3215PyController

    controller = Sts3215PyController(serial_port=port, baudrate=1_000_000, timeout=0.2)
    assert all(map(controller.ping, DUCK_IDS))
    for servo in DUCK_IDS:
        controller.write_maximum_acceleration(servo, 0)
        controller.write_acceleration(servo, 0)
    controller.sync_write_p_coefficient(DUCK_IDS, [30] * len(DUCK_IDS))
    controller.sync_write_d_coefficient(DUCK_IDS, [0] * len(DUCK_IDS))
    assert list(controller.sync_read_p_coefficient(DUCK_IDS)) == [30] * len(DUCK_IDS)
    start, goal = controller.sync_read_present_position(DUCK_IDS), [angle + 0.2 for angle in DUCK_HOME]
    goal[3] = goal[12] = 0.8
    end = start
    for _ in range(round(50 * MOVE_TIME)):
        controller.sync_write_goal_position(DUCK_IDS, goal)
        end = controller.sync_read_present_position(DUCK_IDS)
        controller.sync_read_present_speed(DUCK_IDS)
        time.sleep(0.02)
    move, error = (max(abs(a - b) for a, b in zip(end, other, strict=True)) for other in (start, goal))
    return math.degrees(move), math.degrees(error)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--robot-bridge", default="robot-bridge", help="the program to run")
    program, failed = parser.parse_args().robot_bridge, False
    for client, check, arguments in (
        ("lerobot", lerobot_moves_the_arm, ("so101", "--set", "settings=factory")),
        ("rustypot", rustypot_moves_the_duck, ("open-duck", "--stand", "--set", "settings=factory")),
    ):
        with emulated(program, *arguments) as port:
            move, error = check(port)
        failed |= error > LARGEST_ERROR
        print(
            f"{client} {version(client)} moved {arguments[0]} by up to {move:.0f}°, to within {error:.1f}° of its goals"
        )
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
