"""Accuracy and cost of `identify --log` on the real logs under ROBOT_BRIDGE_DATA, beside the rivals.

With --rivals, run this in a Python 3.12 environment that also has:

    pip install 'mujoco[sysid]' better-actuator-models optuna cmaes wandb
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mujoco
import numpy as np

from robot_bridge import api
from robot_bridge.cli.terminal import console, table
from robot_bridge.logs.load import load_logs
from robot_bridge.profile.profile import load_profile

TOOLS = Path(__file__).parent
DATA = Path(os.environ["ROBOT_BRIDGE_DATA"])
SETS = {
    "so101-lerobot": "rms_deg",
    "so101-mixed": "rms_deg",
    "pendulum-12v": "mae_deg",
    "pendulum-sts3250-large": "mae_deg",
}
TURNS = 5
# A child's peak memory starts from its parent's, so a small process stands between.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print("", usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def measured(*arguments, **environment):
    """Run Python on one thread. Returns what it printed, its CPU seconds and its peak memory in MB."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | environment
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    finished = subprocess.run(command, capture_output=True, text=True, env=environment)
    if finished.returncode:
        sys.exit(finished.stderr)
    printed, cpu, memory = finished.stdout.rsplit(" ", 2)
    return printed, f"{float(cpu):.2f}", f"{int(memory) / 1024:.0f}"


def identify(logs, out, **environment):
    return measured("-m", "robot_bridge", "identify", "--log", logs, "--out", out, "--overwrite", **environment)[1:]


def rows_for(name, folder, options):
    train, validation, profile = DATA / name / "train", DATA / name / "validation", folder / "profile.json"

    def error(model=None):
        return f"{getattr(api.replay(profile, validation, model=model), SETS[name]):.3f}"

    cost = identify(train, folder)
    yield name, "robot-bridge, full servo model", error(), *cost
    envelope = load_profile(profile).envelope
    yield "", f"  {envelope.inside:.0%} of held-out motion in a band of {envelope.width_deg:.1f}°", "", "", ""
    if name.startswith("so101"):
        yield "", "robot-bridge, model.xml", error(folder / "model.xml"), "", ""
        yield "", "stock MJCF", error(DATA / "models/so101/so101_new_calib.xml"), "", ""
    for mode, delay in (("shipped", 0), ("tuned", 0.035)) if options.rivals else ():
        if name.startswith("so101"):
            _, *cost = measured(TOOLS / "rival_sysid.py", train, folder / "rival.xml", mode)
            yield "", f"mujoco.sysid, {mode}", error(folder / "rival.xml"), *cost
        else:
            printed, *cost = measured(TOOLS / "rival_bam.py", train, validation, folder / mode, options.trials, delay)
            yield "", f"BAM M6, {mode}", f"{float(printed.split()[-1]):.3f}", *cost


def plain_replay(logs):
    """CPU seconds for stock MuJoCo to step through the logs' goals, with contacts off."""
    model = mujoco.MjModel.from_xml_path(str(DATA / "models/so101/so101_new_calib.xml"))
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    start = time.process_time()
    for log in logs:
        data, positions = mujoco.MjData(model), np.empty_like(log.goal)
        data.qpos = log.position[0]
        for row, t in enumerate(log.t):
            while data.time < t:
                mujoco.mj_step(model, data)
            positions[row], data.ctrl = data.qpos, log.goal[row]
    return f"{time.process_time() - start:.2f}"


def scaling_rows(folder):
    train = DATA / "so101-mixed/train"
    logs = load_logs(train)
    turns = [(float(plain_replay(logs)), float(identify(train, folder)[0])) for _ in range(TURNS)]
    plain, fit = np.median(turns, axis=0)
    yield "so101-mixed", "one plain MuJoCo replay", "", f"{plain:.2f}", ""
    yield "", f"identify, {fit / plain:.2f} times that, as the median of {TURNS}", "", f"{fit:.2f}", ""
    yield "", "first run, compiling", "", *identify(train, folder, NUMBA_CACHE_DIR=str(folder / "cache"))
    for copy in range(10):
        for motion in train.iterdir():
            shutil.copytree(motion, copied := folder / "tenfold" / f"{motion.name}-{copy}")
            copied.chmod(0o755)
    yield "", "ten times the data", "", *identify(folder / "tenfold", folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rivals", action="store_true")
    parser.add_argument("--trials", type=int, default=4000, help="for BAM, whose error levels off near 4000")
    parser.add_argument("--only", nargs="+", choices=[*SETS, "scaling"], default=[*SETS, "scaling"])
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        identify(DATA / "pendulum-sts3250", scratch)  # Fills the cache of compiled code.
        for name in options.only:
            folder = Path(scratch, name)
            rows += scaling_rows(folder) if name == "scaling" else rows_for(name, folder, options)
    console().print(table(["data", "tool", "validation error, °", "CPU, s", "memory, MB"], rows))


if __name__ == "__main__":
    main()
