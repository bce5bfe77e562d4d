"""How often `compare` is right, on emulated robots with and without a planted fault.

    python tools/bench_compare.py [--robots 100] [--robot open-duck] [--profile F] [--policy F ...] [--keep DIR]

`identify` makes the profile if none is given. Each robot is a fresh draw from the profile's ranges, and runs a policy
over the emulated bus. Without `--policy`, a Duck walks the shipped gait, and each arm gets random waves of its own:
still (one joint moves), slow, fast, paused, or in LeRobot's units.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch
from urllib.parse import quote, urlencode

import numpy as np
from joblib import Parallel, delayed

from robot_bridge import api
from robot_bridge.cli.terminal import console, table
from robot_bridge.errors import InputError
from robot_bridge.files import shipped
from robot_bridge.policy.contract import Action, Contract, Term
from robot_bridge.policy.writing import write_policy
from robot_bridge.profile.profile import load_profile
from robot_bridge.profile.ranges import ranges_for
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.sampling import draw_units
from robot_bridge.robot.settings import ACCELERATION_UNIT
from robot_bridge.runtime.input.steering import Steering

# Each fault's changes. The first one's parameter is the right answer.
FAULTS = {
    "weak motor (x0.5)": [("stiffness", 0.5, "scale"), ("torque_limit", 0.5, "scale")],
    "tripled friction": [("friction", 3, "scale")],
    "20 ms more delay": [("delay", 0.02, "add")],
    "factory acceleration limit": [("acceleration_limit", 50 * ACCELERATION_UNIT, "replace")],
    "150 g payload": [("payload", 0.15, "add")],
}
# The periods of each kind's two waves, in s.
WAVES = {"still": (3.0, 1.1), "slow": (6.0, 2.7), "fast": (1.6, 0.6), "paused": (2.8, 1.0), "lerobot": (3.3, 1.3)}
AMPLITUDES = np.array([[0.4, 0.22, 0.3, 0.4, 0.5, 0.15], [0.1, 0.07, 0.09, 0.12, 0.15, 0.05]])  # rad
PERCENT_PER_RADIAN = np.array([52, 55, 60, 58, 32, 50])
PAUSE = 2.0, 4.0  # s
SIZE_TOLERANCE = 0.2


class Outcome(NamedTuple):
    fault: str | None
    verdict: str
    named: bool
    sized: bool
    covered: bool
    seconds: float


def url_of(params: RobotParams, profile: Path) -> str:
    settings = {"profile": profile, **{name: value for name, value in params.world.items() if value and name != "push"}}
    settings |= {f"{body}.mass": factor for body, factor in params.link_mass.items()}
    for parameter, values in params.servos.items():
        settings |= {
            f"{joint}.{parameter}": value for joint, value in zip(params.robot.joint_names, values, strict=True)
        }
    return f"sim://{params.robot.source}?{urlencode(settings, quote_via=quote)}"


def planted(params: RobotParams, fault: str, kind: str, rng: np.random.Generator) -> tuple[RobotParams, str | None]:
    """A fault hits one joint that moves the robot, or one time in three the whole robot."""
    joints = [joint.name for joint in params.robot.joints if not joint.gripper and joint.settings.p > 8]
    whole = FAULTS[fault][0][0] == "payload" or (rng.random() < 1 / 3 and kind != "still")
    joint = None if whole else str(rng.choice(joints[:1] if kind == "still" else joints))
    for parameter, amount, operation in FAULTS[fault]:
        params = params.changed(parameter, amount, operation, joint)
    return params, joint


def write_waves(path: Path, kind: str, rng: np.random.Generator) -> Path:
    """A policy that waves an SO-101's joints about its home pose."""
    waves = AMPLITUDES * rng.uniform(0.6, 1.1, AMPLITUDES.shape) * rng.choice([-1, 1], AMPLITUDES.shape)
    middle, action, units = np.zeros(6), Action(mode="offset"), "radians"
    if kind == "still":
        waves[:, 1:] = 0
    if kind == "lerobot":
        waves, middle[-1], action, units = waves * PERCENT_PER_RADIAN, 40, Action(mode="absolute"), "lerobot_normalised"
    phases = [Term(kind="phase", period=period * rng.uniform(0.85, 1.15)) for period in WAVES[kind]]
    weights = np.zeros((4, 6))
    weights[1::2] = waves
    contract = Contract(rate=50, robot="so101", observations=phases, action=action, units=units)
    return write_policy(path, contract, [(weights, middle)], overwrite=True)


def record(policy: Path, kind: str, params: RobotParams, speed: float, path: Path, options: argparse.Namespace) -> None:
    def press_space(steering: Steering, elapsed: float, state: object) -> None:
        steering.paused = kind == "paused" and PAUSE[0] <= elapsed < PAUSE[1]

    command = {"vx": speed} if params.robot.kind == "legged" else {}
    with patch.object(Steering, "update", press_space):
        api.run(policy, url_of(params, options.profile), command=command, duration=options.duration, record=path)


def try_robot(index: int, fault: str | None, options: argparse.Namespace) -> Outcome:
    logging.getLogger("robot_bridge").setLevel(logging.ERROR)
    rng = np.random.default_rng([options.seed, index, fault is None])
    profile = load_profile(options.profile)
    (params,) = draw_units(profile.params(), ranges_for(profile), 1, rng)
    recording = options.keep / f"{options.seed}-{index}-{'faulty' if fault else 'sound'}.mcap"
    turn = index // len(FAULTS)
    if options.policy:
        policy = options.policy[turn % len(options.policy)]
        kind = policy.stem
    else:
        kind = list(WAVES)[turn % len(WAVES)]
        policy = write_waves(recording.with_suffix(".onnx"), kind, rng)
    params, joint = planted(params, fault, kind, rng) if fault else (params, None)
    if not recording.exists():
        record(policy, kind, params, rng.uniform(0.1, 0.15), recording, options)
    began = time.process_time()
    try:
        result = api.compare(recording, profile, None if options.replay_alone else policy, seed=index, out=False)
    except InputError as error:  # The robot fell before its policy began.
        print(f"{index} ({kind}) {fault} on {joint}: {error}", flush=True)
        return Outcome(fault, "refused", False, False, False, 0.0)
    seconds = time.process_time() - began
    named = sized = covered = False
    true = 0.0
    if fault and result.suspects:
        first, parameter = result.suspects[0], FAULTS[fault][0][0]
        named, true = (first.parameter, first.joint) == (parameter, joint), params.value(parameter, joint)
        sized = named and abs(first.value / true - 1) <= SIZE_TOLERANCE
        covered = named and first.low <= true <= first.high
    if not (sized if fault else result.verdict == "inside"):
        print(f"{index} ({kind}) {fault} on {joint} ({true:.3g}): {result.summary}", flush=True)
    return Outcome(fault, result.verdict, named, sized, covered, seconds)


def report(outcomes: list[Outcome]) -> None:
    groups = {fault or "none": [one for one in outcomes if one.fault == fault] for fault in (None, *FAULTS)}
    groups["any fault"] = [one for one in outcomes if one.fault]
    rows = [
        (
            name,
            len(group),
            sum(one.verdict == "outside" for one in group),
            sum(one.named for one in group),
            sum(one.sized for one in group),
            sum(one.covered for one in group),
            f"{np.median([one.seconds for one in group]):.1f} ({max(one.seconds for one in group):.1f})",
        )
        for name, group in groups.items()
        if group
    ]
    columns = "fault", "robots", "outside", "named first", "within 20 %", "in its interval", "CPU s (most)"
    console().print(table(columns, rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robots", type=int, default=100, help="of each kind: sound, and faulty")
    parser.add_argument("--robot", default="so101", choices=("so101", "open-duck"))
    parser.add_argument("--profile", type=Path)
    parser.add_argument("--policy", type=Path, action="append", help="they take turns")
    parser.add_argument("--replay-alone", action="store_true", help="do not tell compare the policy")
    parser.add_argument("--duration", type=float, default=6.0)
    parser.add_argument("--keep", type=Path, help="a folder in which recordings are kept, and found again")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options.keep = options.keep or Path(folder)
        options.keep.mkdir(exist_ok=True)
        walks = options.robot == "open-duck"
        if not options.profile:
            api.identify(f"sim://{options.robot}{'?stand=1' if walks else ''}", out=folder)
            options.profile = Path(folder, "profile.json")
        if walks and not options.policy:
            options.policy = [shipped("sim", "open-duck-gait.onnx")]
        faults = list(FAULTS)
        cases = [(i, fault) for i in range(options.robots) for fault in (None, faults[i % len(faults)])]
        report(Parallel(options.jobs)(delayed(try_robot)(*case, options) for case in cases))


if __name__ == "__main__":
    main()
