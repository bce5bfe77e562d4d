"""CPU time to read logs and to record.

ROBOT_BRIDGE_DATA=... python tools/bench_logs.py
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np

from robot_bridge.cli.terminal import console, table
from robot_bridge.logs.load import load_logs
from robot_bridge.logs.recorder import Recorder
from robot_bridge.logs.recording import Header
from robot_bridge.outputs import write_result
from robot_bridge.report.spreadsheet import csv_text
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT
from robot_bridge.robot.state import State

HOUR = 180_000  # Ticks at 50 Hz.
POSES = 4096


def record_an_hour(path: Path) -> float:
    """Microseconds of CPU a tick, the writer's thread included."""
    duck = load_robot("open-duck")
    settings = dict(zip(duck.joint_names, duck.settings, strict=True))
    rng = np.random.default_rng(0)
    readings = rng.integers(-300, 300, (POSES, 14)) * RADIANS_PER_COUNT
    goals, imu = rng.uniform(-0.5, 0.5, (POSES, 14)), rng.normal(size=(POSES, 3))
    began = time.process_time()
    with Recorder(path, duck, Header(purpose="run", robot=duck.source, settings=settings, rate=50)) as recorder:
        for tick in range(HOUR):
            t, q, sensed = tick / 50, readings[tick % POSES], imu[tick % POSES]
            state = State(t, q, q, sensed, sensed, sensed, sensed[:2])
            recorder.append(state, goals[tick % POSES], t, duty=q, voltage=q, temperature=q, status=q)
            if tick % 10_000 == 0:
                time.sleep(0.2)  # No control loop is this fast: let the writer keep up.
    return (time.process_time() - began) / HOUR * 1e6


def write_an_hour_of_csv(path: Path) -> Path:
    titles = [f"{joint}_{role}_rad" for joint in load_robot("so101").joint_names for role in ("goal", "position")]
    angles = np.random.default_rng(0).uniform(-1, 1, (HOUR, len(titles))).round(6)
    return write_result(path, csv_text(["t_s", *titles], np.column_stack([np.arange(HOUR) / 50, angles])))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        recording = Path(folder, "duck.mcap")
        print(f"Recording a Duck: {record_an_hour(recording):.1f} µs of CPU a tick")
        paths = {"An hour's recording of a Duck": recording}
        paths["An hour of an SO-101 as CSV"] = write_an_hour_of_csv(Path(folder, "arm.csv"))
        if data := os.environ.get("ROBOT_BRIDGE_DATA"):
            paths |= {name: Path(data, name) for name in ("so101-mixed/train", "pendulum-12v/train")}
        rows = []
        for name, path in paths.items():
            began = time.process_time()
            logs = load_logs(path)
            rows.append((name, f"{sum(log.t[-1] for log in logs):.0f}", f"{time.process_time() - began:.2f}"))
    console().print(table(("logs", "seconds of motion", "CPU s to read"), rows))


if __name__ == "__main__":
    main()
