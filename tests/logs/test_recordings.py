import errno
import json
import os
import random
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import Writer

from robot_bridge.errors import InputError
from robot_bridge.logs import recorder as recorder_module
from robot_bridge.logs.load import load_logs
from robot_bridge.logs.reader import read_recording
from robot_bridge.logs.recorder import Recorder
from robot_bridge.logs.recording import HEADER_RECORD, Header, Phase, tick_schema
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.state import State

DUCK = load_robot("open-duck")
SETTINGS = dict(zip(DUCK.joint_names, DUCK.settings, strict=True))
HEADER = Header(purpose="run", robot="open-duck", settings=SETTINGS, rate=50, commands=("vx",), supply_voltage=7.9)
STORED = Path(__file__).with_name("version-1.mcap")


def add_ticks(recorder, ticks):
    for tick in ticks:
        t, pose = 100 + tick / 50, DUCK.home + 0.001 * tick
        state = State(
            t, pose, np.zeros(14), np.array([0, 0, 0.5]), np.array([0, 0, 9.8]), np.array([0, 0, -1.0]), [1, 0]
        )
        recorder.phase = Phase.POLICY if tick >= 5 else Phase.EASING
        recorder.append(state, pose + 0.1, t + 0.003, duty=np.full(14, 0.25), command=np.array([0.15]))


def record(path, ticks=20):
    with Recorder(path, DUCK, HEADER) as recorder:
        add_ticks(recorder, range(ticks))
        recorder.event("the gamepad was lost")
        recorder.close("duration")
    return path


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("stored", [False, True], ids=["fresh", "stored version 1"])
def test_a_recording_reads_back_what_was_written(tmp_path, stored):
    recording = read_recording(STORED if stored else record(tmp_path / "run.mcap"))
    assert recording.stop_reason == "duration"
    assert recording.events == ((pytest.approx(100.38), "the gamepad was lost"),)
    assert recording.signals["phase"].tolist() == [Phase.EASING] * 5 + [Phase.POLICY] * 15
    assert recording.signals["gyro"][3].tolist() == [0, 0, 0.5]
    assert recording.signals["contacts"][3].tolist() == [1, 0]
    assert recording.signals["command"][3].tolist() == [0.15]
    log = recording.log()
    assert log.t == pytest.approx(np.arange(20) / 50)
    assert log.position[7, 3] == pytest.approx(1.368 + 0.007)
    assert log.goal - log.position == pytest.approx(0.1)
    assert (log.loop_latency, log.supply_voltage, log.settings[0].p) == (pytest.approx(0.003), 7.9, 30)
    assert log.duty == pytest.approx(0.25)
    assert log.current is None


def test_a_finished_recording_is_indexed_and_describes_its_rows(tmp_path):
    with record(tmp_path / "run.mcap").open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert reader.get_summary().statistics.message_count == 21
        schema, channel, _ = next(reader.iter_messages("/tick"))
    assert (schema.encoding, channel.message_encoding) == ("ros2msg", "cdr")
    assert b"float64 left_knee" in schema.data


def test_odd_joint_names_become_distinct_fields():
    header = HEADER.model_copy(update={"settings": dict.fromkeys(['a "b"', "a b", "1<x>"], DUCK.settings[0])})
    assert "float64 n0_a_b\nfloat64 n1_a_b\nfloat64 n2_1_x\n" in tick_schema(header)


def test_rows_reach_the_disk_while_the_recording_is_open(tmp_path):
    with Recorder(tmp_path / "run.mcap", DUCK, HEADER) as recorder:
        empty = recorder.path.stat().st_size
        add_ticks(recorder, range(20))
        wait_for(lambda: recorder.path.stat().st_size > empty)
        recording = read_recording(recorder.path)
    assert recording.stop_reason is None
    assert "cut off" in recording.log().notes[0]


def test_a_file_cut_anywhere_gives_its_whole_chunks_or_a_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder_module, "FLUSH_PERIOD", 0.005)
    with Recorder(tmp_path / "run.mcap", DUCK, HEADER) as recorder:
        for first in (0, 10, 20):
            size = recorder.path.stat().st_size
            add_ticks(recorder, range(first, first + 10))
            wait_for(lambda size=size: recorder.path.stat().st_size > size)
    content, rows = recorder.path.read_bytes(), []
    for length in range(0, len(content), 37):
        (tmp_path / "cut.mcap").write_bytes(content[:length])
        try:
            rows.append(len(read_recording(tmp_path / "cut.mcap").signals["t"]))
        except InputError:
            rows.append(0)
    assert rows == sorted(rows)
    assert len(set(rows)) >= 3
    assert rows[-1] == 30


def test_damage_is_never_read_as_motion(tmp_path):
    content, rng = STORED.read_bytes(), random.Random(0)
    expected, refused = read_recording(STORED).signals["position"], 0
    for _ in range(300):
        damaged = bytearray(content)
        damaged[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
        (tmp_path / "run.mcap").write_bytes(damaged)
        try:
            assert (load_logs(tmp_path / "run.mcap")[0].position == expected).all()
        except InputError:
            refused += 1
    assert refused > 30


def test_an_existing_file_is_never_overwritten(tmp_path):
    before = record(tmp_path / "run.mcap").read_bytes()
    with pytest.raises(InputError, match="already exists"):
        Recorder(tmp_path / "run.mcap", DUCK, HEADER)
    assert (tmp_path / "run.mcap").read_bytes() == before


def test_an_earlier_recording_is_replaced_only_by_rows(tmp_path):
    path = record(tmp_path / "run.mcap")
    before = path.read_bytes()
    Recorder(path, DUCK, HEADER, overwrite=True).close()
    assert path.read_bytes() == before
    with Recorder(path, DUCK, HEADER, overwrite=True) as recorder:
        add_ticks(recorder, range(7))
    assert len(read_recording(path).signals["t"]) == 7
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("finished", [True, False], ids=["finished", "cut off"])
def test_no_changed_byte_changes_what_is_read_in_silence(tmp_path, finished):
    content = record(tmp_path / "run.mcap", ticks=6).read_bytes()
    content = content if finished else content[: content.index(b"robot_bridge/end") - 5]
    (tmp_path / "run.mcap").write_bytes(content)
    sound, rng = read_recording(tmp_path / "run.mcap"), random.Random(1)
    header = range(content.index(b"json"), content.index(b"crc32") + 17)
    for place in [*header[:12], *header[-24:], *rng.sample(range(len(content)), 150)]:
        damaged = bytearray(content)
        damaged[place] ^= 1
        (tmp_path / "run.mcap").write_bytes(damaged)
        try:
            read = read_recording(tmp_path / "run.mcap")
        except InputError:
            continue
        assert place not in header
        assert (read.header, read.stop_reason) == (sound.header, sound.stop_reason)
        assert (read.signals["position"] == sound.signals["position"]).all()


def test_a_chunk_that_readers_would_pass_over_is_missed(tmp_path):
    content = bytearray(STORED.read_bytes())
    with STORED.open("rb") as file:
        content[make_reader(file).get_summary().chunk_indexes[0].chunk_start_offset] = 0x80
    (tmp_path / "run.mcap").write_bytes(content)
    with pytest.raises(InputError, match="21 of its ticks cannot be read"):
        read_recording(tmp_path / "run.mcap")


def test_a_recording_with_no_rows_leaves_no_file(tmp_path):
    Recorder(tmp_path / "run.mcap", DUCK, HEADER).close()
    assert not list(tmp_path.iterdir())


def test_a_full_disk_is_reported_and_never_raised(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with Recorder(tmp_path / "run.mcap", DUCK, HEADER) as recorder:
        add_ticks(recorder, range(10))
        wait_for(lambda: recorder.error)
        add_ticks(recorder, range(10, 20))
    assert "No space left" in recorder.error


def test_a_stalled_disk_neither_blocks_ticks_nor_fills_memory(tmp_path, monkeypatch):
    stalled, released = threading.Event(), threading.Event()
    monkeypatch.setattr(os, "fsync", lambda descriptor: (stalled.set(), released.wait(30)))
    monkeypatch.setattr(recorder_module, "MAX_WAITING_ROWS", 50)
    with Recorder(tmp_path / "run.mcap", DUCK, HEADER) as recorder:
        assert stalled.wait(30)
        add_ticks(recorder, range(200))
        assert "cannot keep up" in recorder.error
        released.set()
    assert len(read_recording(recorder.path).signals["t"]) == 51


def test_a_goal_stands_through_ticks_that_sent_none(tmp_path):
    with Recorder(tmp_path / "run.mcap", DUCK, HEADER) as recorder:
        for tick, goal in enumerate([None, DUCK.home + 0.2, None]):
            recorder.append(State(tick / 50, DUCK.home, np.zeros(14)), goal, tick / 50)
    assert (load_logs(recorder.path)[0].goal - DUCK.home)[:, 0] == pytest.approx([0, 0.2, 0.2])


@pytest.mark.parametrize(
    ("metadata", "message"),
    [({"other": "{}"}, "another program's"), ({HEADER_RECORD: json.dumps({"format_version": 2})}, "Upgrade")],
)
def test_other_programs_and_newer_versions_are_named(tmp_path, metadata, message):
    writer = Writer(str(tmp_path / "other.mcap"))
    writer.start()
    for name, text in metadata.items():
        writer.add_metadata(name, {"json": text})
    writer.finish()
    with pytest.raises(InputError, match=message):
        read_recording(tmp_path / "other.mcap")
