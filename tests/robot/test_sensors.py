import math
import pickle
import random
import struct
import threading
from pathlib import Path

import mujoco
import numpy as np
import pytest
from pytest import approx

from robot_bridge import api
from robot_bridge.api._ports import connect
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.errors import BridgeError, InputError, SafetyError
from robot_bridge.robot import bno055
from robot_bridge.robot.feet import FootSwitches, HeaderPins
from robot_bridge.robot.imu_thread import ImuThread, pause_in_step
from robot_bridge.robot.sensors import ImuSample
from tools.soaking.policies import unruly_policy

OFFSETS = {"offsets_accelerometer": (-12, 3, 40), "offsets_magnetometer": (1, 2, 3), "offsets_gyroscope": (-1, 0, 2)}


@pytest.mark.parametrize("upside_down", [False, True])
def test_readings_equal_mujocos_to_the_sensors_resolution(upside_down):
    connection = connect(f"sim://open-duck?imu_upside_down={upside_down}&shove=0.3@0.2")
    sensors, emulator = connection.open_sensors(upside_down), connection.emulator
    model, seen = emulator.body.sim.model, set()
    for _ in range(40):
        emulator.wait(0.02)
        reading, data = sensors.read(emulator.time), emulator.body.sim.batch.get_data(0)
        twist = np.zeros(6)
        mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_SITE, model.site("imu").id, twist, 1)
        assert reading.gyro == approx(twist[:3], abs=1.01 * math.radians(1 / 16))
        assert reading.accelerometer == approx(data.sensor("accelerometer").data.clip(-39.24, 39.24), abs=0.0101)
        assert reading.gravity == approx(-data.site("imu").xmat[6:], abs=0.002)
        touching = {name for pair in emulator.truth().contacts for name in pair}
        assert list(reading.contacts) == [foot in touching for foot in ("left_foot", "right_foot")]
        seen.add(tuple(reading.contacts))
    assert len(seen) > 1


def test_the_wrong_mounting_reads_upside_down():
    assert connect("sim://open-duck?imu_upside_down=1").open_sensors().read(0).gravity[2] > 0.99


@pytest.mark.parametrize(("fault", "age"), [("live", 0), ("frozen", 0.3), ("silent", 0.3)])
def test_a_dead_imu_ages_and_a_still_one_does_not(fault, age):
    connection = connect(f"sim://open-duck?stand=1&imu={fault}@0.25")
    sensors = connection.open_sensors()
    for _ in range(25):
        connection.emulator.wait(0.02)
        reading = sensors.read(connection.emulator.time)
    assert reading.imu_age == approx(age, abs=0.03) and reading.gravity[2] < -0.99


def test_a_chip_that_has_reset_gives_no_sample():
    connection = connect("sim://open-duck")
    imu = connection.open_sensors().imu
    connection.emulator.i2c.write_byte_data(bno055.ADDRESS, bno055.MODE, bno055.CONFIG_MODE)
    assert imu.read() is None


def test_a_missing_imu_is_explained():
    with pytest.raises(BridgeError, match="IMU does not answer"):
        connect("sim://open-duck?imu=silent").open_sensors()


@pytest.mark.parametrize(("settings", "down"), [("feet=open", 0), ("stand=1&feet=closed", 1), ("stand=1", 0)])
def test_foot_switches_can_stick(settings, down):
    assert list(connect(f"sim://open-duck?{settings}").open_sensors().read(0).contacts) == [down, down]


def test_the_owners_calibration_reaches_the_chip(tmp_path):
    (tmp_path / "imu.pkl").write_bytes(pickle.dumps(OFFSETS))
    connection = connect("sim://open-duck")
    connection.open_sensors(imu_calibration=tmp_path / "imu.pkl")
    assert struct.unpack_from("<9h", connection.emulator.i2c.registers, 0x55) == (-12, 3, 40, 1, 2, 3, -1, 0, 2)


def test_a_calibration_file_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "imu.pkl").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(InputError, match="only numbers"):
        bno055.load_imu_calibration(tmp_path / "imu.pkl")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"Nr\xff\xff\xff\x01.",
        b"{}",
        pickle.dumps(OFFSETS)[:30],
        pickle.dumps([1]),
        pickle.dumps(OFFSETS | {"offsets_gyroscope": (1, 2)}),
    ],
)
def test_a_damaged_calibration_is_refused(tmp_path, content):
    (tmp_path / "imu.pkl").write_bytes(content)
    with pytest.raises(InputError, match="IMU calibration"):
        bno055.load_imu_calibration(tmp_path / "imu.pkl")


def test_a_low_header_pin_is_a_foot_down(monkeypatch):
    gpiozero = pytest.importorskip("gpiozero")
    from gpiozero.pins.mock import MockFactory

    monkeypatch.setattr(gpiozero.Device, "pin_factory", MockFactory())
    pins = HeaderPins()
    assert list(FootSwitches(pins).read()) == [0, 0]
    gpiozero.Device.pin_factory.pin(27).drive_low()
    assert list(FootSwitches(pins).read()) == [0, 1]
    pins.close()


def test_another_imu_is_one_small_class():
    class TiltingImu:
        reads = 0

        def read(self):
            self.reads += 1
            down = (0, 0, -1) if self.reads < 200 else (1, 0, 0)
            return ImuSample((0, 0, 1e-4 * self.reads), tuple(-9.81 * axis for axis in down), down)

    connection = connect("sim://open-duck?imu=silent")
    connection.imu = TiltingImu()
    result = api.run(unruly_policy(connection.robot, 0), connection, record=False)
    assert result.stop_reason == "fallen" and result.ticks > 50


def test_a_users_sensor_reaches_the_state():
    counts = iter(range(10**6))
    with api.open_robot("sim://pendulum", sensors={"ticks": lambda: next(counts)}, record=False) as robot:
        first, second = robot.reset(), robot.step(robot.home)
    assert second.extra["ticks"] - first.extra["ticks"] == [1]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda: None, "no finite values"),
        (lambda: [1.0, math.nan], "no finite values"),
        (lambda: [1.0], "1 values where it gave 2"),
        (lambda: 1 / 0, "raised ZeroDivisionError"),
    ],
)
def test_a_users_sensor_that_fails_keeps_its_values_and_then_stops_the_robot(fault, cause):
    sources, seen = [lambda: [1.0, 2.0]], []
    opened = api.open_robot("sim://pendulum", sensors={"range": lambda: sources[-1]()}, record=False)
    with pytest.raises(SafetyError, match=f"'range' has no reading: .*{cause}"), opened as robot:
        robot.reset()
        sources.append(fault)
        for _ in range(50):
            seen.append(robot.step(robot.home).extra["range"].tolist())
    assert len(seen) == approx(25, abs=1) and seen == [[1, 2]] * len(seen)


def test_a_users_sensor_with_no_reading_at_the_start_refuses_the_run():
    opened = api.open_robot("sim://pendulum", sensors={"range": lambda: None}, record=False)
    with pytest.raises(SafetyError, match="'range' has no reading"), opened as robot:
        robot.reset()


def test_the_imu_is_read_at_the_descriptions_address(tmp_path):
    (tmp_path / "duck.toml").write_text('based_on = "open-duck"\nimu_address = 0x29')
    assert connect(f"sim://{tmp_path / 'duck.toml'}").open_sensors().read(0).gravity[2] < -0.99


def test_flipped_top_bits_never_reach_the_policy_and_are_counted(monkeypatch):
    emulator, draws, flips, seen = Emulator.from_url("sim://open-duck"), random.Random(3), [], []
    read = emulator.i2c.read_i2c_block_data

    def flipping(address, register, length):
        block = read(address, register, length)
        if register == bno055.ACCELERATION and 0.5 < emulator.time < 2 and draws.random() < 0.25:
            flips.append(draws.choice([1, 3, 5, 13, 15, 17]))
            block[flips[-1]] ^= 0x80
        return block

    def watch(t, state):
        seen.append([*state.gyro, *state.accelerometer / 10])

    monkeypatch.setattr(emulator.i2c, "read_i2c_block_data", flipping)
    result = api.run(unruly_policy(emulator.robot, 0), emulator, steer=watch, duration=1.5, record=False)
    assert result.stop_reason == "finished" and np.abs(seen).max() < 5
    assert result.imu_spikes == len(flips) > 5 and f"{len(flips)} of the IMU's samples" in result.warnings[-1]


def test_a_flipped_bit_in_the_chips_id_does_not_refuse_it(monkeypatch):
    emulator, flips = Emulator.from_url("sim://open-duck"), [0x80]
    read = emulator.i2c.read_i2c_block_data

    def flipping(address, register, length):
        block = read(address, register, length)
        block[0] ^= flips.pop() if register == bno055.CHIP_ID and flips else 0
        return block

    monkeypatch.setattr(emulator.i2c, "read_i2c_block_data", flipping)
    assert connect(emulator).open_bno055(False, None).read() and not flips


def test_a_real_imu_that_hangs_holds_up_nothing_and_ages():
    hanging, freed = threading.Event(), threading.Event()

    class HangingImu:
        def read(self):
            if threading.current_thread() is not threading.main_thread():
                hanging.set()
                freed.wait(30)
            return ImuSample((0, 0, 0), (0, 0, 9.8), (0, 0, -1))

    with connect("sim://pendulum") as connection:
        connection.imu, connection.emulation = HangingImu(), None
        sensors = connection.open_sensors()
        assert hanging.wait(30)
        assert [sensors.read(now).imu_age for now in (1.0, 1.5)] == [0, 0.5]
        freed.set()
    assert "robot-bridge IMU" not in [thread.name for thread in threading.enumerate()]


def test_a_slow_imu_is_named(monkeypatch):
    connection = connect("sim://open-duck")
    monkeypatch.setattr(type(connection), "imu_read_time", 0.027)
    result = api.run(unruly_policy(connection.robot, 0), connection, duration=0.1, record=False, dry_run=True)
    assert "IMU is slow: a read takes 27 ms" in result.warnings[0]


def test_the_imus_thread_times_its_reads():
    class SlowImu:
        def read(self):
            threading.Event().wait(0.027)

    imu = ImuThread(SlowImu())
    imu.close()
    assert imu.read_time > 0.02 and imu.read() is None


@pytest.mark.parametrize(
    ("asked_at", "now", "pause"),
    [
        ((0.0, 0.02, 0.04), 0.045, 0.012),  # Ready 2 ms before the tick at 0.06.
        ((0.0, 0.02, 0.04), 0.058, 0.019),  # That one has its sample.
        ((0.0, 0.02, 0.04), 0.07, None),  # The ticks have stopped.
        ((0.0, 0.02, 0.046), 0.05, None),
        ((0.0, 0.005, 0.01), 0.011, None),
        ((0.0, 0.1, 0.2), 0.21, None),
        ((-math.inf,) * 3, 0.0, None),
    ],
)
def test_the_imu_is_read_just_ahead_of_steady_ticks(asked_at, now, pause):
    assert pause_in_step(asked_at, now, read_time=0.001) == approx(pause)


@pytest.mark.parametrize("magnetometer", [{}, {"offsets_magnetometer": None}])
def test_a_calibration_needs_no_magnetometer(tmp_path, magnetometer):
    offsets = {"offsets_accelerometer": [5, -6, 7], "offsets_gyroscope": [1, 0, -1]} | magnetometer
    (tmp_path / "imu.pkl").write_bytes(pickle.dumps(offsets))
    connection = connect("sim://open-duck")
    connection.open_sensors(imu_calibration=tmp_path / "imu.pkl")
    assert struct.unpack_from("<9h", connection.emulator.i2c.registers, 0x55) == (5, -6, 7, 0, 0, 0, 1, 0, -1)
