from dataclasses import replace

import numpy as np
import pytest

from robot_bridge.logs.log import Log, PendulumLoad
from robot_bridge.physics.replay import replay_logs
from robot_bridge.robot.settings import RADIANS_PER_COUNT


@pytest.fixture(scope="session")
def simulate_log():
    """A 50 Hz log of a simulated robot following steps and sines, with encoder steps."""

    def simulate(params, seconds=30, seed=0, name="made", **fields):
        rng, robot = np.random.default_rng(seed), params.robot
        t = np.arange(0, seconds, 0.02)
        reach = 1.2 if robot.kind == "bench" else 0.3
        steps = np.repeat(rng.uniform(-reach, reach, (seconds + 1, len(robot.joints))), 50, axis=0)[: len(t)]
        waves = reach * np.sin(t[:, None] * rng.uniform(1, 4, len(robot.joints)))
        goal = np.where((t[:, None] // 4) % 2, waves, steps) * (t[:, None] > 0.2)
        load = params.bench_load or PendulumLoad(0.01155, 0.7358) if robot.kind == "bench" else None
        known = {"settings": params.settings, "load": load, "supply_voltage": params.world["voltage"]} | fields
        log = Log(name, name, robot, t, t, goal, np.zeros_like(goal), acceleration_recorded=True, **known)
        (position,) = replay_logs([replace(params, bench_load=load)], [log])
        return replace(log, position=np.round(position / RADIANS_PER_COUNT) * RADIANS_PER_COUNT)

    return simulate
