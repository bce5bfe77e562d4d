"""How often `compare` is right, on emulated robots with and without a planted fault.

    python tools/bench_compare.py [--robots 100] [--robot open-duck --command vx=0.15] [--profile F] [--policy F]

`demo` makes the profile and the policy that are not given. Each robot is a fresh draw from the profile's ranges,
and runs the policy over the emulated bus.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlencode

import numpy as np
from joblib import Parallel, delayed

from robot_bridge import api
from robot_bridge.cli.terminal import console, table
from robot_bridge.policy.commands import parse_commands
from robot_bridge.profile.profile import load_profile
from robot_bridge.profile.ranges import ranges_for
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.sampling import draw_units
from robot_bridge.robot.settings import ACCELERATION_UNIT

# Each fault's changes. The first one's parameter is the right answer.
FAULTS = {
    "weak motor (x0.5)": [("stiffness", 0.5, "scale"), ("torque_limit", 0.5, "scale")],
    "tripled friction": [("friction", 3, "scale")],
    "20 ms more delay": [("delay", 0.02, "add")],
    "factory acceleration limit": [("acceleration_limit", 50 * ACCELERATION_UNIT, "replace")],
    "150 g payload": [("payload", 0.15, "add")],
}


class Outcome(NamedTuple):
    fault: str | None
    outside: bool
    right: bool
    seconds: float


def url_of(params: RobotParams, profile: Path) -> str:
    settings = {"profile": profile, **{name: value for name, value in params.world.items() if name != "push"}}
    settings |= {f"{body}.mass": factor for body, factor in params.link_mass.items()}
    for parameter, values in params.servos.items():
        settings |= {
            f"{joint}.{parameter}": value for joint, value in zip(params.robot.joint_names, values, strict=True)
        }
    return f"sim://{params.robot.source}?{urlencode(settings, quote_via=quote)}"


def planted(params: RobotParams, fault: str, rng: np.random.Generator) -> tuple[RobotParams, str | None]:
    """A fault hits one joint that moves the robot, or one time in three the whole robot."""
    joints = [joint.name for joint in params.robot.joints if not joint.gripper and joint.settings.p > 8]
    whole = FAULTS[fault][0][0] == "payload" or rng.random() < 1 / 3
    joint = None if whole else str(rng.choice(joints))
    for parameter, amount, operation in FAULTS[fault]:
        params = params.changed(parameter, amount, operation, joint)
    return params, joint


def try_robot(index: int, fault: str | None, options: argparse.Namespace) -> Outcome:
    rng = np.random.default_rng([options.seed, index, fault is None])
    profile = load_profile(options.profile)
    (params,) = draw_units(profile.params(), ranges_for(profile), 1, rng)
    params, joint = planted(params, fault, rng) if fault else (params, None)
    with tempfile.TemporaryDirectory() as folder:
        recording, port = Path(folder, "run.mcap"), url_of(params, options.profile)
        command = parse_commands(options.command)
        api.run(options.policy, port, command=command, duration=options.duration, record=recording)
        began = time.process_time()
        result = api.compare(recording, profile, options.policy, seed=index, out=folder)
    named = [(suspect.parameter, suspect.joint) for suspect in result.suspects]
    right = named[:1] == [(FAULTS[fault][0][0], joint)] if fault else result.verdict == "inside"
    if not right:
        furthest = result.metrics[0]
        print(f"{index} {fault} on {joint}: {result.verdict}, {named}; {furthest.name} of {furthest.joint}", flush=True)
    return Outcome(fault, result.verdict == "outside", right, time.process_time() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robots", type=int, default=100, help="of each kind: healthy, and faulty")
    parser.add_argument("--robot", default="so101")
    parser.add_argument("--profile", type=Path)
    parser.add_argument("--policy", type=Path)
    parser.add_argument("--command", action="append", default=[])
    parser.add_argument("--duration", type=float, default=6.0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not (options.profile and options.policy):
            api.demo(robot=options.robot, out=folder)
            options.profile = options.profile or Path(folder, "profile.json")
            options.policy = options.policy or Path(folder, "policy.onnx")
        cases = [(i, fault) for i in range(options.robots) for fault in (None, list(FAULTS)[i % len(FAULTS)])]
        outcomes = Parallel(options.jobs)(delayed(try_robot)(*case, options) for case in cases)
    groups = {fault or "none": [o for o in outcomes if o.fault == fault] for fault in (None, *FAULTS)}
    groups["any fault"] = [outcome for outcome in outcomes if outcome.fault]
    rows = [
        (
            name,
            len(group),
            sum(o.outside for o in group),
            "" if name == "none" else sum(o.right for o in group),
            f"{np.median([o.seconds for o in group]):.1f}",
        )
        for name, group in groups.items()
        if group
    ]
    console().print(table(("fault", "robots", "called outside", "right joint and parameter first", "CPU s"), rows))


if __name__ == "__main__":
    main()
