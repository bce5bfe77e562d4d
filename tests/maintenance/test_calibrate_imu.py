import math
import pickle
import struct

import numpy as np
import pytest
from pytest import approx

from robot_bridge import api
from robot_bridge.api._ports import connect
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.errors import InputError
from robot_bridge.robot import bno055


def askew(pitch_deg, roll_deg):
    """A Duck on a stand, whose board is mounted nose down and right side down."""
    emulator = Emulator.from_url("sim://open-duck?stand=1")
    p, r = math.radians(pitch_deg), math.radians(roll_deg)
    pitch = np.array([[math.cos(p), 0, math.sin(p)], [0, 1, 0], [-math.sin(p), 0, math.cos(p)]])
    roll = np.array([[1, 0, 0], [0, math.cos(r), -math.sin(r)], [0, math.sin(r), math.cos(r)]])
    store = emulator.i2c._store
    emulator.i2c._store = lambda register, vector, *rest: store(register, np.array(vector) @ pitch @ roll, *rest)
    return emulator


def test_offsets_are_saved_and_a_board_that_is_askew_then_reads_level(tmp_path):
    emulator, out = askew(6, -3), tmp_path / "imu.pkl"
    struct.pack_into("<9h", emulator.i2c.registers, bno055.OFFSETS, -20, 7, 31, 100, -200, 300, 1, -2, 0)
    result = api.calibrate_imu(emulator, out=out)
    assert (result.pitch_deg, result.roll_deg) == approx((6, -3), abs=0.2)
    assert pickle.loads(out.read_bytes())["offsets_accelerometer"] == (-20, 7, 31)
    reading = connect(emulator).open_sensors(imu_calibration=out).read(0)
    assert reading.gravity == approx([0, 0, -1], abs=0.005) and reading.accelerometer == approx([0, 0, 9.81], abs=0.05)

    again = api.calibrate_imu(askew(-2, 0), out=out, level_only=True, overwrite=True)
    assert again.pitch_deg == approx(-2, abs=0.2) and again.calibration.offsets_gyroscope == (1, -2, 0)


@pytest.mark.parametrize(("pitch", "status", "cause"), [(40, 0xFF, "leans 40°"), (0, 0x37, "accelerometer 1")])
def test_a_step_that_was_not_done_saves_nothing(tmp_path, pitch, status, cause):
    emulator = askew(pitch, 0)
    emulator.i2c.registers[bno055.CALIBRATION_STATUS] = status
    with pytest.raises(InputError, match=cause):
        api.calibrate_imu(emulator, out=tmp_path / "imu.pkl")
    assert not any(tmp_path.iterdir())
