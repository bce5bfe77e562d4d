"""The time of each command and of its Python function, on a usual input and on one ten times its size.

    python tools/bench_commands.py [--against CHECKOUT] [--only evaluate tune] [--repeats 3] [--folder DIR]

Each cell is CPU seconds, with wall seconds in brackets, and the least of the repeats. The Python call is made in a
process that has made it before, so the difference from the command line is start-up. Another checkout takes turns with
this one, on inputs that its own `demo` made.
"""

import argparse
import compileall
import contextlib
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from robot_bridge import api
from robot_bridge.cli.terminal import console, table
from robot_bridge.files import shipped

HERE = Path(__file__).resolve().parent.parent
ARM, PROFILE, POLICY = "sim://so101?seed=1", "demo/profile.json", "demo/policy.onnx"
MODEL, RANGES = "demo/model.xml", "demo/ranges.json"
GAIT, ARM_MODEL = shipped("sim", "open-duck-gait.onnx"), shipped("sim", "so101.xml")
SIZES = 1, 10
VERDICTS = 0, 1, 4  # Exit statuses of a command that did its work.


class Case(NamedTuple):
    title: str
    size: str
    line: str
    call: Callable[[], object] | None = None
    is_new: bool = False  # Since 0.2.0


def sized_cases(n: int) -> Iterator[Case]:
    logs, policies, run, seconds = f"logs-{n}", f"policies-{n}", f"run-{n}.mcap", 30 * n
    yield Case("identify --log", f"{150 * n} s", f"identify --log {logs}", partial(api.identify, logs=logs))
    yield Case("replay", f"{150 * n} s", f"replay {PROFILE} --log {logs}", partial(api.replay, PROFILE, logs))
    line = f"run {POLICY} --port {ARM} --duration {seconds}"
    yield Case("run", f"{seconds} s", line, partial(api.run, POLICY, ARM, duration=seconds))
    line = f"compare {run} --profile {PROFILE} --policy {POLICY}"
    yield Case("compare", f"{seconds} s", line, partial(api.compare, run, PROFILE, POLICY))
    line = f"evaluate {policies} --profile {PROFILE}"
    yield Case("evaluate", f"{n} × 32 arms", line, partial(api.evaluate, policies, profile=PROFILE))
    line = f"audit --model {MODEL} --ranges {RANGES} --samples {200 * n}"
    yield Case("audit", f"{200 * n} draws", line, partial(api.audit, MODEL, ranges=RANGES, samples=200 * n))
    if find_spec("rsl_rl"):
        samples = 10_000 * n
        call = partial(api.train, "reach", profile=PROFILE, samples=samples)
        yield Case(
            "train", f"{samples:,} samples", f"train --task reach --profile {PROFILE} --samples {samples}", call, True
        )


def cases() -> Iterator[Case]:
    for n in SIZES:
        yield from sized_cases(n)
    duck, evaluate_duck = f"evaluate {GAIT} --robot open-duck", partial(api.evaluate, GAIT, robot="open-duck")
    yield Case("evaluate", "32 Ducks", f"{duck} --command vx=0.15", partial(evaluate_duck, commands={"vx": 0.15}), True)
    yield Case("evaluate --task walk", "32 Ducks", f"{duck} --task walk", partial(evaluate_duck, task="walk"), True)
    yield Case("tune", "", f"tune --profile {PROFILE}", partial(api.tune, PROFILE))
    for target in "mjlab", "mujoco":
        line, call = f"export {PROFILE} --to {target}", partial(api.export, PROFILE, to=target)
        yield Case(f"export --to {target}", "", line, call, target == "mujoco")
    yield Case("describe", "An arm", f"describe {ARM_MODEL}", partial(api.describe, ARM_MODEL), True)
    yield Case("doctor", "An arm", f"doctor --port {ARM}", partial(api.doctor, ARM))
    yield Case("inspect", "", f"inspect {POLICY}", partial(api.inspect, POLICY))
    yield Case("demo", "", "demo", api.demo)
    yield Case("--help", "", "--help")


def command(checkout: Path, folder: Path, line: str) -> None:
    arguments, environment = [sys.executable, "-m", "robot_bridge", *line.split()], {"PYTHONPATH": str(checkout)}
    done = subprocess.run(arguments, cwd=folder, env=os.environ | environment, capture_output=True, check=False)
    if done.returncode not in VERDICTS or b"Traceback" in done.stderr:
        sys.exit(f"{line} failed in {checkout}:\n{done.stderr.decode()}")


def make_inputs(checkout: Path, folder: Path) -> None:
    """This also compiles what has to be compiled, and the source as an install does."""
    compileall.compile_dir(checkout / "robot_bridge", quiet=1)
    if folder.exists():
        return
    folder.mkdir(parents=True)
    command(checkout, folder, "demo --out demo")
    for n in SIZES:
        command(checkout, folder, f"run {POLICY} --port {ARM} --duration {30 * n} --record run-{n}.mcap")
        for name, source in ("logs", folder / "demo/recording.mcap"), ("policies", folder / POLICY):
            (copies := folder / f"{name}-{n}").mkdir()
            for index in range(n):
                shutil.copy(source, copies / f"{index}{source.suffix}")


def seconds(action: Callable[[], object]) -> tuple[float, float]:
    """CPU, with that of child processes, and wall."""

    def clocks() -> tuple[float, float]:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime, time.perf_counter()

    cpu, wall = clocks()
    action()
    return clocks()[0] - cpu, clocks()[1] - wall


def least(actions: list[Callable[[], object] | None], repeats: int) -> list[str]:
    """The actions take turns, so that they meet the same load."""
    rounds = [[seconds(action) if action else None for action in actions] for _ in range(repeats)]
    best = [map(min, zip(*times, strict=True)) if times[0] else None for times in zip(*rounds, strict=True)]
    return ["{:.2f} ({:.2f})".format(*times) if times else "" for times in best]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--against", type=Path, help="another checkout, such as one of 0.2.0")
    parser.add_argument("--only", nargs="+", help="the commands to time")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--folder", type=Path, help="keeps the inputs for the next time")
    options, rows = parser.parse_args(), []
    other = options.against and options.against.resolve()
    chosen = [case for case in cases() if not options.only or case.title.split()[0] in options.only]
    with tempfile.TemporaryDirectory() as temporary:
        ours, theirs = (Path(options.folder or temporary).resolve() / name for name in ("ours", "theirs"))
        make_inputs(HERE, ours)
        if other:
            make_inputs(other, theirs)
        called = {"demo"}  # The other commands have done all that it does.
        with contextlib.chdir(ours):
            for case in chosen:
                if case.call and case.title not in called:
                    case.call()
                    called.add(case.title)
                earlier = partial(command, other, theirs, case.line) if other and not case.is_new else None
                times = least([case.call, partial(command, HERE, ours, case.line), earlier], options.repeats)
                rows.append([case.title, case.size, *times])
    columns = ["command", "input", "Python", "command line", "the other checkout"]
    console().print(table(columns, sorted(rows, key=lambda row: row[0]), "CPU s (wall s)"))


if __name__ == "__main__":
    main()
