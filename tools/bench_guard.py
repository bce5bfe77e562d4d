"""CPU time of the limiter for a tick of an SO-101, alone and in batches: python tools/bench_guard.py"""

import time

import numpy as np

from robot_bridge.calibration.model import Calibration
from robot_bridge.motion.guard import Guard
from robot_bridge.motion.limiter import Limiter
from robot_bridge.motion.servo_batch import ServoBatch
from robot_bridge.robot.description import load_robot

TICKS = 1000
ARM = load_robot("so101")
BATCHES = ((1, 200), (32, 50), (128, 50))  # Robots, and their rate in Hz.
MOTIONS = {
    "holding still": ([0, -0.5, -0.3, 0, 0, 0.5], 0.0),
    "moving in the open, up to 1.3 rad/s": ([0, -0.5, -0.3, 0, 0, 0.5], 0.3),
    "pressed against the table": ([0, 1.0, 0.3, 0.3, 0, 0.5], 0.3),
    "pressed against itself": ([0, -0.9, 1.6, 1.6, 0, 0.5], 0.3),
}


def microseconds(centre: list[float], amplitude: float, robots: int, rate: float) -> float:
    """For one robot and tick, with arms that follow their targets exactly."""
    limiter = Limiter(Calibration.typical(ARM), servos=ServoBatch(ARM, robots))
    t = np.arange(TICKS * 4 if robots == 1 else TICKS)[:, None, None] / rate + np.linspace(0, 1, robots)[:, None]
    wanted = centre + amplitude * np.sin(2 * np.pi * np.linspace(0.3, 0.7, len(centre)) * t)
    target, began = limiter.nearest(ARM.home), time.process_time()
    still = np.zeros_like(target)
    for goal in wanted:
        target = limiter.limit(goal, target, target, still, 1 / rate)
    return 1e6 * (time.process_time() - began) / len(wanted) / robots


def main() -> None:
    print(f"{'µs a robot and tick':40}" + "".join(f"{robots:5} at once" for robots, _ in BATCHES))
    for name, motion in MOTIONS.items():
        print(f"{name:40}" + "".join(f"{microseconds(*motion, *batch):13.1f}" for batch in BATCHES))
    poses = np.random.default_rng(0).uniform(*ARM.limits.T, (10_000, len(ARM.joints)))
    for voltage in (12, 5):
        table, itself = (Guard(Calibration.typical(ARM), voltage=voltage).clearance(poses) < 0).mean(axis=0)
        print(f"poses refused at {voltage} V: {table:.0%} for the table, {itself:.0%} for the arm itself")


if __name__ == "__main__":
    main()
