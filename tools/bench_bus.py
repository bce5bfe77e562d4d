"""Time one bus tick on 14 servos (read position and speed, write goals) beside feetech-servo-sdk and rustypot.

    pip install rustypot
    python tools/bench_bus.py [--seconds 10]

The clients take turns in one-second blocks, paced at 50 Hz, on one responder with wire time.
"""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from importlib.util import find_spec

import numpy as np
import scservo_sdk as sdk
from responder import responder

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import Bus
from robot_bridge.bus.poller import Poller
from robot_bridge.bus.serial_port import SerialPort
from robot_bridge.robot.description import load_robot

RATE = 50
IDS = load_robot("open-duck").ids

Tick = Callable[[], int]
"""Reads and writes once, and returns how many servos' readings it got."""
Client = Callable[[str, Sequence[int]], AbstractContextManager[Tick]]


@contextmanager
def robot_bridge(port: str, ids: Sequence[int]) -> Iterator[Tick]:
    """Also reads load, voltage, temperature and status."""
    bus = Bus(SerialPort(port))
    poller, goals = Poller(bus, ids), np.full(len(ids), 2048)

    def tick() -> int:
        feedback = poller.poll()
        bus.sync_write(ids, reg.GOAL_POSITION, goals)
        return len(ids) if feedback.complete else int(feedback.fresh.sum())

    yield tick
    bus.close()


@contextmanager
def feetech_sdk(port: str, ids: Sequence[int]) -> Iterator[Tick]:
    """One four-byte sync read, the least that gives position and speed."""
    handler, protocol = sdk.PortHandler(port), sdk.PacketHandler(0)
    handler.openPort()
    reader, writer = sdk.GroupSyncRead(handler, protocol, 56, 4), sdk.GroupSyncWrite(handler, protocol, 42, 2)
    for servo in ids:
        reader.addParam(servo)
        writer.addParam(servo, [0, 8])

    def tick() -> int:
        reader.txRxPacket()
        readings = []
        for servo in ids:
            if not reader.isAvailable(servo, 56, 4):
                break  # What it holds for the later servos is old.
            readings.append((reader.getData(servo, 56, 2), reader.getData(servo, 58, 2)))
        for servo in ids:
            writer.changeParam(servo, [sdk.SCS_LOBYTE(2048), sdk.SCS_HIBYTE(2048)])
        writer.txPacket()
        return len(readings)

    yield tick
    handler.closePort()


@contextmanager
def rustypot(port: str, ids: Sequence[int]) -> Iterator[Tick]:
    """Two reads, as the Duck's runtime makes."""
    from rustypot import Sts3215PyController

    controller, servos, goals = [Sts3215PyController(port, 1_000_000, 0.005)], list(ids), [0.0] * len(ids)

    def tick() -> int:
        try:
            count = len(controller[0].sync_read_present_position(servos))
            controller[0].sync_read_present_speed(servos)
        except RuntimeError:
            count = 0
        controller[0].sync_write_goal_position(servos, goals)
        return count

    yield tick
    controller.clear()  # Closes the port.


def paced(tick: Tick, ticks: int = RATE) -> list[tuple[float, float, int]]:
    """Wall seconds, CPU seconds and readings of each tick."""
    rows = []
    start = time.monotonic()
    for index in range(1, ticks + 1):
        time.sleep(max(0.0, start + index / RATE - time.monotonic()))
        wall, cpu = time.perf_counter(), time.process_time()
        readings = tick()
        rows.append((time.perf_counter() - wall, time.process_time() - cpu, readings))
    return rows


def measure(clients: dict[str, Client], answering: Sequence[int], seconds: int) -> dict[str, np.ndarray]:
    """Each client's median wall time, CPU time and count of readings."""
    rows: dict[str, list[tuple[float, float, int]]] = {name: [] for name in clients}
    with responder(answering) as port:
        for _ in range(seconds):
            for name, client in clients.items():
                with client(port, IDS) as tick:
                    rows[name] += paced(tick)
                time.sleep(0.05)
    return {name: np.median(ticks, axis=0) for name, ticks in rows.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=10, help="for each client")
    seconds = parser.parse_args().seconds
    clients: dict[str, Client] = {"robot-bridge": robot_bridge, "feetech-servo-sdk": feetech_sdk}
    if find_spec("rustypot"):
        clients["rustypot"] = rustypot
    else:
        print("rustypot is not installed, so it is left out.")
    healthy = measure(clients, IDS, seconds)
    faulty = measure(clients, IDS[:4] + IDS[5:], max(1, seconds // 4))
    print("| Client | Wall, ms | CPU, ms | Share of the SDK's CPU | One servo silent: wall, ms | Readings kept |")
    print("|---|---|---|---|---|---|")
    for name, (wall, cpu, _) in healthy.items():
        share = cpu / healthy["feetech-servo-sdk"][1]
        silent_wall, _, kept = faulty[name]
        times = f"{wall * 1e3:.2f} | {cpu * 1e3:.2f} | {share:.2f} | {silent_wall * 1e3:.1f}"
        print(f"| {name} | {times} | {kept:.0f} of {len(IDS) - 1} |")


if __name__ == "__main__":
    main()
