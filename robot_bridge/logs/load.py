"""Finds logs under the paths that a user gives, and reads each with its importer."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from os import PathLike
from pathlib import Path

from robot_bridge.errors import InputError
from robot_bridge.logs import sage
from robot_bridge.logs.bam import read_bam
from robot_bridge.logs.loads import loads_beside, read_loads
from robot_bridge.logs.log import Log
from robot_bridge.logs.reader import read_recording
from robot_bridge.logs.unpack import kind_suffix
from robot_bridge.robot.description import Robot, load_robot
from robot_bridge.types import StrPath


def load_logs(paths, *, robot=None, loads=None, calibration=None, units=None) -> list[Log]:
    robot = load_robot(robot) if robot else None
    out = []
    for path in map(Path, paths):
        for p in [path] if path.is_file() or sage.is_sage(path) else sorted(path.iterdir()):
            if p.is_dir():
                out.append(sage.read_sage(p, robot))
            elif kind_suffix(p) == ".json":
                table = loads or loads_beside(p)
                out.append(read_bam(p, robot, read_loads(table) if table else None))
            elif kind_suffix(p) == ".mcap":
                out.append(read_recording(p, robot).log())
    return out
