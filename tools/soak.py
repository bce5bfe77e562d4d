"""Seeded random fault schedules against `run` and `identify`'s recording, checked by the emulator's own audit.

python tools/soak.py --count 1000        # Every schedule; prints those that broke a rule.
python tools/soak.py --first 17 --count 1 --verbose
"""

import argparse
import re
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from robot_bridge import api
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.errors import BridgeError
from robot_bridge.logs.reader import read_recording
from robot_bridge.policy.contract import Action, Contract, Term
from robot_bridge.policy.policy import Policy
from robot_bridge.robot.description import Robot, load_robot
from robot_bridge.types import Array

RUN_TIME, FAULT_WINDOW = 3.0, 8.0  # Faults also fall in arming, easing and parking.
RANGE_TOLERANCE = 0.005  # rad: rounding to counts, and the gears' play.
LARGEST_JUMP = 0.05  # rad between a limp joint and its first goal.
LARGEST_LEAP = 0.5  # rad that a goal may move in 20 ms.
CREEP_SPEED = 0.25  # rad/s

READINGS = {
    "torque_on": ("hold", "snap"),
    "zero_acceleration": ("maximum", "50"),
    "sync_read": ("gap", "stall"),
    "turn_counter": ("hidden", "wraps"),
    "state_reset": ("limp", "powered"),
}
# {j} is a joint, {t} a time, {span} a start and an end, {p} a small probability and {n} a place in the chain.
FAULTS = """
    loss={p} corrupt={p} late={p} noise={p} request_loss={p} spikes={p} echo=1 loss=0.5@{span} corrupt=0.9@{span}
    {j}.loss=0.3 {j}.silent=1@{t} {j}.silent=1@{span} cut={n}@{t} cut={n}@{span} unplug=1@{t} {j}.bad_sync_read=1
    {j}.blocked=1@{t} {j}.blocked=1@{span} {j}.temperature=68@{t} {j}.temperature=80@{t} heating=500
    {j}.brownout=1@{t} brownout=1@{t} {j}.power_cycle=1@{t} power_cycle=1@{t} voltage=2.5@{span} voltage=16@{t}
    drain=0.8 supply_resistance=2 {j}.turns=1 {j}.turns=-1 r18=28 {j}.encoder_fault=1@{t} {j}.baud=115200
    {j}.firmware=3.9 settings=factory {j}.r33=1 {j}.r8=0 locked_writes=drop
"""
ARM_FAULTS = "torque=1 torque=1 gripper.obstacle=0.4 wrist_roll.stops=113:3981 payload=0.1 scenario=deep-fold 2.id=1"
DUCK_FAULTS = "imu=frozen@{t} imu=silent@{t} imu=silent@{span} feet=open feet=closed shove=1.5@{t} offsets=1 torque=0"

# After these, no host can keep an arm off its table.
DISABLING = re.compile("brownout|power_cycle|voltage|drain|resistance|temperature|heating|blocked|encoder|silent|cut")


class Schedule(NamedTuple):
    url: str
    command: str  # run or identify
    mishap: str | None  # What the policy does at `mishap_tick`: nan, raise or interrupt.
    mishap_tick: int


class Verdict(NamedTuple):
    seed: int
    endings: list[str]
    violations: list[str]


def draw_schedule(seed: int) -> Schedule:
    rng = Random(seed)
    robot = load_robot(rng.choice(["so101", "so101", "open-duck"]))
    command = "identify" if rng.random() < 0.1 else "run"
    settings = [f"seed={seed}", f"supply={rng.choice((5, 12) if robot.kind == 'arm' else (7.4, 8.4))}"]
    settings += [f"{name}={rng.choice(choices)}" for name, choices in READINGS.items()]
    settings += ["stand=1"] * (command == "identify" and robot.kind == "legged")
    for fault in rng.sample((FAULTS + (ARM_FAULTS if robot.kind == "arm" else DUCK_FAULTS)).split(), rng.randint(1, 4)):
        start = rng.uniform(0, FAULT_WINDOW * (4 if command == "identify" else 1))
        span = f"{start:.3f}-{start + 10 ** rng.uniform(-2, 0.3):.3f}"
        joint, place = rng.choice(robot.joint_names), rng.randrange(len(robot.joints))
        settings.append(fault.format(j=joint, t=f"{start:.3f}", span=span, p=round(rng.uniform(0.01, 0.1), 3), n=place))
    mishap = rng.choice([None, None, None, "nan", "raise", "interrupt"])
    return Schedule(f"sim://{robot.name}?{'&'.join(settings)}", command, mishap, rng.randrange(100))


def unruly_policy(robot: Robot, seed: int, mishap: str | None = None, mishap_tick: int = 0) -> Policy:
    """An arm swings far past its limits and through the table. A Duck sways, and swings its head."""
    rng = np.random.default_rng(seed)
    loose = np.array([robot.kind == "arm" or name == "head_yaw" for name in robot.joint_names])
    reach, rate = np.where(loose, rng.uniform(0.2, 4), 0.02), rng.uniform(0.5, 5, len(loose))
    ticks = iter(range(10**9))

    def act(observation: Array) -> Array:
        tick = next(ticks)
        if tick == mishap_tick and mishap in ("raise", "interrupt"):
            raise (KeyboardInterrupt if mishap == "interrupt" else ZeroDivisionError)("planted")
        return (reach * np.sin(rate * tick / 50) + (np.nan if (mishap, tick) == ("nan", mishap_tick) else 0))[None]

    return Policy(Contract(rate=50, observations=[Term(kind="joint_position")], action=Action(mode="offset")), act)


class GoalWatch:
    """Looks at the goals as the servos understood them, so that a full turn across the seam shows too.

    A goal may lie outside the joint's range only as far as the joint itself has been. No host can see a powered
    servo's turn counter, so arming tries its first goal at a creep; meanwhile the setpoint is judged, as a jump.
    """

    def __init__(self, emulator: Emulator, steps_allowed: bool) -> None:
        self.violations: dict[str, str] = {}
        self._low, self._high = emulator.robot.limits.T
        self._goals = np.full(len(self._low), np.nan)
        self._leap = np.inf if steps_allowed else LARGEST_LEAP
        self(emulator)

    def __call__(self, emulator: Emulator) -> None:
        servos = emulator.plants.servos[0]
        self._low, self._high = np.minimum(self._low, servos["position"]), np.maximum(self._high, servos["position"])
        creeping = (servos["speed_cap"] > 0) & (servos["speed_cap"] < CREEP_SPEED)
        goals = np.where(servos["powered"], np.where(creeping, servos["setpoint"], servos["goal"]), np.nan)
        outside = np.maximum(self._low - goals, goals - self._high) - creeping * LARGEST_JUMP
        self._note(emulator, "goal outside the joint's range", outside, RANGE_TOLERANCE)
        self._note(emulator, "goal leapt", np.abs(goals - self._goals), self._leap)
        self._goals = goals

    def _note(self, emulator: Emulator, rule: str, amounts: Array, bound: float) -> None:
        for joint in np.flatnonzero(amounts > bound):
            where = f"{emulator.robot.joint_names[joint]} by {amounts[joint]:.3f} rad at {emulator.time:.2f} s"
            self.violations.setdefault(rule, f"{rule}: {where}")


def attempt(emulator: Emulator, command: str, policy: Policy, path: Path) -> tuple[str, list[str]]:
    """How one command ended, and what it did that it never should."""
    message = ""
    try:
        if command == "identify":
            result = api.record(emulator, out=path, payload=emulator.world["payload"])
        else:
            result = api.run(policy, emulator, duration=RUN_TIME, record=path, payload=emulator.world["payload"])
        ending, message = str(result.stop_reason), result.message
    except KeyboardInterrupt as interruption:
        if "planted" not in str(interruption):
            raise  # Somebody wants the soak itself to stop.
        ending = "interrupted"
    except BridgeError as error:
        ending = f"refused ({type(error).__name__})"
    except Exception:
        return "traceback", [f"traceback: {traceback.format_exc(limit=-3)}"]
    violations = [f"traceback, caught: {message}"] if " raised " in message and "planted" not in message else []
    if path.exists():
        try:
            read_recording(path).log()
        except Exception as error:
            violations.append(f"unreadable recording: {error}")
    return ending, violations


def audited(emulator: Emulator) -> list[str]:
    truth = emulator.truth()
    counts = {
        "goal outside the servo's limits": truth.goals_outside_limits,
        "goal after torque-off": truth.goals_after_torque_off,
        "saved to EEPROM": truth.eeprom_saves,
    }
    violations = [f"{rule}: {count} times" for rule, count in counts.items() if count]
    if truth.largest_arming_jump > LARGEST_JUMP:
        violations.append(f"jump on arming: {truth.largest_arming_jump:.3f} rad")
    return violations


def soak(seed: int) -> Verdict:
    """The scheduled command, and then a run on the robot as that left it."""
    schedule = draw_schedule(seed)
    emulator = Emulator.from_url(schedule.url)
    robot, endings, violations = emulator.robot, [], []
    emulator.watchers.append(watch := GoalWatch(emulator, steps_allowed=schedule.command == "identify"))
    commands = [
        (schedule.command, unruly_policy(robot, seed, schedule.mishap, schedule.mishap_tick)),
        ("run", unruly_policy(robot, seed + 1)),
    ]
    with tempfile.TemporaryDirectory() as folder:
        for number, (command, policy) in enumerate(commands):
            ending, broken = attempt(emulator, command, policy, Path(folder, f"{number}.mcap"))
            endings.append(ending)
            violations += broken
            emulator.inject("unplug=0")
            emulator.wait(1.0)
    if emulator.truth().table_hits and not DISABLING.search(schedule.url):
        violations.append("hit the table: with every servo in working order")
    return Verdict(seed, endings, [*violations, *audited(emulator), *watch.violations.values()])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--verbose", action="store_true", help="print every schedule")
    options, started = parser.parse_args(), time.monotonic()
    seeds = range(options.first, options.first + options.count)
    endings, broken = Counter[str](), Counter[str]()
    for verdict in Parallel(options.jobs, return_as="generator")(map(delayed(soak), seeds)):
        endings[verdict.endings[0]] += 1
        broken.update({violation.partition(":")[0] for violation in verdict.violations})
        if verdict.violations or options.verbose:
            heading = f"seed {verdict.seed}: {', then '.join(verdict.endings)}; {draw_schedule(verdict.seed)}"
            print(heading, *verdict.violations, sep="\n    ", flush=True)
    print(f"{options.count} schedules in {time.monotonic() - started:.0f} s. The first command ended:")
    print(*(f"{count:6} {ending}" for ending, count in endings.most_common()), sep="\n")
    print("Rules broken:", ", ".join(f"{rule} ({count})" for rule, count in broken.items()) or "none")
    return int(bool(broken))


if __name__ == "__main__":
    raise SystemExit(main())
