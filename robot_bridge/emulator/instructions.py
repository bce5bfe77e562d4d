"""How a servo's firmware finds requests in a stream of bytes, and carries one out."""

from robot_bridge.bus import registers as reg
from robot_bridge.bus.packets import BROADCAST, HEADER, OVERHEAD, Instruction, Packet, checksum
from robot_bridge.emulator.servo import EmulatedServo

MAX_PARAMETERS = 128
BOOT_TIME = 0.8
FIRST_WITH_RECALIBRATE = bytes((3, 10))


def split_request(buffer: bytes) -> tuple[Packet | None, bytes]:
    """The first whole request and the bytes after it, or None and the bytes that may yet become one.

    Unlike a host's parser, this one starts afresh at every FF FF, even inside a frame.
    """
    while (start := buffer.find(HEADER)) >= 0:
        buffer = buffer[start:]
        if len(buffer) < 4:
            return None, buffer
        end = 4 + buffer[3]
        if buffer.find(HEADER, 1, end - 1) < 0 and end >= OVERHEAD:
            if len(buffer) < end:
                return None, buffer
            if checksum(buffer[2 : end - 1]) == buffer[end - 1]:
                return Packet(buffer[2], buffer[4], buffer[5 : end - 1]), buffer[end:]
        buffer = buffer[1:]
    return None, b"\xff" if buffer.endswith(b"\xff") else b""


def carry_out(servo: EmulatedServo, request: Packet, angle: float, now: float) -> bytes | None:
    """The payload of the reply, or None for silence. Sync reads and writes are not for one servo."""
    parameters = request.payload
    if len(parameters) > MAX_PARAMETERS:
        return None
    match request.code:
        case Instruction.PING:
            return b""
        case Instruction.READ:
            valid = request.id != BROADCAST and len(parameters) == 2 and servo.has_register(parameters[0])
            return servo.read(parameters[0], parameters[1], angle) if valid else None
        case Instruction.REBOOT:
            servo.boot(awake_at=now + BOOT_TIME)
            return None
    _change(servo, request.code, parameters)
    return b"" if request.id != BROADCAST and reg.RESPONSE_STATUS_LEVEL.get(servo.memory) else None


def _change(servo: EmulatedServo, instruction: int, parameters: bytes) -> None:
    match instruction:
        case Instruction.WRITE if parameters:
            servo.write(parameters[0], parameters[1:])
        case Instruction.REG_WRITE if parameters:
            servo.held_write = parameters[0], parameters[1:]
        case Instruction.ACTION if servo.held_write:
            held, servo.held_write = servo.held_write, None
            servo.write(*held)
        case Instruction.RESTORE:
            servo.restore()
        case Instruction.BACKUP:
            servo.backup = bytearray(servo.eeprom)
        case Instruction.STATE_RESET:
            servo.reset_state()
        case Instruction.RECALIBRATE if servo.memory[:2] >= FIRST_WITH_RECALIBRATE:
            servo.recalibrate(int.from_bytes(parameters[:2], "little") if parameters else reg.COUNTS_PER_TURN // 2)
