import pytest
import scservo_sdk as sdk
from hypothesis import given, settings
from hypothesis import strategies as st

from robot_bridge.bus import packets
from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import Bus
from robot_bridge.bus.packets import Packet

quick = settings(max_examples=80, derandomize=True, deadline=None, database=None)
ids = st.integers(0, 253)
replies = st.builds(Packet, ids, st.integers(0, 0x3F), st.binary(max_size=16))


class Tap:
    """A silent line that keeps what is sent, for both our driver and the SDK."""

    baud, is_using = 1_000_000, False

    def __init__(self):
        self.sent = []

    def write(self, data):
        self.sent.append(bytes(data))
        return len(data)

    def read(self, *_):
        return b""

    def now(self, *_):
        return 1.0

    writePort, readPort = write, read
    discard_input = clearPort = setPacketTimeout = isPacketTimeout = now


@quick
@given(st.dictionaries(ids, st.integers(0, 4095), min_size=1, max_size=20))
def test_requests_equal_the_sdks_byte_for_byte(goals):
    (first, goal), *_ = goals.items()
    ours, theirs, protocol = Tap(), Tap(), sdk.PacketHandler(0)
    Bus(ours).ping(first)
    del ours.sent[1:]
    Bus(ours).read_once(first, 56, 2)
    Bus(ours).write(first, reg.GOAL_POSITION, goal)
    Bus(ours).sync_read(list(goals), 56, 8)
    Bus(ours).sync_write(list(goals), reg.GOAL_POSITION, list(goals.values()))

    protocol.ping(theirs, first)
    protocol.read2ByteTxRx(theirs, first, 56)
    protocol.write2ByteTxRx(theirs, first, 42, goal)
    reader, writer = sdk.GroupSyncRead(theirs, protocol, 56, 8), sdk.GroupSyncWrite(theirs, protocol, 42, 2)
    for servo, value in goals.items():
        reader.addParam(servo)
        writer.addParam(servo, [sdk.SCS_LOBYTE(value), sdk.SCS_HIBYTE(value)])
    reader.txRxPacket()
    writer.txPacket()
    assert ours.sent == theirs.sent


def test_negative_values_are_sign_and_magnitude():
    request = packets.write_request(1, reg.HOMING_OFFSET.address, reg.HOMING_OFFSET.encode(-100))
    assert request == bytes.fromhex("FF FF 01 05 03 1F 64 08 6B")
    assert reg.PRESENT_LOAD.decode((1024 + 52).to_bytes(2, "little")) == -52
    assert reg.HOMING_OFFSET.decode((0xF88C).to_bytes(2, "little")) == -1908


@quick
@given(st.sampled_from(reg.TABLE), st.integers(-70_000, 70_000) | st.integers(-300, 300))
def test_a_value_comes_back_or_is_refused(register, value):
    largest = 2 ** (register.sign_bit or 8 * register.size) - 1
    if (-largest if register.sign_bit else 0) <= value <= largest:
        assert register.decode(register.encode(value)) == value
    else:
        with pytest.raises(ValueError, match="does not fit"):
            register.encode(value)


def test_a_header_is_never_sent_inside_a_request():
    with pytest.raises(ValueError, match="FF FF"):
        packets.write_request(1, 42, b"\xff\xff")


@quick
@given(st.lists(st.tuples(st.sampled_from([b"", b"\x00", b"\xff", b"\xff\xff", b"\xff\xff\x03"]), replies), max_size=6))
def test_frames_are_found_among_noise(pieces):
    stream = b"".join(noise + packets.encode(*frame) for noise, frame in pieces)
    assert packets.parse(stream)[0] == [frame for _, frame in pieces]


@quick
@given(replies, st.integers(0, 21))
def test_a_frame_split_anywhere_is_completed_later(frame, cut):
    whole = packets.encode(*frame)
    first, unfinished = packets.parse(whole[:cut])
    assert first + packets.parse(unfinished + whole[cut:])[0] == [frame]


@quick
@given(st.lists(st.sampled_from([255, 255, 255, 0, 1, 2, 3, 252]) | st.integers(0, 255), max_size=300).map(bytes))
def test_garbage_yields_only_frames_that_it_holds(garbage):
    found, unfinished = packets.parse(garbage)
    assert all(packets.encode(*frame) in garbage for frame in found)
    assert garbage.endswith(unfinished)


def test_a_checksum_one_bit_off_loses_only_that_reply():
    good = packets.encode(31, 0, b"\0\0"), packets.encode(33, 0, b"\0\0")
    found, _ = packets.parse(bytes.fromhex("FF FF 20 04 00 00 00 FB").join(good))
    assert [frame.id for frame in found] == [31, 33]


def test_a_frame_that_lost_a_byte_never_borrows_its_checksum_from_the_next():
    following = packets.encode(2, 0, b"\x00\x08")
    for low in range(256):
        whole = packets.encode(1, 0, bytes((low, 8)))
        assert [frame.id for frame in packets.parse(whole[:5] + whole[6:] + following)[0]] == [2]


@quick
@given(
    st.dictionaries(ids, st.lists(st.sampled_from([0, 2, 7, 254, 255]), min_size=5, max_size=5), min_size=1),
    st.none() | st.tuples(st.integers(0, 1000), st.integers(1, 255)),
)
def test_the_quick_parser_gives_what_the_thorough_one_does_or_nothing(rows, damage):
    buffer = bytearray(b"".join(packets.encode(servo, row[0], bytes(row[1:])) for servo, row in rows.items()))
    if damage:
        buffer[damage[0] % len(buffer)] ^= damage[1]
    found = packets.parse_in_order(bytes(buffer), tuple(rows), 4)
    if damage or buffer.count(packets.HEADER) > len(rows):
        assert found is None
    else:
        assert list(found.values()) == packets.parse(bytes(buffer))[0] and list(found) == list(rows)
