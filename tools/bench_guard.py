"""CPU time of the collision guard for each tick of an SO-101 at 200 Hz: python tools/bench_guard.py"""

import time

import numpy as np

from robot_bridge.motion.guard import Guard
from robot_bridge.robot.description import load_robot
from robot_bridge.types import Array

RATE, SECONDS = 200, 20
ARM = load_robot("so101")
MOTIONS = {
    "holding still": ([0, -0.5, -0.3, 0, 0, 0.5], 0.0),
    "moving in the open, up to 1.3 rad/s": ([0, -0.5, -0.3, 0, 0, 0.5], 0.3),
    "pressed against the table": ([0, 1.0, 0.3, 0.3, 0, 0.5], 0.3),
}


def microseconds_a_tick(wanted: Array) -> float:
    guard, target, began = Guard(ARM), ARM.home, time.process_time()
    for goal in wanted:
        target = guard.limit(target, target + np.clip(goal - target, -5.24 / RATE, 5.24 / RATE))
    return 1e6 * (time.process_time() - began) / len(wanted)


def main() -> None:
    t = np.arange(RATE * SECONDS)[:, None] / RATE
    for name, (centre, amplitude) in MOTIONS.items():
        wanted = centre + amplitude * np.sin(2 * np.pi * np.linspace(0.3, 0.7, len(centre)) * t)
        print(f"{name:40}{microseconds_a_tick(wanted):6.0f} µs")
    poses = np.random.default_rng(0).uniform(*ARM.limits.T, (10_000, len(ARM.joints)))
    for voltage in (12, 5):
        table, itself = (Guard(ARM, voltage=voltage).clearance(poses) < 0).mean(axis=0)
        print(f"poses refused at {voltage} V: {table:.0%} for the table, {itself:.0%} for the arm itself")


if __name__ == "__main__":
    main()
