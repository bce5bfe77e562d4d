"""Wall time of each command and of its Python function, on a usual input and on one ten times its size."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from robot_bridge import api
from robot_bridge.cli.terminal import console, table

ARM, PROFILE, POLICY = "sim://so101?seed=1", "demo/profile.json", "demo/policy.onnx"


def copies(source, count):
    folder = Path(f"{Path(source).stem}-x{count}")
    folder.mkdir(exist_ok=True)
    for index in range(count):
        shutil.copy(source, folder / f"{index}{Path(source).suffix}")
    return str(folder)


def cases(n):
    """Each case's size, its command line, and the same as a call."""
    logs, policies, run = copies("demo/recording.mcap", n), copies(POLICY, n), f"run-{n}.mcap"
    api.run(POLICY, ARM, duration=30 * n, record=run)
    yield f"{150 * n} s", f"identify --log {logs}", lambda: api.identify(logs=logs)
    yield f"{150 * n} s", f"replay {PROFILE} --log {logs}", lambda: api.replay(PROFILE, logs)
    yield f"{30 * n} s", f"run {POLICY} --port {ARM} --duration {30 * n}", lambda: api.run(POLICY, ARM, duration=30 * n)
    yield (
        f"{30 * n} s",
        f"compare {run} --profile {PROFILE} --policy {POLICY}",
        lambda: api.compare(run, PROFILE, POLICY),
    )
    yield (
        f"{n} × 32 simulated robots",
        f"evaluate {policies} --profile {PROFILE}",
        lambda: api.evaluate(policies, profile=PROFILE),
    )
    model, ranges = "demo/model.xml", "demo/ranges.json"
    audit = f"audit --model {model} --ranges {ranges} --samples {200 * n}"
    yield f"{200 * n} draws", audit, lambda: api.audit(model, ranges=ranges, samples=200 * n)
    if n == 1:
        yield "", f"tune --profile {PROFILE}", lambda: api.tune(PROFILE)
        yield "", f"export {PROFILE} --to mjlab --out a.py", lambda: api.export(PROFILE, to="mjlab", out="b.py")
        yield "", f"inspect {POLICY}", lambda: api.inspect(POLICY)
        yield "", "demo", api.demo
        yield "", "--help", None


def seconds(action):
    start = time.perf_counter()
    action()
    return f"{time.perf_counter() - start:.2f}"


def command(line):
    return lambda: subprocess.run(
        [sys.executable, "-m", "robot_bridge", *line.split()], check=True, capture_output=True
    )


def main():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        api.demo(out="demo")
        rows = [
            (line.split()[0], size, seconds(command(line)), seconds(call) if call else "")
            for n in (1, 10)
            for size, line, call in cases(n)
        ]
    console().print(table(["command", "input", "command line, s", "Python, s"], sorted(rows, key=lambda row: row[0])))


if __name__ == "__main__":
    main()
