import gzip
import json
import math
import random

import numpy as np
import pytest

from robot_bridge.errors import InputError
from robot_bridge.logs import bam, formats, table
from robot_bridge.logs.load import load_logs
from robot_bridge.logs.log import Log

LOADS = "mass,length,inertia,gravity_torque\n0.5,0.1,0.006,0.54\n0.74117693,0.15,0.018,1.12\n"
CSV = "t_s,goal_deg,position_deg\n" + "".join(f"{k / 50},{k + 0.5},{k - 0.25}\n" for k in range(10))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def bam_text(**changes):
    entries = [
        {"timestamp": 5 + k / 100, "goal_position": k / 10, "position": k / 11, "torque_enable": k < 4}
        | {"torque": 12.24 if k else 3.0, "input_volts": 12.1}
        for k in range(6)
    ]
    return json.dumps({"mass": 0.5, "length": 0.1, "vin": 15, "kp": 12, "entries": entries} | changes)


def write_sage(folder, suffix="", torque=0.45628):
    rows = [(20_000 * k + 5, [k / 10, 0.2, 0.3, 0.4, 0.5, 0.5]) for k in range(5)]
    control = "".join(f'CONTROL,{t},"{q}"\n' for t, q in rows)
    state = "".join(f'STATE_MOTOR,{t},"{q}","{[0] * 6}","{[torque] * 6}"\n' for t, q in rows)
    write(folder / f"control.csv{suffix}", "type,timestamp,positions\n" + control)
    write(folder / f"state_motor.csv{suffix}", "type,timestamp,positions,velocities,torques\n" + state)
    return folder


@pytest.mark.parametrize(("suffix", "torque"), [("", 0.45628), (".gz", 20)])
def test_sage_gives_seconds_radians_and_amperes(tmp_path, suffix, torque):
    (log,) = load_logs(write_sage(tmp_path / "sweep.1", suffix, torque))
    assert (log.name, log.robot.name, log.acceleration_recorded) == ("sweep.1", "so101", False)
    assert log.t == pytest.approx([0, 0.02, 0.04, 0.06, 0.08])
    assert log.goal[3] == pytest.approx([0.3, 0.2, 0.3, 0.4, 0.5, 0.987], abs=0.001)
    assert log.current == pytest.approx(0.13)


def test_sage_joint_lists_reorder_columns(tmp_path):
    write(write_sage(tmp_path) / "joint_list.txt", "Pitch\nRotation\nElbow\nWrist_Pitch\nWrist_Roll\nJaw\n")
    assert load_logs(tmp_path)[0].goal[4, :2] == pytest.approx([0.2, 0.4])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace("[0.2, 0.2,", "[0.2,"), r"line 4: .* is not a list of 6"),
        (lambda text: text[: text.rindex("CONTROL")].replace("60005", "99005"), "4 rows in control.csv but 5"),
        (lambda text: "", "is empty"),
    ],
)
def test_a_damaged_sage_log_names_the_fault(tmp_path, damage, message):
    control = write_sage(tmp_path) / "control.csv"
    write(control, damage(control.read_text()))
    with pytest.raises(InputError, match=message):
        load_logs(tmp_path)


def test_a_sage_log_whose_logger_was_killed_is_read_up_to_the_cut(tmp_path):
    control = write_sage(tmp_path) / "control.csv"
    (log,) = load_logs(write(control, control.read_text()[:-12]))
    assert log.goal[:, 0] == pytest.approx([0, 0.1, 0.2, 0.3])
    assert "cut off" in log.notes[0]


def test_bam_trusts_measurements_over_its_header(tmp_path):
    write(tmp_path / "loads.csv", LOADS)
    (log,) = load_logs(write(tmp_path / "train" / "kp_0.5.json.gz", bam_text(mass=0.741, length=0.15)))
    assert (log.name, log.supply_voltage, log.variant) == ("kp_0.5", 12.1, "sts3215-12v")
    assert (log.settings[0].p, log.settings[0].d, log.load.gravity_torque) == (12, 0, 1.12)
    assert log.duty[:2, 0] == pytest.approx([-0.3, 0.2])
    assert log.powered[:, 0].tolist() == [True] * 4 + [False] * 2


def test_bam_without_a_table_of_loads_uses_its_header(tmp_path):
    (log,) = load_logs(write(tmp_path / "a.json", bam_text(arm_mass=0.3, motor="sts3250")))
    assert (log.load.inertia, log.load.gravity_torque) == pytest.approx((0.006, 0.65 * 0.981))
    assert (log.variant, log.notes) == ("sts3250", ())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (bam_text()[:-40], "is not JSON"),
        (bam_text(mass=2), "no row for the 2 kg"),
        (bam_text(motor="mx64"), "'mx64' motor"),
        (bam_text(kp=math.nan), "kp"),
        (bam_text(entries=[]), "no entries"),
        (bam_text(entries=[1, 2]), "not a number"),
        (bam_text().replace('"goal_position": 0.2', '"goal_position": 20'), "entry 3: the goal"),
        ("[" * 100_000, "is not JSON"),
        ('{"joints": {}}', "not a BAM log"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_damaged_bam_log_names_the_fault(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_logs(write(tmp_path / "a.json", text), loads=write(tmp_path / "weights.csv", LOADS))


def test_a_file_that_unpacks_past_its_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "MAX_TABLE_BYTES", 2**20)
    monkeypatch.setattr(bam, "MAX_BAM_BYTES", 2**20)
    for name in ("a.csv.gz", "a.json.gz"):
        with pytest.raises(InputError, match="over the limit of 1 MiB"):
            load_logs(write(tmp_path / name, "0" * 2**21))


def test_a_folder_gives_its_logs_once_each_under_distinct_names(tmp_path):
    for name in ("a/run.json", "a/run.json.gz", "a/deeper/other.json", "b/run-2.json"):
        write(tmp_path / name, bam_text())
    write(tmp_path / "a/profile.json", "{}")
    write(tmp_path / "a/notes.csv", "who,when\n")
    logs = load_logs([tmp_path / "a", tmp_path / "a/run.json", tmp_path / "b"])
    assert [log.name for log in logs] == ["run", "run-3", "run-2"]
    assert "notes.csv is not a log" in logs[0].notes[-1]


def test_paths_without_logs_of_one_robot_are_refused(tmp_path):
    sage, pendulum = write_sage(tmp_path / "set/train/sweep"), write(tmp_path / "a.json", bam_text())
    for paths, message in [
        (tmp_path / "set", "such as .*train"),
        (tmp_path / "nothing", "does not exist"),
        (write(tmp_path / "policy.onnx", "x"), "not a log"),
        ([sage, pendulum], "one robot at a time"),
    ]:
        with pytest.raises(InputError, match=message):
            load_logs(paths)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.json.gz", "sage/state_motor.csv", "loads.csv"])
def test_mutated_files_give_a_sound_log_or_an_input_error(tmp_path, name):
    write_sage(tmp_path / "sage")
    for sample, text in {"a.csv": CSV, "a.json": bam_text(), "a.json.gz": bam_text(), "loads.csv": LOADS}.items():
        write(tmp_path / sample, text)
    original, rng = (tmp_path / name).read_bytes(), random.Random(1)
    pieces = [
        b"",
        b",",
        b'"',
        b"\n",
        b"\0",
        b"\xff",
        b"[",
        b"]",
        b"{}",
        b"-",
        b"e999",
        b"e300",
        b"nan",
        b"null",
        b"9" * 400,
    ]
    refused = 0
    for _ in range(300):
        at = rng.randrange(len(original))
        (tmp_path / name).write_bytes(original[:at] + rng.choice(pieces) + original[at + rng.choice([0, 1, 5, 999]) :])
        try:
            (log,) = load_logs(tmp_path / name.replace("loads.csv", "a.json"))
        except InputError:
            refused += 1
            continue
        assert (np.diff(log.t) > 0).all()
        assert np.isfinite([log.goal[0], log.position[0]]).all()
    assert refused > 60


def test_a_registered_format_is_found_in_folders_and_mended_like_the_rest(tmp_path, monkeypatch):
    def read(path, config):
        robot = config.robot_or("pendulum")
        t, goal, position = np.loadtxt(path).T
        yield Log(path.stem, str(path), robot, t, t, goal[:, None], position[:, None], robot.settings)

    monkeypatch.setattr(formats, "FORMATS", list(formats.FORMATS))
    formats.register_log_format("a table (.dat)", lambda path: path.suffix == ".dat", read)
    write(tmp_path / "a.dat", "7.00 0.1 0\n7.04 0.3 0.2\n7.02 0.2 0.1\n7.06 0.4 0.3\n")
    (log,) = load_logs(tmp_path, supply=7.4)
    assert (log.name, log.supply_voltage) == ("a", 7.4)
    assert np.c_[log.t, log.goal] == pytest.approx(np.array([[0, 0.1], [0.02, 0.2], [0.04, 0.3], [0.06, 0.4]]))
    with pytest.raises(InputError, match="call for"):
        load_logs(tmp_path, robot="so101")


def test_a_spreadsheets_error_among_the_loads_is_no_comment(tmp_path):
    with pytest.raises(InputError, match="line 2: '#REF!'"):
        load_logs(
            write(tmp_path / "a.json", bam_text()), loads=write(tmp_path / "w.csv", LOADS.replace("0.5,", "#REF!,"))
        )


def test_the_published_logs_load(data):
    arm, pendulum = load_logs(data / "so101-mixed/train"), load_logs(data / "pendulum-12v/validation")
    assert sum(log.t[-1] for log in arm) == pytest.approx(645, abs=2)
    assert {log.settings[0].p for log in pendulum} == {12}
    error, duty = (
        np.concatenate(parts)
        for parts in zip(*[((g.goal - g.position) * g.powered, g.duty) for g in pendulum], strict=True)
    )
    assert np.corrcoef(error[:, 0], duty[:, 0])[0, 1] > 0.7
