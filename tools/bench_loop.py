"""Time `run` on a serial port: a whole tick's CPU beside feetech-servo-sdk's, deadline jitter, memory and start-up.

    python tools/bench_loop.py [--seconds 60] [--rounds 1] [--policy BEST_WALK_ONNX_2.onnx]

The port is a pty whose far end answers with wire time. The Duck's IMU and switch drivers read stand-in registers
and pins, so the kernel's share of an I2C transfer is not counted. Runs record, and show the live view on a pty.
Bus errors mean that the computer was too busy for the far end to answer in time, and retries then add to the CPU.
"""

import argparse
import json
import os
import resource
import struct
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from statistics import median

DUCK_LAYERS = 101, 512, 256, 128, 14  # The size of the published walking policies.
SIMULATED_SECONDS = 60


class StillSensors:
    """The I2C bus and the pins of a Duck that stands still."""

    def __init__(self) -> None:
        from robot_bridge.robot import bno055

        self._registers, self._flickering = bytearray(0x80), bno055.GYRO
        self._registers[bno055.CHIP_ID] = bno055.BNO055_ID
        for register in (bno055.ACCELERATION, bno055.GRAVITY):
            struct.pack_into("<3h", self._registers, register, 0, 0, 981)

    def read_i2c_block_data(self, address: int, register: int, length: int) -> list[int]:
        self._registers[self._flickering] = (self._registers[self._flickering] + 1) % 7
        return list(self._registers[register : register + length])

    def write_byte_data(self, address: int, register: int, value: int) -> None:
        self._registers[register] = value

    def levels(self) -> list[bool]:
        return [False, False]

    def close(self) -> None:
        """There is nothing to give back."""


def child(report: str) -> None:
    """The command line itself, with a note of when it was ready to arm and of its CPU time during the policy."""
    from robot_bridge.cli.app import main
    from robot_bridge.robot.connection import Connection
    from robot_bridge.runtime.loop import PolicyLoop

    figures, prepare, run, connected = {}, PolicyLoop.prepare, PolicyLoop.run, Connection.__post_init__

    def with_still_sensors(connection: Connection) -> None:
        connection.open_i2c = connection.open_pins = StillSensors
        connected(connection)

    def timed_prepare(loop: PolicyLoop) -> None:
        figures["ready_at"] = time.time()
        prepare(loop)

    def timed_run(loop: PolicyLoop, duration: float) -> None:
        start = time.process_time()
        run(loop, duration)
        ticker = loop.session.cycle.ticker
        figures["cpu"] = (time.process_time() - start) / loop.ticks
        figures["drift"] = loop.session.state.t - (ticker.next_deadline - ticker.period)
        figures["megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        Path(report).write_text(json.dumps(figures))

    Connection.__post_init__, PolicyLoop.prepare, PolicyLoop.run = with_still_sensors, timed_prepare, timed_run
    main()


def run_command(folder: Path, *arguments: object) -> dict:
    """The command's JSON, with the child's own figures."""
    terminal, its_end = os.openpty()
    threading.Thread(target=_drain, args=(terminal,), daemon=True).start()
    report, started = folder / "figures.json", time.time()
    command = [sys.executable, Path(__file__).resolve(), "--child", report, "run", *arguments, "--yes", "--json"]
    output = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, stderr=its_end, cwd=folder, check=False)
    os.close(its_end)
    result = json.loads(output.stdout)
    if output.returncode:
        sys.exit(f"The run failed: {result.get('message') or result}")
    figures = json.loads(report.read_text())
    return result | figures | {"ready": figures["ready_at"] - started}


def _drain(terminal: int) -> None:
    with suppress(OSError):
        while os.read(terminal, 4096):
            pass


def write_inputs(folder: Path) -> None:
    """A Duck policy of the usual size with its calibration, and an arm policy that sways every joint at 200 Hz."""
    import numpy as np

    from robot_bridge.policy.builtin import built_in
    from robot_bridge.policy.contract import Action, Contract, Term
    from robot_bridge.policy.writing import write_policy
    from robot_bridge.robot.description import load_robot

    rng = np.random.default_rng(0)
    sizes = pairwise(DUCK_LAYERS)
    layers = [(rng.normal(0, 0.5 / rows**0.5, (rows, columns)), np.zeros(columns)) for rows, columns in sizes]
    write_policy(folder / "duck.onnx", built_in("open-duck-walk"), layers)
    duck = load_robot("open-duck")
    (folder / "duck.json").write_text(
        json.dumps({"joints_offsets": dict(zip(duck.joint_names, -duck.home, strict=True))})
    )
    terms = Term(kind="phase", period=2.0), Term(kind="joint_position")
    weights = np.vstack([np.full((1, 6), 0.4), np.zeros((7, 6))])
    contract = Contract(rate=200, observations=terms, action=Action(mode="offset"))
    write_policy(folder / "arm.onnx", contract, [(weights, np.zeros(6))])


def main() -> None:
    from bench_bus import IDS, feetech_sdk, measure
    from responder import responder

    from robot_bridge.bus import registers as reg

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--policy", type=Path, help="a Duck walking policy; default: random weights of the same size")
    parser.add_argument("--rounds", type=int, default=1, help="turns of the Duck and the SDK, whose medians count")
    options = parser.parse_args()
    swept = {reg.MIN_POSITION_LIMIT: 800, reg.MAX_POSITION_LIMIT: 3296}
    ranges = dict.fromkeys(range(1, 6), swept) | {6: {reg.MIN_POSITION_LIMIT: 1900, reg.MAX_POSITION_LIMIT: 3300}}
    with tempfile.TemporaryDirectory() as name:
        write_inputs(folder := Path(name))
        walker, length = options.policy.resolve() if options.policy else "duck.onnx", ("--duration", options.seconds)
        ducks, sdk_cpus = [], []
        for _ in range(options.rounds):
            with responder(IDS) as port:
                ducks.append(run_command(folder, walker, "--port", port, "--calibration", "duck.json", *length))
            sdk_cpus.append(measure({"sdk": feetech_sdk}, IDS, min(options.seconds, 3))["sdk"][1])
        ducks.sort(key=lambda run: run["cpu"])
        duck, sdk_cpu = ducks[len(ducks) // 2], median(sdk_cpus)
        with responder(range(1, 7), ranges) as port:
            arm = run_command(folder, "arm.onnx", "--port", port, *length)
        walk = "--command", "vx=0.15", "--duration", SIMULATED_SECONDS
        simulated = run_command(folder, walker, "--port", "sim://open-duck", *walk) if options.policy else None

    print(
        "| Run | CPU a tick, ms | Ticks | Late | Bus errors | 99 % start within, ms | Drift, ms | Memory, MB "
        "| Ready to arm, s |"
    )
    print("|---|---|---|---|---|---|---|---|---|")
    for label, run in ("Open Duck, 50 Hz", duck), ("SO-101, 200 Hz", arm):
        print(
            f"| {label} | {run['cpu'] * 1e3:.2f} | {run['ticks']} | {run['late_ticks']} "
            f"| {sum(run['bus_errors'].values())} | {run['lateness_p99_ms']:.2f} "
            f"| {run['drift'] * 1e3:.2f} | {run['megabytes']:.0f} | {run['ready']:.2f} |"
        )
    print(f"\nThe SDK's bus tick takes {sdk_cpu * 1e3:.2f} ms. A Duck tick is {duck['cpu'] / sdk_cpu:.2f} of that.")
    print(f"Its rounds took {ducks[0]['cpu'] / sdk_cpu:.2f} to {ducks[-1]['cpu'] / sdk_cpu:.2f}.")
    if simulated:
        print(f"On sim://open-duck it walks at {simulated['duration_s'] / simulated['wall_s']:.0f} times real time.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        _, _, report_path, *sys.argv[1:] = sys.argv
        child(report_path)
    else:
        main()
