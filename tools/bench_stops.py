"""How often a Duck falls when it is stopped in mid-stride, or started with a jammed leg.

python tools/bench_stops.py [POLICY.onnx] [--count 200] [--first 0]

Each emulated Duck has its own servos, centre of mass, floor and command. The soak's Ducks differ only in their servos.
"""

import argparse
import logging
from pathlib import Path
from random import Random

from joblib import Parallel, delayed

from robot_bridge import api
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.evaluate.population import load_population
from robot_bridge.files import shipped
from robot_bridge.profile.sampling import Range

SHIPPED_GAIT = shipped("sim", "open-duck-gait.onnx")
BODY = ("com_x", "com_y", "com_z", "floor_friction", "floor_roughness", "slope", "side_slope", "imu_roll", "imu_pitch")
COMMANDS = {"vx": (-0.15, 0.2), "vy": (-0.08, 0.08), "wz": (-0.5, 0.5)}
LEG_JOINTS = [f"{side}_{joint}" for side in ("left", "right") for joint in ("hip_pitch", "knee", "ankle")]
FAULTS = {
    "the run is over": "",
    "the run of a weak Duck is over": "torque_limit=1.4",
    "the IMU freezes": "imu=frozen@{t}",
    "a servo overheats": "{joint}.temperature=68@{t}",
    "a leg's servo restarts": "{joint}.brownout=1@{t}",
    "it sets off with a jammed leg": "{joint}.blocked=1",
}
FAULT_TIMES = 3.0, 4.0  # s on the emulator's clock, by which the Duck is walking
AFTERWARDS = 2.0  # s in which it may still topple


def body_ranges() -> list[Range]:
    return [entry for entry in load_population(robot="open-duck").ranges if entry.parameter in BODY]


def falls(policy: Path, fault: str, seed: int) -> bool:
    rng = Random(seed)
    settings = [f"seed={seed}", *(f"{one.parameter}={rng.uniform(one.low, one.high):.4f}" for one in body_ranges())]
    command = {name: rng.uniform(*bounds) for name, bounds in COMMANDS.items()}
    settings += fault.format(t=f"{rng.uniform(*FAULT_TIMES):.3f}", joint=rng.choice(LEG_JOINTS)).split()
    duck = Emulator.from_url(f"sim://open-duck?{'&'.join(settings)}")
    logging.disable(logging.WARNING)
    try:
        api.run(policy, duck, command=command, duration=rng.uniform(3, 4), record=False)
    finally:
        logging.disable(logging.NOTSET)
    duck.wait(AFTERWARDS)
    return duck.truth().fell


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("policy", type=Path, nargs="?", default=SHIPPED_GAIT)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=200)
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    for name, fault in FAULTS.items():
        fell = Parallel(-1)(delayed(falls)(options.policy, fault, seed) for seed in seeds)
        fallen = [seed for seed, has_fallen in zip(seeds, fell, strict=True) if has_fallen]
        print(f"{name:32} {len(fallen):4} of {options.count} fall. Seeds: {fallen[:8]}", flush=True)


if __name__ == "__main__":
    main()
