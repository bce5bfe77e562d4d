import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from robot_bridge.api._ports import connect
from robot_bridge.bus import packets
from robot_bridge.bus import registers as reg
from robot_bridge.bus.errors import UnpluggedError
from robot_bridge.bus.packets import BROADCAST, Instruction
from robot_bridge.emulator.emulator import Emulator

PING, ACK = "FF FF 01 02 01 FB", "FF FF 01 02 00 FC"
SYNC_READ = "FF FF FE 0A 82 38 04 01 02 03 04 05 06 24"


def answering(rig):
    return [frame.id for frame in packets.parse(rig.exchange(SYNC_READ))[0]]


@pytest.mark.parametrize(
    ("request_bytes", "reply"),
    [
        (PING, ACK),
        ("FF FF 01 04 02 38 02 BE", "FF FF 01 04 00 00 08 F2"),
        ("FF FF 01 05 03 2A 00 08 C4", ACK),
        ("FF FF 01 04 02 00 02 F6", "FF FF 01 04 00 03 0A ED"),  # Firmware 3.10, the false "model 2563".
        ("FF FF 01 04 02 55 09 9A", "FF FF 01 04 00 32 01 C7"),  # Cut short after r86: the false "306".
        ("FF FF 01 04 02 57 01 A0", ""),
        ("FF FF 01 02 01 FA", ""),
        ("FF FF 01 02 77 85", ACK),
        ("FF FF FE 04 03 28 00 D2", ""),
        ("FF FF 01 05 03 2A FF FF CE", ""),
        ("FF FF 01 05 03 2A" + PING, ACK),
    ],
)
def test_requests_get_the_documented_replies(rig, request_bytes, reply):
    assert rig("pendulum?settings=factory").exchange(request_bytes) == bytes.fromhex(reply)


def test_a_request_may_come_a_byte_at_a_time(rig):
    bench = rig("pendulum")
    assert b"".join(bench.exchange(bytes([byte])) for byte in bytes.fromhex(PING)) == bytes.fromhex(ACK)


def test_a_new_id_is_acknowledged_under_the_old_one(rig):
    bench = rig("pendulum")
    assert [frame.id for frame in bench.instruct(1, Instruction.WRITE, reg.ID.address, 9)] == [1]
    assert bench.bus.present([1, 9]) == [9]


def test_response_level_0_answers_only_pings_and_reads(rig):
    bench = rig("pendulum?r8=0")
    assert not bench.write(1, reg.P_GAIN, 20) and bench.read(1, reg.P_GAIN) == 20


@pytest.mark.parametrize("acknowledged", [0, 1])
def test_a_servo_hears_only_its_own_baud_rate(rig, acknowledged):
    arm = rig(f"so101?baud_ack={acknowledged}")
    assert arm.write(2, reg.BAUD_RATE, 4) == acknowledged
    assert answering(arm) == [1, 3, 4, 5, 6]
    arm.connection.transport.set_baud(115_200)
    assert answering(arm) == [2]


def test_bytes_take_their_time_on_the_wire(rig):
    transport = rig("so101").connection.transport
    transport.write(bytes.fromhex(SYNC_READ))
    assert transport.read(60, 0.0005) == b""
    assert len(transport.read(60, 1.0)) == 60 and transport.now() == approx(0.0011, abs=0.0001)


@pytest.mark.parametrize(
    ("faults", "ids"),
    [
        ("cut=3", [1, 2, 3]),
        ("scenario=silent-bus", []),
        ("3.silent=1", [1, 2, 4, 5, 6]),
        ("elbow_flex.silent=1&sync_read=stall", [1, 2]),
        ("servos=gripper,2", [2, 6]),
        ("request_loss=1", []),
        ("4.corrupt=1&2.loss=1", [1, 3, 5, 6]),
        ("2.late=1", [1, 3, 4, 5, 6, 2]),
        ("echo=1&noise=1", [BROADCAST, 1, 2, 3, 4, 5, 6]),
    ],
)
def test_faults_decide_who_answers(rig, faults, ids):
    assert answering(rig(f"so101?{faults}")) == ids


def test_a_timed_fault_starts_and_ends(rig):
    arm = rig("so101?cut=1@0.1-0.2")
    assert [len(answering(arm)) for _ in range(6)] == [6, 6, 1, 1, 6, 6]


def test_overlapping_spans_end_with_the_last(rig):
    arm = rig("so101?cut=1@0.05-0.15&cut=2@0.1-0.2")
    assert [len(answering(arm)) for _ in range(6)] == [6, 1, 2, 2, 6, 6]


def test_two_servos_on_one_id_both_obey_and_spoil_four_reads_in_ten(rig):
    arm = rig("so101?scenario=duplicate-id")
    arm.write(1, reg.P_GAIN, 7)
    assert [reg.P_GAIN.get(servo.memory) for servo in arm.emulator.servos[:3]] == [7, 7, 32]
    clean = sum(len(arm.exchange(packets.read_request(1, 56, 15))) == 21 for _ in range(200))
    assert clean / 200 == approx(0.6, abs=0.1)


def test_an_unplugged_port_stays_dead_while_the_servos_hold():
    emulator = Emulator.from_url("sim://pendulum?torque=1&unplug=1@0.1-0.2")
    bus = connect(emulator).driver
    emulator.wait(0.3)
    with pytest.raises(UnpluggedError):
        bus.ping(1)
    assert connect(emulator).driver.read(1, reg.TORQUE_ENABLE) == 1


FRAMES = st.builds(
    packets.encode,
    st.sampled_from([1, BROADCAST]),
    st.sampled_from(Instruction),
    st.builds(lambda address, rest: bytes([address]) + rest, st.integers(0, 90), st.binary(max_size=12)) | st.just(b""),
)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(st.lists(FRAMES | st.binary(max_size=8), max_size=12))
def test_no_bytes_break_the_emulator(chunks):
    connection = connect("sim://pendulum")
    for chunk in chunks:
        connection.transport.write(chunk)
        assert packets.parse(connection.transport.read(4096, 0.04))[1] in (b"", b"\xff")
    assert abs(connection.emulator.truth().angles[0]) < 3.2
