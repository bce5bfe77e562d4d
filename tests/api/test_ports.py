import subprocess
import sys

import pytest

from robot_bridge.api._ports import connect
from robot_bridge.errors import BridgeError, InputError
from robot_bridge.robot.connection import recognise


@pytest.mark.parametrize(
    ("url", "name"), [("so101", "so101"), ("so101?cut=3", "so101"), ("open-duck?loss=0.3", "open-duck")]
)
def test_the_ids_that_answer_name_the_robot(url, name):
    assert recognise(connect(f"sim://{url}").driver).name == name


@pytest.mark.parametrize(("url", "words"), [("so101?cut=0", "no servo answers"), ("so101?cut=1", "Give `robot`")])
def test_a_robot_is_never_guessed(url, words):
    with pytest.raises(BridgeError, match=words):
        recognise(connect(f"sim://{url}").driver)


def test_the_wrong_robot_is_refused():
    with pytest.raises(InputError, match="emulates the SO-101"):
        connect("sim://so101", "open-duck")


def test_with_no_adapter_there_is_no_silent_simulation(monkeypatch):
    monkeypatch.setattr("serial.tools.list_ports.comports", list)
    with pytest.raises(InputError, match='`port="sim://so101"`'):
        connect()


def test_opening_ports_loads_no_simulator():
    code = "import sys, robot_bridge.api._ports; print({'mujoco', 'numba', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
