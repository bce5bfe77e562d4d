"""The measured figures of docs/train.md, for policies that `train` wrote or any others.

python tools/bench_train.py training FOLDER     # samples a second, and the first checkpoint that walks
python tools/bench_train.py gait POLICY...      # distances, errors and pushes on weak Ducks
python tools/bench_train.py hardships POLICY... # standing, the head, chatter, a tilted IMU, latency, rough ground
python tools/bench_train.py bus POLICY          # ten minutes through the emulated bus
python tools/bench_train.py reach POLICY...     # errors on unseen arms and goals
"""

import argparse
import os
from pathlib import Path

import numpy as np

import robot_bridge
from robot_bridge.evaluate import metrics
from robot_bridge.evaluate.rollout import Episode, rollout
from robot_bridge.physics.mjcf_actuators import mjcf_params
from robot_bridge.physics.scene import closed_loop_spec
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.profile.sampling import draw_units
from robot_bridge.tasks.robots import training_robots
from robot_bridge.tasks.walk import STEERING, TRIALS

DUCK = robot_bridge.load_robot("open-duck")
TORQUE_LIMITS = 1.4, 1.86, 3.15  # N m
FORWARD = {"vx": 0.15}
SEED = 20_000  # Of robots that neither training nor its tests have met.
HARDSHIPS = {
    "nothing": {},
    "IMU pitched 9°": {"imu_pitch": np.radians(9)},
    "IMU pitched -9°": {"imu_pitch": np.radians(-9)},
    "20 ms more latency": {"loop_latency": 0.024},
    "bumps of 5 mm": {"floor_roughness": 0.005},
}


def weak_ducks(count):
    """Unseen Ducks from the likely ranges, with each joint's torque limit from 1.40 to 1.90 N m, and no pushes."""
    robots = training_robots(robot_bridge.Walk(), None, DUCK, None, None, None, None, "torque_limit=1.4..1.9").tested
    return [params.changed("push", 0) for params in draw_units(robots.nominal, robots.ranges, count, SEED)]


def load(path):
    return robot_bridge.load_policy(path, robot=DUCK)


def at_each_torque(policy, mjcf=None):
    """Five seconds forward. In `mjcf`, its own actuators drive the joints."""
    params = mjcf_params(closed_loop_spec(DUCK, mjcf=mjcf), DUCK) if mjcf else typical_params(DUCK)
    ducks = [params.changed("torque_limit", limit) for limit in TORQUE_LIMITS]
    return rollout(policy, ducks, Episode(5, FORWARD, mjcf=mjcf, law=not mjcf))


def centimetres(trace):
    falls = np.isfinite(trace.fell_at)
    return ", ".join(
        f"{100 * m:.0f}{' (fell)' * fell}" for m, fell in zip(metrics.distance(trace), falls.tolist(), strict=True)
    )


def training(folder):
    result = robot_bridge.TrainResult.model_validate_json((folder / "training.json").read_text())
    cpu = result.checkpoints[-1].cpu_seconds
    print(
        f"{result.samples} samples in {result.seconds:.0f} s and {cpu:.0f} CPU s on {result.cores} cores, with tests:"
    )
    print(f"  {result.samples / result.seconds:.0f} a second, {result.samples / cpu:.0f} a CPU second")
    for entry in result.checkpoints if result.task == "walk" else ():
        if metrics.gait(at_each_torque(load(folder / "checkpoints" / entry.name))).walks[1]:
            print(f"  walks at 1.86 N m from {entry.samples} samples, {entry.cpu_seconds:.0f} CPU s")
            break


def gait(path):
    policy, ducks = load(path), weak_ducks(32)
    print(f"  cm at {TORQUE_LIMITS} N m: {centimetres(at_each_torque(policy))}")
    if data := os.environ.get("ROBOT_BRIDGE_DATA"):
        scene = Path(data, "models", "open_duck_mini_v2", "scene_flat_terrain.xml")
        print(f"  in upstream's MJCF: {centimetres(at_each_torque(policy, scene))}")
    # Not held to the contract's ranges, since a policy that cannot take a command has not followed it.
    wanted = np.repeat(TRIALS, 16, axis=0)
    open_ranges = robot_bridge.Policy(policy.contract.model_copy(update={"commands": {}}), policy.network)
    trace = rollout(open_ranges, ducks[:16] * len(TRIALS), Episode(5, dict(zip(STEERING, wanted.T, strict=True))))
    speed, turn = (error.mean() for error in metrics.mean_command_errors(trace))
    print(f"  errors {speed:.3f} m/s and {turn:.3f} rad/s; {np.isfinite(trace.fell_at).sum()} of {len(wanted)} fell")
    for push in (0.3, 0.5):
        trace = rollout(policy, [params.changed("push", push) for params in ducks], Episode(8, {"vx": 0.1}))
        print(f"  {np.isinf(trace.fell_at).sum()} of 32 stay up under pushes of {push} m/s")


def hardships(path):
    policy, duck = load(path), typical_params(DUCK).changed("torque_limit", 1.86)
    ducks = []
    for changes in HARDSHIPS.values():
        ducks.append(duck)
        for name, value in changes.items():
            ducks[-1] = ducks[-1].changed(name, value)
    trace = rollout(policy, ducks, Episode(5, FORWARD))
    print(f"  cm at 1.86 N m with {', '.join(HARDSHIPS)}: {centimetres(trace)}")
    jerk = np.degrees(np.diff(trace.goal[0], 2, axis=0).std(axis=0).max())
    print(f"  at the limit {trace.saturated[0].mean(axis=0).max():.0%}; targets' second difference {jerk:.1f}° RMS")
    standing = rollout(policy, [duck], Episode(5))
    lift = np.ptp(standing.feet[0, standing.t > 1], axis=0).max()
    print(
        f"  told to stand: drifts {100 * abs(metrics.displacement(standing)[0]):.1f} cm, feet move {1000 * lift:.1f} mm"
    )
    if "head_yaw" in policy.contract.command_names:
        looking = rollout(policy, [duck], Episode(5, FORWARD | {"head_yaw": 0.8, "head_pitch": 0.3}))
        yaw = looking.angles[0, -50:, DUCK.find_joint("head_yaw")].mean()
        print(f"  head told to 0.8 rad: at {yaw:.2f}, over {centimetres(looking)} cm")


def bus(path):
    ran = robot_bridge.run(path, "sim://open-duck?torque_limit=1.86", command=FORWARD, duration=600, record=False)
    print(f"  {ran.stop_reason} after {ran.duration_s:.0f} s; the hottest servo is at {ran.temperature:.0f} °C")


def reach(path):
    options = {"plants": 200, "seed": SEED, "tolerance": 0.01, "sensitivity": False, "jobs": 1, "out": False}
    rows = robot_bridge.evaluate(path, task="reach", robot="so101", **options).rows
    errors = 1000 * np.array([np.inf if row.task_error is None else row.task_error for row in rows])
    print(f"  {np.mean(errors < 10):.1%} within 1 cm, {np.mean(errors < 20):.1%} within 2 cm")
    print(f"  median {np.median(errors):.1f} mm; {sum(row.guarded > 0 for row in rows)} of {len(rows)} guarded")


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (training, gait, hardships, bus, reach)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("paths", type=Path, nargs="+")
    args = parser.parse_args()
    for path in args.paths:
        print(path)
        measures[args.measure](path)
