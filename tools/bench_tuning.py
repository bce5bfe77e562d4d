"""Does identification pay? Tracking error on unseen emulated arms, by what the policy was tuned on.

    python tools/bench_tuning.py [--arms 32] [--jobs 2]

Each arm is identified through its bus, and gets a policy of its own. The other policies know no arm, so they are tuned
once, with four times the robots. Every policy then runs through every arm's bus, and is scored on its encoders.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from robot_bridge import api
from robot_bridge.cli.terminal import console, table
from robot_bridge.evaluate.population import load_population
from robot_bridge.evaluate.rollout import Episode
from robot_bridge.evaluate.search import Budget
from robot_bridge.evaluate.widths import tune_task
from robot_bridge.logs.reader import read_recording
from robot_bridge.logs.recording import Phase
from robot_bridge.outputs import write_result
from robot_bridge.policy.loading import load_policy
from robot_bridge.profile.sampling import Range
from robot_bridge.robot.description import load_robot
from robot_bridge.tune.reference_motion import sweeping_motion
from robot_bridge.tune.tracker import TrackingTask

ARM = load_robot("so101")
IDENTIFIED = "identified ranges"
SECONDS = 10.0


def wide_guesses() -> list[Range]:
    """Half to twice the datasheet's values on each joint, and up to 40 ms of latency."""
    scaled = {"centre": 1, "low": 0.5, "high": 2, "distribution": "log_uniform", "operation": "scale"}
    names = "stiffness", "damping", "friction", "armature", "torque_limit"
    servos = [Range(parameter=name, target=joint, **scaled) for name in names for joint in ARM.joint_names]
    latency = Range(parameter="loop_latency", centre=0.004, low=0, high=0.04)
    return [*servos, Range(parameter="mass", **scaled), latency]


def rival_tasks() -> dict[str, TrackingTask]:
    stock, typical = load_population(model=ARM.mjcf), load_population(robot=ARM)
    motion = sweeping_motion(typical.nominal)
    return {
        "stock MJCF values": TrackingTask(stock.nominal, stock.ranges, motion, Episode(law=False)),
        "wide guessed ranges": TrackingTask(typical.nominal, wide_guesses(), motion),
        "datasheet servos ±15 %": TrackingTask(typical.nominal, typical.ranges, motion),
    }


def tune_rival(task: TrackingTask, path: Path) -> Path:
    budget = Budget(extra_spread=task.extra_spread)
    return write_result(path, task.onnx(tune_task(task, task.stated, budget, plants=4 * task.usual_robots)))


def error_on(port: str, policy: Path, recording: Path) -> float:
    result = api.run(policy, port, duration=SECONDS, record=recording)
    assert result.stop_reason == "finished", result.message
    signals = read_recording(recording).signals
    rows = signals["phase"] == Phase.POLICY
    wanted = load_policy(policy).contract.reference.angles(signals["t"][rows] - signals["t"][rows][0])
    return float(np.degrees(np.sqrt(np.mean((signals["position"][rows] - wanted) ** 2))))


def errors_on_arm(seed: int, rivals: dict[str, Path]) -> dict[str, float]:
    port = f"sim://so101?seed={seed}"
    with tempfile.TemporaryDirectory() as folder:
        own = api.tune(api.identify(port, out=folder).profile, jobs=1, out=folder).policy
        policies = {**rivals, IDENTIFIED: Path(own)}
        errors = {name: error_on(port, policy, Path(folder, f"{name}.mcap")) for name, policy in policies.items()}
    print(port, *(f"{error:.2f}°" for error in errors.values()), flush=True)
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arms", type=int, default=32)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Parallel(options.jobs) as parallel:
        tasks = rival_tasks()
        paths = parallel(delayed(tune_rival)(task, Path(folder, f"{n}.onnx")) for n, task in enumerate(tasks.values()))
        rivals = dict(zip(tasks, paths, strict=True))
        arms = parallel(delayed(errors_on_arm)(seed, rivals) for seed in range(101, 101 + options.arms))
    errors = {name: np.array([arm[name] for arm in arms]) for name in arms[0]}
    rows = [
        (name, f"{own.mean():.2f}", f"{own.max():.2f}", np.sum(errors[IDENTIFIED] < own))
        for name, own in errors.items()
    ]
    console().print(table(["tuned on", "mean RMS error, °", "worst, °", "arms where identified is better"], rows))


if __name__ == "__main__":
    main()
