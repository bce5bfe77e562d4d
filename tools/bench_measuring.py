"""Does measuring pay? Remakes that table of docs/train.md.

An emulated robot is the truth. Three policies are trained with the same budget: on datasheet servos, on wide guesses,
and on the profile that `identify` measures. Each then runs on that robot, through the emulated bus.

python tools/bench_measuring.py duck FOLDER
python tools/bench_measuring.py arm FOLDER

Profiles and policies that FOLDER already holds are used again.
"""

import argparse
import logging
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import robot_bridge
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.policy.contract import GOAL
from robot_bridge.policy.goal import goal_point
from robot_bridge.tasks.walk import STEERING, TRIALS

WALK_SECONDS, PUSHES, PUSH_TIMES = 6, (0.3, 0.4, 0.5), 8  # s; m/s; runs at each, on bearings all round
GOALS, REACH_SECONDS, GOAL_SEED = 40, 3, 30_000
CAMERA = 0.04  # kg
SERVO_GUESSES = {"stiffness": "x0.4..1.3", "damping": "x0.6..1.4", "friction": "x0.5..2", "loop_latency": "0..30ms"}


class Case(NamedTuple):
    """A true robot, what its owner might guess about it, and how its policies are judged."""

    robot: str
    truth: str
    to_identify: str
    payload: float | None
    task: robot_bridge.Task
    samples: int
    guesses: dict[str, str]
    judge: Callable[[robot_bridge.Policy, str], str]


def walked(policy, url, command, push=0j):
    """The errors of the mean velocity and turn rate after the first second, or None if the run was stopped."""
    duck, path = Emulator.from_url(url), []

    def steer(t, state):
        truth = duck.truth()
        path.append((complex(*truth.position[:2]), truth.heading))
        if len(path) % 100 == 50:  # At 1 s and then every 2 s, as in `evaluate`.
            duck.body.shove(abs(push), np.angle(push))
        return command

    if robot_bridge.run(policy, duck, steer=steer, duration=WALK_SECONDS, record=False).exit_status:
        return None
    places, headings = map(np.array, zip(*path[50:], strict=True))
    velocity = 50 * np.mean(np.diff(places) * np.exp(-1j * headings[:-1]))
    return abs(velocity - complex(command["vx"], command["vy"])), abs(50 * np.diff(headings).mean() - command["wz"])


def judge_walk(policy, url):
    runs = [walked(policy, url, dict(zip(STEERING, trial, strict=True))) for trial in TRIALS]
    errors = [run for run in runs if run]
    speed, turn = np.mean(errors, axis=0) if errors else (np.nan, np.nan)
    pushes = np.outer(PUSHES, np.exp(2j * np.pi * np.arange(PUSH_TIMES) / PUSH_TIMES)).ravel()
    upright = sum(walked(policy, url, {"vx": 0.1, "vy": 0, "wz": 0}, push) is not None for push in pushes)
    return (
        f"{len(errors)} of {len(runs)} commands finished, with errors of {speed:.3f} m/s and {turn:.3f} rad/s; "
        f"{upright} of {len(pushes)} pushed runs stay up"
    )


def reached(policy, url, goal):
    """Millimetres from the true tip to the goal in each tick. All are infinite if the run was stopped."""
    arm, angles, command = Emulator.from_url(url), [], dict(zip(GOAL, goal.tolist(), strict=True))

    def steer(t, state):
        angles.append(arm.truth().angles)
        return command

    ran = robot_bridge.run(policy, arm, command=command, steer=steer, duration=REACH_SECONDS, record=False)
    tips = goal_point(policy.contract, arm.params.robot, np.array(angles))
    return 1000 * np.linalg.norm(tips - goal, axis=1) + (np.inf if ran.exit_status else 0)


def judge_reach(policy, url):
    goals = robot_bridge.Reach().draw(policy.contract, GOALS, np.random.default_rng(GOAL_SEED))
    runs = [reached(policy, url, goal) for goal in np.column_stack([goals[name] for name in GOAL])]
    errors = np.array([distances[-len(distances) // 5 :].mean() for distances in runs])
    seconds = [(distances > 20).sum() / policy.contract.rate for distances in runs]
    return (
        f"{(errors < 10).sum()} of {GOALS} within 1 cm; median {np.median(errors):.1f} mm, "
        f"worst {errors.max():.1f} mm; within 2 cm after {np.median(seconds):.2f} s"
    )


CASES = {
    "duck": Case(
        "open-duck",
        "sim://open-duck?seed=11&torque_limit=1.4&delay=0.02",
        "&stand=1",
        None,
        robot_bridge.Walk(),
        5_000_000,
        SERVO_GUESSES | {"torque_limit": "1.0..3.5"},
        judge_walk,
    ),
    "arm": Case(
        "so101",
        f"sim://so101?seed=11&supply=5&payload={CAMERA}",
        "",
        CAMERA,
        robot_bridge.Reach(tolerance=0.01),
        2_500_000,
        SERVO_GUESSES | {"torque_limit": "1.0..3.5", "payload": "0..0.1"},
        judge_reach,
    ),
}


def compare_models(case, folder, samples, seed, jobs):
    profile = folder / "profile.json"
    if not profile.exists():
        robot_bridge.identify(case.truth + case.to_identify, payload=case.payload, out=folder)
    models = {
        "stock": {"robot": case.robot},
        "guessed": {"robot": case.robot, "vary": [f"{name}={span}" for name, span in case.guesses.items()]},
        "measured": {"profile": profile},
    }
    for name, model in models.items():
        out = folder / f"{name}-{seed}"
        if not (out / "training.html").exists():
            robot_bridge.train(case.task, **model, samples=samples or case.samples, seed=seed, jobs=jobs, out=out)
        print(f"{name}: {case.judge(robot_bridge.load_policy(out / 'policy.onnx'), case.truth)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--samples", type=int, help="for each training")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    logging.getLogger("robot_bridge").setLevel(logging.ERROR)  # Each of the many runs would repeat its warnings.
    compare_models(CASES[args.case], args.folder, args.samples, args.seed, args.jobs)
