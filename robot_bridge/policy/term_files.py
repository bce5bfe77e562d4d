"""A user's Python file of observation terms and sensors. It is code, so it runs only when the user names it."""

import runpy
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from robot_bridge.errors import InputError
from robot_bridge.robot.sensors import Sensor
from robot_bridge.types import StrPath


def load_terms(path: StrPath | None) -> Mapping[str, Sensor]:
    """Run the file, if there is one, so that its calls of `register_term` take effect. Returns its `SENSORS`."""
    if path is None:
        return {}
    sensors = run_user_file(path, "Give `terms` a .py file that calls register_term.").get("SENSORS", {})
    if not isinstance(sensors, Mapping) or not all(map(callable, sensors.values())):
        raise InputError(f'SENSORS in {path} is no table of functions.\nWrite it like {{"object_position": locate}}.')
    return sensors


def run_user_file(path: StrPath, advice: str) -> dict[str, Any]:
    """Run a Python file that the user has named, and return its globals. `advice` is for when there is none."""
    path = Path(path)
    if path.suffix.casefold() != ".py" or not path.is_file():
        raise InputError(f"there is no Python file {path}.\n{advice}")
    if (folder := str(path.absolute().parent)) not in sys.path:
        sys.path.append(folder)  # For the user's modules beside it.
    try:
        return runpy.run_path(str(path), run_name=f"robot_bridge_user_{path.stem}")
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f", on line {lines[-1]}" if lines else ""
        raise InputError(f"{path} raised {type(error).__name__}{place}: {error}\nCorrect that file.") from None
