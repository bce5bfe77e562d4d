"""The cost of `evaluate` for each physics step, beside bare `mj_step` and a plain Python loop.

    python tools/bench_evaluate.py [--plants 256]

Bare `mj_step` is the time spent inside that call during the plain loop, so all three simulate the same motion. Both use
the MJCF's own actuators and a converged solver. With ROBOT_BRIDGE_DATA set, BEST_WALK_ONNX is timed too.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import mujoco

from robot_bridge import api
from robot_bridge.cli.terminal import console, table
from robot_bridge.evaluate.rollout import SETTLE
from robot_bridge.files import shipped
from robot_bridge.physics.scene import LINE_SEARCH_ITERATIONS, SOLVER_ITERATIONS, TIMESTEP
from robot_bridge.physics.sensors import BodySensors, add_body_sensors
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.loading import load_policy
from robot_bridge.robot.description import Robot, load_robot
from robot_bridge.robot.mjcf import read_spec
from robot_bridge.robot.state import State

SECONDS, REPEATS = 5.0, 2


class Case(NamedTuple):
    name: str
    policy: Path
    robot: Robot
    mjcf: Path
    table_height: float = 0.0

    @property
    def commands(self) -> dict[str, float]:
        return {"vx": 0.15} if self.robot.kind == "legged" else {}


def plain_loop(case: Case, runs: int = 8) -> tuple[float, float]:
    """CPU seconds a step, inside `mj_step` and in all: one robot at a time, one inference a tick."""
    mujoco.set_mjcb_time(None)  # MuJoCo as it comes. `evaluate` stops its profiler.
    spec = read_spec(case.mjcf)
    spec.option.iterations, spec.option.ls_iterations = SOLVER_ITERATIONS, LINE_SEARCH_ITERATIONS
    add_body_sensors(spec, case.robot)
    model = spec.compile()
    data, sensors = mujoco.MjData(model), BodySensors(model)
    controller, joints = Controller(load_policy(case.policy), case.robot), -len(case.robot.joints)
    controller.commands.set(case.commands)
    steps, ticks = round(controller.period / TIMESTEP), round(SECONDS * controller.rate)
    inside, started = 0.0, time.thread_time()
    for _ in range(runs):
        mujoco.mj_resetDataKeyframe(model, data, 0)
        data.qpos[joints:] = data.ctrl[:] = controller.start_pose
        mujoco.mj_forward(model, data)
        controller.reset()
        for _ in range(ticks):
            state = State(data.time, data.qpos[joints:], data.qvel[joints:], **sensors.read(data.sensordata))
            data.ctrl = controller.step(state)
            before = time.thread_time()
            mujoco.mj_step(model, data, steps)
            inside += time.thread_time() - before
    return inside / (runs * ticks * steps), (time.thread_time() - started) / (runs * ticks * steps)


def evaluation(case: Case, law: bool, plants: int, jobs: int | None, folder: str) -> tuple[float, float]:
    """CPU and wall seconds a step of the whole call: drawing robots, simulating, scoring and writing the report."""
    robots = {"robot": case.robot} if law else {"model": case.mjcf}
    cpu, wall = time.process_time(), time.perf_counter()
    result = api.evaluate(
        case.policy,
        **robots,
        plants=plants,
        commands=case.commands,
        sensitivity=False,
        jobs=jobs,
        out=folder,
        overwrite=True,
        table_height=case.table_height,
    )
    assert not case.table_height or all(row.guarded for row in result.rows), "the guard was meant to act"
    steps = (result.simulated_seconds + SETTLE * plants) / TIMESTEP
    return (time.process_time() - cpu) / steps, (time.perf_counter() - wall) / steps


def measure(case: Case, law: bool, plants: int, folder: str) -> list[str]:
    evaluation(case, law, 2, 1, folder)
    times = [
        (*plain_loop(case), evaluation(case, law, plants, 1, folder)[0], evaluation(case, law, plants, None, folder)[1])
        for _ in range(REPEATS)
    ]
    bare, loop, one_core, all_cores = (1e6 * min(column) for column in zip(*times, strict=True))
    figures = [f"{value:.1f}" for value in (bare, loop, one_core)]
    return [case.name, "law" if law else "MJCF's", *figures, f"{one_core / bare:.2f}", f"{all_cores:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", type=int, default=256)
    plants = parser.parse_args().plants
    duck, arm = load_robot("open-duck"), load_robot("so101")
    with tempfile.TemporaryDirectory() as folder:
        tracker = Path(api.tune(robot=arm, rounds=4, out=folder).policy)
        cases = [
            Case("SO-101, tracker", tracker, arm, arm.mjcf),
            Case("SO-101, tracker, guarded", tracker, arm, arm.mjcf, table_height=0.1),
            Case("Duck, shipped gait", shipped("sim", "open-duck-gait.onnx"), duck, duck.mjcf),
        ]
        if data := os.environ.get("ROBOT_BRIDGE_DATA"):
            walk = Path(data, "policies/BEST_WALK_ONNX.onnx")
            scene = Path(data, "models/open_duck_mini_v2/scene_flat_terrain.xml")
            cases += [
                Case("Duck, BEST_WALK", walk, duck, duck.mjcf),
                Case("upstream's Duck, BEST_WALK", walk, duck, scene),
            ]
        rows = [
            measure(case, law, plants, folder)
            for case in cases
            for law in (False, True)
            if not law or case.mjcf == case.robot.mjcf
        ]
    columns = "model, policy", "servos", "bare mj_step", "plain loop", "evaluate", "over bare", "all cores, wall"
    console().print(table(columns, rows, "µs a physics step"))


if __name__ == "__main__":
    main()
