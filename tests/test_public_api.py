"""What `import robot_bridge` gives, and the imports that the manual of each release has shown."""

import inspect
import re
import subprocess
import sys
import typing
from importlib import import_module
from pathlib import Path

import pytest

import robot_bridge
from robot_bridge import api

SHOWN_IN_0_2_0 = {
    "api": "audit calibrate compare demo doctor emulate evaluate export hardware_check identify inspect open_robot "
    "record release replay run setup tune udev",
    "bus": "registers",
    "bus.driver": "Bus",
    "bus.poller": "Poller",
    "bus.serial_port": "SerialPort",
    "emulator.emulator": "Emulator",
    "emulator.side_channel": "SideChannel",
    "emulator.transport": "VirtualTransport",
    "errors": "SafetyError",
    "evaluate.search": "Budget cross_entropy",
    "export.randomiser": "Randomiser",
    "logs.load": "load_logs",
    "logs.reader": "read_recording",
    "policy.contract": "Contract",
    "policy.policy": "Policy",
    "policy.terms": "register_term",
    "profile.sampling": "Range covered draw_units sample",
    "robot.connection": "Connection",
    "robot.sensors": "ImuSample",
}


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.strip()


@pytest.mark.parametrize(("module", "names"), SHOWN_IN_0_2_0.items())
def test_imports_that_the_manual_has_shown_work_where_they_were(module, names):
    found = {}
    exec(f"from robot_bridge.{module} import {', '.join(names.split())}", found)
    homes = {getattr(found[name], "__module__", None) or found[name].__name__ for name in names.split()}
    assert all(home.startswith(f"robot_bridge.{module}") for home in homes)


def test_importing_the_package_loads_nothing_else():
    assert python("import sys, robot_bridge; print([m for m in sys.modules if m[:5] in ('numpy', 'robot')])") == (
        "['robot_bridge']"
    )


def test_a_command_and_the_folder_of_its_name_do_not_hide_each_other():
    import robot_bridge.evaluate.search as search

    assert robot_bridge.evaluate is api.evaluate and robot_bridge.evaluate.search.Budget is search.Budget
    assert import_module("robot_bridge.evaluate").search is search


@pytest.mark.parametrize("name", [name for name in robot_bridge.__all__ if name != "__version__"])
def test_every_public_name_has_a_docstring_of_its_own(name):
    assert getattr(robot_bridge, name).__doc__


@pytest.mark.parametrize("name", [name for name in api.__all__ if name not in ("open_robot", "make_env")])
def test_each_command_returns_a_result_named_after_it_and_explains_its_arguments(name):
    command, result = getattr(robot_bridge, name), getattr(robot_bridge, name.title().replace("_", "") + "Result")
    assert typing.get_type_hints(command, {"Emulator": object, **command.__globals__})["return"] is result
    assert not [field for field, info in result.model_fields.items() if "Any" in str(info.annotation)]
    assert not [
        word for word in inspect.signature(command).parameters if not re.search(rf"\b{word}\b", command.__doc__)
    ]


def test_the_version_is_the_projects():
    assert f'version = "{robot_bridge.__version__}"' in (Path(__file__).parents[1] / "pyproject.toml").read_text()


def test_the_manual_and_type_checkers_are_shown_every_public_name():
    page = (Path(__file__).parents[1] / "docs" / "python.md").read_text()
    names = set(robot_bridge.__all__) - {"__version__"}
    assert {name for name in names if not name.endswith("Result")} <= set(re.findall(r"`(\w+)`", page))
    assert names == set(re.findall(r"import (\w+) as \1", inspect.getsource(robot_bridge)))
