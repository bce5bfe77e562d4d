"""A pty whose far end answers like motionless servos, at the pace of a real wire. For benchmarks.

It runs in its own process and does no physics, so that a client's CPU and wall time are the client's own.
"""

import multiprocessing
import os
import time
import tty
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from robot_bridge.bus import packets
from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import REPLY_GAP
from robot_bridge.bus.packets import OVERHEAD, Instruction, Packet
from robot_bridge.bus.registers import Register
from robot_bridge.bus.serial_port import USB_PACKET

BYTE_TIME = 1e-5
HEALTHY = {reg.PRESENT_POSITION: 2048, reg.PRESENT_VOLTAGE: 74, reg.PRESENT_TEMPERATURE: 30, reg.MAX_VOLTAGE_LIMIT: 80}


@contextmanager
def responder(ids: Sequence[int], values: Mapping[int, Mapping[Register, int]] | None = None) -> Iterator[str]:
    """The pty's name. `values` sets registers by servo ID. Positions follow goals at once."""
    memories = {servo: _memory({reg.ID: servo, **HEALTHY, **(values or {}).get(servo, {})}) for servo in ids}
    master, slave = os.openpty()
    tty.setraw(slave)
    process = multiprocessing.get_context("fork").Process(target=_serve, args=(master, memories), daemon=True)
    process.start()
    try:
        yield os.ttyname(slave)
    finally:
        process.kill()
        process.join()
        os.close(master)
        os.close(slave)


def _memory(values: Mapping[Register, int]) -> bytearray:
    memory = bytearray(reg.MEMORY_SIZE)
    for register in reg.TABLE:
        memory[register.span] = register.encode(values.get(register, register.default))
    memory[reg.SETPOINT.span] = memory[reg.PRESENT_POSITION.span]
    return memory


def _serve(master: int, memories: dict[int, bytearray]) -> None:
    unfinished, wire_free_at = b"", 0.0
    while True:
        received = os.read(master, 4096)
        wire_free_at = max(wire_free_at, time.monotonic())
        requests, unfinished = packets.parse(unfinished + received)
        for request in requests:
            wire_free_at += (OVERHEAD + len(request.payload)) * BYTE_TIME
            wire_free_at = _send(master, _replies(request, memories), wire_free_at)


def _replies(request: Packet, memories: dict[int, bytearray]) -> list[bytes | int]:
    """For each servo asked, its reply, or the byte times of silence that it leaves."""
    servo, instruction, payload = request
    if instruction == Instruction.SYNC_READ:
        address, size, *ids = payload
        return [
            packets.encode(i, 0, bytes(memories[i][address : address + size])) if i in memories else OVERHEAD + size
            for i in ids
        ]
    if instruction == Instruction.SYNC_WRITE:
        for start in range(2, len(payload), payload[1] + 1):
            if payload[start] in memories:
                _write(memories[payload[start]], payload[0], payload[start + 1 : start + 1 + payload[1]])
    elif instruction == Instruction.WRITE:
        for memory in (memory for i, memory in memories.items() if servo in (i, packets.BROADCAST)):
            _write(memory, payload[0], payload[1:])
    if servo not in memories:
        return []
    data = memories[servo][payload[0] : payload[0] + payload[1]] if instruction == Instruction.READ else b""
    return [packets.encode(servo, 0, bytes(data))]


def _write(memory: bytearray, address: int, data: bytes) -> None:
    memory[address : address + len(data)] = data
    if address == reg.GOAL_POSITION.address:
        memory[reg.PRESENT_POSITION.span] = memory[reg.SETPOINT.span] = data[:2]
        memory[reg.TORQUE_ENABLE.address] = 1


def _send(master: int, replies: list[bytes | int], now: float) -> float:
    """Deliver each packet when its last byte would have crossed the wire, and return when the wire is free."""
    packet = b""
    for index, reply in enumerate(replies, 1):
        packet += reply if isinstance(reply, bytes) else b""
        now += ((len(reply) if isinstance(reply, bytes) else reply) + REPLY_GAP) * BYTE_TIME
        if packet and (len(packet) >= USB_PACKET or index == len(replies)):
            time.sleep(max(0.0, now - time.monotonic()))
            os.write(master, packet)
            packet = b""
    return now
