"""How well `identify` fits a walk: emulated Ducks whose servos, masses, IMU and floor all differ from the model's.

    python tools/bench_walks.py [--ducks 30] [--policy F ...] [--keep DIR] [--first-seed 5000]

Each Duck walks for 30 s, under the shipped gait and each `--policy` in turn, and is recorded on a stand. It is then
fitted from the walk alone, from both recordings, and from both with its weight.
"""

import argparse
import logging
import tempfile
import time
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from robot_bridge import api
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.errors import BridgeError
from robot_bridge.files import shipped
from robot_bridge.identify.walk.loads import Walker
from robot_bridge.logs.load import load_logs
from robot_bridge.outputs import write_result
from robot_bridge.profile.parameters import ACCELEROMETER_BIAS, CENTRE_OF_MASS, GYRO_BIAS, OPTIONAL_PARAMETERS, SLOPES
from robot_bridge.profile.profile import Estimate, assumed_profile
from robot_bridge.profile.ranges import FOLLOW_THE_SUPPLY
from robot_bridge.profile.robot_params import random_params, typical_params
from robot_bridge.profile.variants import DUTY_PER_RADIAN
from robot_bridge.robot.description import load_robot

WALK_SECONDS = 30.0
WORLD = {  # Each is drawn evenly between these.
    "com_x": (-0.012, 0.012),
    "com_y": (-0.008, 0.008),
    "com_z": (-0.015, 0.015),
    "imu_roll": (-0.035, 0.035),
    "imu_pitch": (-0.16, 0.16),
    "imu_delay": (0.0, 0.03),
    "floor_friction": (0.5, 1.0),
    "floor_roughness": (0.0, 0.003),
    "loop_latency": (0.003, 0.008),
    "loop_jitter": (0.0, 0.008),
    **dict.fromkeys(SLOPES, (-0.005, 0.005)),
    **dict.fromkeys(GYRO_BIAS, (-0.02, 0.02)),
    **dict.fromkeys(ACCELEROMETER_BIAS, (-0.2, 0.2)),
}
LOADED = ("hip_roll", "hip_pitch", "knee", "ankle")
SERVO = ("stiffness", "damping", "friction", "armature", "delay", "torque_limit", "load_friction", "drive_friction")
BODY = dict.fromkeys(CENTRE_OF_MASS, ("mm", 1000)) | dict.fromkeys(("imu_roll", "imu_pitch"), ("°", 180 / np.pi))
BODY["imu_delay"] = "ms", 1000
BOTH_FRICTIONS = "load and drive friction"
TARGETS = {"torque_limit, reached": 10, "load_friction": 30, BOTH_FRICTIONS: 30}  # %
REACHED = 0.01  # The share of a walk for which a motor must be at its limit.
WAYS = ("A walk alone", "A stand and a walk", "A stand, a walk and the robot's weight")
NOISE = "gyro_noise=0.02&accelerometer_noise=0.1"


def true_params(seed):
    rng = np.random.default_rng([seed, 1])
    params = random_params(typical_params(load_robot("open-duck")), seed)
    # A ceiling that stiffness does not give away, so that the torque limit has to be measured.
    params = params.changed("torque_limit", rng.uniform(0.6, 1.0), "scale")
    for name in ("load_friction", "drive_friction", "breakaway", "load_breakaway", "backlash"):
        params = params.changed(name, 2 ** rng.uniform(-0.6, 0.6), "scale")
    params = params.changed("zero_offset", rng.uniform(-0.03, 0.03, len(params.robot.joints)))
    for name, (low, high) in WORLD.items():
        params = params.changed(name, rng.uniform(low, high))
    trunk, *links = params.robot.links
    everywhere = rng.normal(0, 0.04)
    masses = {link: np.exp(everywhere + rng.normal(0, 0.06)) for link in links}
    masses[trunk] = np.exp(everywhere + rng.uniform(-0.25, 0.25))
    return replace(params, link_mass=masses).changed("supply_resistance", rng.uniform(0.02, 0.1))


def exactly(value):
    return Estimate(value=value, low=value, high=value, source="prior")


def emulated(params, folder, settings):
    stated = {
        "link_mass": {link: exactly(factor) for link, factor in params.link_mass.items()},
        "world": {name: exactly(params.world[name]) for name in OPTIONAL_PARAMETERS},
        "supply_resistance": params.world["supply_resistance"],
    }
    write_result(folder / "truth.json", assumed_profile(params).model_copy(update=stated), overwrite=True)
    return Emulator.from_url(f"sim://open-duck?profile={folder / 'truth.json'}&{NOISE}&{settings}")


def walk_command(seed):
    rng = np.random.default_rng([seed, 2])
    return {"vx": rng.uniform(0.08, 0.15), "wz": rng.uniform(-0.3, 0.3)}


def record(seed, policy, folder):
    params = true_params(seed)
    if not (folder / "walk.mcap").exists():
        emulator, command = emulated(params, folder, "stand=0"), walk_command(seed)
        api.run(policy, emulator, command=command, duration=WALK_SECONDS, record=folder / "walk.mcap")
    if not (folder / "stand.mcap").exists():
        api.record(emulated(params, folder, "stand=1"), out=folder / "stand.mcap")


def saturated_share(log, params):
    """For each joint, the share of the walk in which its motor was asked for more than its limit."""
    duty = np.abs(log.duty[~log.in_transit])
    per_duty = params.servos["stiffness"] / [DUTY_PER_RADIAN * own.p for own in params.settings]
    return (duty * per_duty * (1 - params.servos["duty_droop"] * duty) > 0.98 * params.servos["torque_limit"]).mean(0)


def compared(profile, params, reached):
    """Each quantity's name, its estimate and its true value."""
    supply = profile.supply_voltage / params.reference_voltage
    for joint, own in profile.joints.items():
        if not joint.endswith(LOADED):
            continue
        true = {name: params.value(name, joint) * (supply if name in FOLLOW_THE_SUPPLY else 1) for name in SERVO}
        yield from ((name, own[name], value) for name, value in true.items() if name != "torque_limit")
        name = "torque_limit, reached" if reached[params.robot.find_joint(joint)] else "torque_limit, not reached"
        yield name, own["torque_limit"], true["torque_limit"]
        both = own["load_friction"].value + own["drive_friction"].value
        yield BOTH_FRICTIONS, exactly(both), true["load_friction"] + true["drive_friction"]
    trunk = params.robot.links[0]
    yield "trunk's mass", profile.link_mass[trunk], params.link_mass[trunk]
    yield from ((name, profile.world[name], params.world[name]) for name in BODY if name in profile.world)


def report(title, rows):
    print(f"\n{title}\n{'':28} count  fitted     error  9 in 10   bias  on target  covered")
    for name in dict.fromkeys(name for name, _, _ in rows):
        found = [(e.value, e.low, e.high, e.source == "fitted", true) for own, e, true in rows if own == name]
        value, low, high, fitted, true = np.array(found).T
        unit, factor = BODY.get(name, ("ms", 1000) if name == "delay" else ("%", 100 / true))
        errors = (value - true) * factor
        median, most = np.quantile(np.abs(errors), [0.5, 0.9])
        met = f"{np.mean(np.abs(errors) <= TARGETS[name]):.0%}" if name in TARGETS else ""
        covered = "" if name == BOTH_FRICTIONS else f"{np.mean((low <= true) & (true <= high)):.0%}"
        print(
            f"{name:28}{len(found):6}{fitted.mean():8.0%}{median:7.1f} {unit:2}{most:9.1f}{np.median(errors):7.1f}"
            f"{met:>11}{covered:>9}"
        )
    intervals = [e.low <= true <= e.high for name, e, true in rows if name != BOTH_FRICTIONS]
    print(f"All intervals: {np.mean(intervals):.1%} hold the truth.")


def fits(seed, folder):
    """For each way of fitting this Duck: its `compared` rows, and the CPU seconds that `identify` took."""
    params, walk = true_params(seed), folder / "walk.mcap"
    reached = saturated_share(*load_logs(walk), params) > REACHED
    weight = sum(mass * params.link_mass[link] for link, mass in Walker(params.robot).link_masses.items())
    both = [folder / "stand.mcap", walk]
    for title, options in zip(WAYS, ({"logs": walk}, {"logs": both}, {"logs": both, "weight": weight}), strict=True):
        began = time.process_time()
        profile = api.identify(**options, out=False).profile
        yield title, list(compared(profile, params, reached)), time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ducks", type=int, default=30)
    parser.add_argument("--first-seed", type=int, default=5000)
    parser.add_argument("--policy", type=Path, action="append", default=[shipped("sim", "open-duck-gait.onnx")])
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse the recordings")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    rows, seconds = {title: [] for title in WAYS}, {title: [] for title in WAYS}
    with tempfile.TemporaryDirectory() as scratch:
        for seed in count(options.first_seed):
            folder = Path(options.keep or scratch, str(seed))
            folder.mkdir(parents=True, exist_ok=True)
            try:
                record(seed, options.policy[seed % len(options.policy)], folder)
                for title, found, cpu in fits(seed, folder):
                    rows[title] += found
                    seconds[title].append(cpu)
            except BridgeError as error:  # Some fall at once. Another takes its place.
                print(f"Duck {seed} was not fitted: {str(error).splitlines()[0]}", flush=True)
            if len(seconds[WAYS[-1]]) == options.ducks:
                break
    for title in WAYS:
        report(f"{title}: {np.median(seconds[title]):.1f} CPU s, and at most {max(seconds[title]):.1f}", rows[title])


if __name__ == "__main__":
    main()
