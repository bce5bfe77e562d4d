"""Remake sim/open-duck-gait.onnx: a small gait for a Duck with weak motors. See docs/duck-gait.md.

python tools/tune_duck_gait.py           # tune, write and check
python tools/tune_duck_gait.py --redo 5  # repeat that stage, from the shipped gains
python tools/tune_duck_gait.py --check   # only check the shipped file
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, load, numpy_helper

from robot_bridge.evaluate import metrics
from robot_bridge.evaluate.rollout import Episode, rollout
from robot_bridge.evaluate.search import Budget, cross_entropy
from robot_bridge.evaluate.trace import Trace
from robot_bridge.files import shipped
from robot_bridge.policy.builtin import built_in
from robot_bridge.policy.contract import Action, Command, Contract, Term
from robot_bridge.policy.loading import load_policy
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.writing import embed_contract, make_model
from robot_bridge.profile.profile import assumed_profile
from robot_bridge.profile.ranges import ranges_for
from robot_bridge.profile.robot_params import RobotParams, typical_params
from robot_bridge.profile.sampling import Range, draw_units
from robot_bridge.robot.description import load_robot
from robot_bridge.types import Array, Progress

DUCK = typical_params(load_robot("open-duck"))
WEAK, CATALOGUE = (1.40, 1.90), 1.86  # N m
EPISODE = 4.0  # s
PERIOD = 0.48  # s, for a step with each foot
COMMANDS = {"vx": (-0.08, 0.15), "vy": (-0.05, 0.05), "wz": (-0.5, 0.5)}
FORWARD = {"vx": 0.15}
# The spans that a task's commands are drawn from. Each round gives every task of its stage a robot of its own.
TASKS = {
    "ahead": {"vx": (0.15, 0.15)},
    "stay": {"vx": (0.0, 0.0)},
    "back": {"vx": (-0.08, 0.0)},
    "turn": {"vx": (0.0, 0.15), "wz": (0.3, 0.5)},
    "spin": {"vx": (0.0, 0.0), "wz": (0.3, 0.5)},
    "side": {"vx": (0.0, 0.0), "vy": (0.03, 0.05)},
    "steer": COMMANDS,
}


class Stage(NamedTuple):
    tasks: tuple[str, ...]
    budget: Budget
    only: str | None = None  # Search afresh over this command's gains, which the others' noise would drown.


STAGES = (
    Stage(("ahead", "ahead"), Budget(60, 32, 8, 0.025)),
    Stage(("ahead", "back", "steer", "steer"), Budget(90, 32, 8, 0.018)),
    Stage(("turn", "turn", "turn"), Budget(8, 24, 6, 0.05), only="wz"),
    Stage(("side", "side", "side"), Budget(8, 24, 6, 0.05), only="vy"),
    Stage(("ahead", "spin", "spin", "back", "steer"), Budget(20, 32, 8, 0.008)),
)

# Each observed value's sign in a mirror, where the legs also swap and the gait is half a cycle on.
OBSERVED = {
    "cos": -1, "sin": -1, "cos2": 1, "sin2": 1, "vx": 1, "vy": -1, "wz": -1,
    "roll_rate": -1, "pitch_rate": 1, "yaw_rate": -1, "pitch": 1, "roll": -1, "up": 1, "one": 1,
}  # fmt: skip
# The ways that the left leg moves, in hip yaw, hip roll, hip pitch, knee and ankle. Swing and lift keep the sole level.
MOVES = {
    "turn": (1, 0, 0, 0, 0),
    "spread": (0, 1, 0, 0, 0),
    "swing": (0, 0, 1, 0, -1),
    "lift": (0, 0, -1, 2, -1),
    "tip": (0, 0, 0, 0, 1),
}
MIRRORED = np.array([-1, -1, -1, 1, 1])
FIRST_HARMONIC = "one", "cos", "sin"
# A gain multiplies two observed values to drive one move.
GAINS = [
    *product(["one"], [*FIRST_HARMONIC, "cos2", "sin2"], ["spread", "swing", "lift", "tip"]),
    *product(["vx"], FIRST_HARMONIC, ["swing", "lift", "tip"]),
    *product(["vx"], ["cos2", "sin2"], ["swing"]),
    *product(["vy"], FIRST_HARMONIC, ["spread", "lift"]),
    *product(["wz", "one"], FIRST_HARMONIC, ["turn"]),
    *product(["pitch", "pitch_rate"], ["one"], ["swing", "tip"]),
    *product(["roll", "roll_rate"], ["one"], ["spread", "lift"]),
    *product(["yaw_rate"], ["cos", "sin"], ["turn"]),
]
# What each factor usually amounts to, so that a gain of 1 always means a move of about TYPICAL_MOVE.
TYPICAL = {"vx": 0.15, "vy": 0.05, "wz": 0.5, "pitch": 0.2, "roll": 0.2, "pitch_rate": 2, "roll_rate": 2, "yaw_rate": 2}
TYPICAL_MOVE = 0.08  # rad
# Lift each foot in turn, swing it forward meanwhile, and damp the trunk's pitching with the ankles.
FIRST_GUESS = {("one", "sin", "lift"): 1.0, ("vx", "cos", "swing"): -1.5, ("pitch_rate", "one", "tip"): -1.0}
REDO_SPREAD = 0.1
GAIN_COST = 0.003  # Keeps gains that do little from drifting.

CONTRACT = Contract(
    name="Example gait, tried in simulation only",
    robot=DUCK.robot.name,
    rate=50,
    observations=(
        Term(kind="phase", period=PERIOD),
        Term(kind="phase", period=PERIOD / 2),
        Term(kind="command", names=tuple(COMMANDS)),
        Term(kind="gyro"),
        Term(kind="gravity"),
    ),
    action=Action(
        mode="offset",
        joints=tuple(name for name in DUCK.robot.joint_names if name.startswith(("left", "right"))),
        clip=(-0.7, 0.7),
    ),
    commands={name: Command(low=low, high=high) for name, (low, high) in COMMANDS.items()},
    settings=built_in("open-duck-walk").settings,
    supply_voltage=7.4,
)


def factor(side: int) -> tuple[Array, Array]:
    """The weights and bias that pick each gain's first or second factor from an observation."""
    picks = np.array([[gain[side] == name for gain in GAINS] for name in OBSERVED], float)
    return picks[:-1], picks[-1]


def leg_weights(gains: Array) -> Array:
    """Shape (..., gains, 10): from each product to the left leg's joints and then the right's."""
    left = np.array([np.multiply(MOVES[move], TYPICAL_MOVE / TYPICAL.get(first, 1)) for first, _, move in GAINS])
    parity = np.array([OBSERVED[first] * OBSERVED[second] for first, second, _ in GAINS])
    return gains[..., None] * np.hstack([left, left * MIRRORED * parity[:, None]])


def as_policy(candidates: Array) -> Policy:
    """One row of gains for each robot of a batch."""
    (first, first_bias), (second, second_bias), legs = factor(0), factor(1), leg_weights(candidates)

    def act(observed: Array) -> Array:
        return np.einsum("rg,rgj->rj", (observed @ first + first_bias) * (observed @ second + second_bias), legs)

    return Policy(CONTRACT, act)


def write_gait(gains: Array, path: Path) -> None:
    tensors = dict(
        zip(("a", "a_bias", "b", "b_bias", "legs"), (*factor(0), *factor(1), leg_weights(gains)), strict=True)
    )
    nodes = [
        helper.make_node("Gemm", ["obs", "a", "a_bias"], ["first"]),
        helper.make_node("Gemm", ["obs", "b", "b_bias"], ["second"]),
        helper.make_node("Mul", ["first", "second"], ["products"]),
        helper.make_node("MatMul", ["products", "legs"], ["actions"]),
    ]
    graph = helper.make_graph(
        nodes,
        "gait",
        [helper.make_tensor_value_info("obs", TensorProto.FLOAT, ["batch", len(OBSERVED) - 1])],
        [helper.make_tensor_value_info("actions", TensorProto.FLOAT, ["batch", 2 * len(MIRRORED)])],
        [numpy_helper.from_array(value.astype(np.float32), name) for name, value in tensors.items()],
    )
    embed_contract(make_model(graph), CONTRACT, path, overwrite=True)


def weak_ducks(count: int, seed: int) -> list[RobotParams]:
    """The usual ranges for a Duck, with each joint's torque limit drawn from WEAK."""
    ranges = [entry for entry in ranges_for(assumed_profile(DUCK)) if entry.parameter != "torque_limit"]
    ranges += [
        Range(parameter="torque_limit", target=joint, centre=sum(WEAK) / 2, low=WEAK[0], high=WEAK[1])
        for joint in DUCK.robot.joint_names
    ]
    return draw_units(DUCK, ranges, count, seed)


def run_cost(trace: Trace, commands: dict[str, float]) -> Array:
    assert trace.gravity is not None and trace.feet is not None
    missed = np.abs(metrics.displacement(trace) / EPISODE - complex(commands["vx"], commands.get("vy", 0)))
    veered = np.abs(metrics.turned(trace) / EPISODE - commands.get("wz", 0))
    feet = trace.feet[:, len(trace.t) // 4 :]
    dragged = np.maximum(1 - (np.ptp(np.percentile(feet, [5, 95], axis=1), axis=0)).min(axis=1) / 0.011, 0)
    lean = np.sqrt((trace.gravity[..., :2] ** 2).sum(axis=-1).mean(axis=1))
    strain = np.sqrt(((trace.goal - trace.position) ** 2).mean(axis=(1, 2)))
    walking = missed / 0.15 + 0.8 * veered + dragged + 1.5 * lean + 2 * strain
    return np.where(np.isinf(trace.fell_at), walking, 4 - trace.stopped_at / EPISODE)


def round_cost(candidates: Array, seed: int, tasks: tuple[str, ...]) -> Array:
    """One robot keeps its full torque. Otherwise the gait comes to rely on saturation, and stamps when healthy."""
    rng, policy, costs = np.random.default_rng(seed), as_policy(candidates), []
    robots = weak_ducks(len(tasks), seed)
    healthy = rng.integers(len(tasks))
    robots[healthy] = robots[healthy].changed("torque_limit", DUCK.value("torque_limit"))
    for index, (task, params) in enumerate(zip(tasks, robots, strict=True)):
        commands = {name: rng.uniform(*span) for name, span in TASKS[task].items()}
        episode = Episode(EPISODE, commands, settle=0.3)
        trace = rollout(policy, [params] * len(candidates), episode, seeds=[seed + index] * len(candidates))
        costs.append(run_cost(trace, commands))
    return np.column_stack(costs) + GAIN_COST * (candidates**2).sum(axis=1, keepdims=True)


def tune(seed: int) -> Array:
    gains, spread = np.array([FIRST_GUESS.get(gain, 0.0) for gain in GAINS]), np.full(len(GAINS), 0.3)
    for number, stage in enumerate(STAGES, 1):
        run_stage(stage, gains, spread, seed + number, partial(show, number))
    return gains


def redo(path: Path, numbers: list[int], seed: int) -> Array:
    """The gains of the gait at `path`, after these stages again: for a small change in the simulated Duck."""
    (legs,) = (numpy_helper.to_array(tensor) for tensor in load(path).graph.initializer if tensor.name == "legs")
    unit = leg_weights(np.ones(len(GAINS)))
    gains, spread = (legs * unit).sum(axis=1) / (unit**2).sum(axis=1), np.full(len(GAINS), REDO_SPREAD)
    for number in numbers:
        run_stage(STAGES[number - 1], gains, spread, seed + number, partial(show, number))
    return gains


def run_stage(stage: Stage, gains: Array, spread: Array, seed: int, progress: Progress) -> None:
    """Improves `gains`, and narrows `spread`, in place."""
    free = np.array([stage.only in (None, first) for first, _, _ in GAINS])

    def cost(values: Array, robot_seed: int) -> Array:
        candidates = np.tile(gains, (len(values), 1))
        candidates[:, free] = values
        return round_cost(candidates, robot_seed, stage.tasks)

    search = cross_entropy(cost, gains[free], 1.0 if stage.only else spread, stage.budget, seed=seed, progress=progress)
    gains[free], spread[free] = search.mean, search.spread
    print(f", cost {search.costs[-1]:.2f}")


def show(stage: int, _: str, done: float) -> None:
    print(f"\rStage {stage} of {len(STAGES)}: {done:.0%}", end="", flush=True)


def check(path: Path) -> None:
    policy, limits = load_policy(path), [WEAK[0], CATALOGUE, DUCK.value("torque_limit")]
    trace = rollout(policy, [DUCK.changed("torque_limit", limit) for limit in limits], Episode(5.0, FORWARD))
    gait = metrics.gait(trace)
    for limit, distance, walks, lift in zip(limits, metrics.distance(trace), gait.walks, gait.lift, strict=True):
        print(f"{limit:.2f} N m: {100 * distance:.1f} cm in 5 s, lift {1000 * lift.min():.1f} mm, walks: {walks}")

    trace = rollout(policy, weak_ducks(32, seed=0), Episode(20.0, FORWARD))
    print(f"32 unseen robots: {np.isinf(trace.fell_at).sum()} stay up for 20 s")

    for name, value in [("vx", 0.0), *((name, end) for name, span in COMMANDS.items() for end in span)]:
        trace = rollout(policy, [DUCK.changed("torque_limit", CATALOGUE)], Episode(5.0, {name: value}))
        moved, turned = 100 * metrics.displacement(trace)[0], np.degrees(metrics.turned(trace)[0])
        print(f"{name}={value}: {moved.real:.0f} cm forward, {moved.imag:.0f} cm left, {turned:.0f}° in 5 s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=shipped("sim", "open-duck-gait.onnx"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--redo", type=int, nargs="+", choices=range(1, len(STAGES) + 1), metavar="STAGE")
    options = parser.parse_args()
    if options.redo:
        write_gait(redo(parser.get_default("out"), options.redo, options.seed), options.out)
    elif not options.check:
        write_gait(tune(options.seed), options.out)
    check(options.out)


if __name__ == "__main__":
    main()
