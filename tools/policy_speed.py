"""CPU time of one Duck control tick, beside a loop written by hand for that one policy.

Usage: python tools/policy_speed.py BEST_WALK_ONNX.onnx
"""

import math
import sys
import time
from collections.abc import Callable

import numpy as np
import onnxruntime

from robot_bridge.policy.controller import Controller
from robot_bridge.policy.loading import load_policy
from robot_bridge.policy.network import Network
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.state import State

DUCK = load_robot("open-duck")


def standing(*batch: int) -> State:
    readings = DUCK.home, np.zeros(14), np.zeros(3), (0, 0, 9.81), (0, 0, -1), np.ones(2)
    return State(0.0, *(np.tile(reading, (*batch, 1)) for reading in readings))


def by_hand(session: onnxruntime.InferenceSession) -> Callable[[], None]:
    state, home, commands = standing(), DUCK.home, np.zeros(7)
    past, target, count = [np.zeros(14)] * 3, home, 0

    def tick() -> None:
        nonlocal past, target, count
        count += 1
        phase = math.cos(2 * math.pi * count / 27), math.sin(2 * math.pi * count / 27)
        parts = state.gyro, state.accelerometer, commands, state.position - home, 0.05 * state.speed
        observation = np.concatenate([*parts, *past, target, state.contacts, phase]).astype(np.float32)
        action = session.run(None, {"obs": observation[None]})[0][0]
        past, target = [action, *past[:2]], np.clip(home + 0.25 * action, target - 0.1048, target + 0.1048)

    return tick


def microseconds(tick: Callable[[], object], ticks: int, pause: float = 0.0) -> float:
    start = time.process_time()
    for _ in range(ticks):
        tick()
        if pause:
            time.sleep(pause)
    return (time.process_time() - start) / ticks * 1e6


def main(path: str) -> None:
    policy = load_policy(path)
    one, many, state, states = Controller(policy, DUCK), Controller(policy, DUCK, 1000), standing(), standing(1000)
    rows = {
        "ours, one robot": microseconds(lambda: one.step(state), 5000),
        "by hand, one thread": microseconds(by_hand(Network(path).session), 5000),
        "ours, each of 1000 robots": microseconds(lambda: many.step(states), 50) / 1000,
        "ours, at 50 Hz": microseconds(lambda: one.step(state), 100, 0.02),
        "by hand, default threads, at 50 Hz": microseconds(by_hand(onnxruntime.InferenceSession(path)), 100, 0.02),
    }
    for name, cost in rows.items():
        print(f"{name:36} {cost:8.1f} µs")


if __name__ == "__main__":
    main(*sys.argv[1:])
