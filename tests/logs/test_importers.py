import gzip
import json
import math
import random

import numpy as np
import pytest

from robot_bridge.errors import InputError
from robot_bridge.logs import bam, table
from robot_bridge.logs.load import load_logs

LOADS = "mass,length,inertia,gravity_torque\n0.5,0.1,0.006,0.54\n0.74117693,0.15,0.018,1.12\n"
CSV = "t_s,goal_deg,position_deg\n" + "".join(f"{k / 50},{k + 0.5},{k - 0.25}\n" for k in range(10))
ARM = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")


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
        (lambda text: text[:-12], r"line 6: .* is not a list of 6"),
        (lambda text: text[: text.rindex("CONTROL")], "4 rows in control.csv but 5"),
        (lambda text: text.replace("[0.2,", "[nan,"), "line 4: the goal of shoulder_pan is missing or NaN"),
        (lambda text: text.replace("60005", "100"), "line 5: time runs backwards"),
        (lambda text: "", "is empty"),
    ],
)
def test_a_damaged_sage_log_names_the_fault(tmp_path, damage, message):
    control = write_sage(tmp_path) / "control.csv"
    write(control, damage(control.read_text()))
    with pytest.raises(InputError, match=message):
        load_logs(tmp_path)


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
        (bam_text().replace('"goal_position": 0.2', '"goal_position": NaN'), "entry 3: the goal"),
        ("[" * 100_000, "is not JSON"),
        ('{"joints": {}}', "not a BAM log"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_damaged_bam_log_names_the_fault(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_logs(write(tmp_path / "a.json", text), loads=write(tmp_path / "weights.csv", LOADS))


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", "  "),
        lambda text: text.replace("t_s,goal_deg,position_deg", "time,goal,position\ns,deg,[deg]"),
        lambda text: "\ufeffBench test, Tuesday\r\n\r\n" + text.replace("\n", ",\r\n,,,\r\n"),
        lambda text: text.replace("t_s,goal_deg,position_deg", '# Time (s), "Goal Position [°]", MeasuredDeg'),
        lambda text: text.replace("\n0.1,", "\nt_s,goal_deg,position_deg\n0.1,").replace("-", "−"),
    ],
)
def test_csv_as_people_save_it_reads_the_same(tmp_path, saved):
    (log,) = load_logs(write(tmp_path / "a.csv", saved(CSV)))
    assert log.t == pytest.approx(np.arange(10) / 50)
    assert np.degrees(log.goal[:, 0]) == pytest.approx(np.arange(10) + 0.5)
    assert np.degrees(log.position[:, 0]) == pytest.approx(np.arange(10) - 0.25)


def test_csv_units_are_asked_for_and_never_guessed(tmp_path):
    path = write(tmp_path / "a.csv", "time,goal,position\n0,2048,2048\n20,3072,2048\n40,3072,2560\n")
    for units, message in [(None, "--units"), ("counts", "unit of its times"), ("rad,ms", "over a full turn")]:
        with pytest.raises(InputError, match=message):
            load_logs(path, units=units)
    (log,) = load_logs(path, units="counts,ms")
    assert (log.t[2], log.goal[2, 0], log.position[2, 0]) == pytest.approx((0.04, math.pi / 2, math.pi / 4))


def test_csv_columns_name_the_robot_and_may_leave_out_the_gripper(tmp_path):
    titles = [f"{joint}.{role}" for joint in reversed(ARM[:5]) for role in ("pos", "target", "speed")]
    rows = "".join(f"{k / 50}," + ",".join(map(str, range(15))) + "\n" for k in range(3))
    (log,) = load_logs(write(tmp_path / "a.csv", ",".join(["t", *titles]) + "\n" + rows), units="deg")
    assert np.degrees(log.goal[0]) == pytest.approx([13, 10, 7, 4, 1, 0])
    assert "gripper is taken to stand still" in log.notes[-1]


def test_odd_and_lost_readings_pass_through(tmp_path):
    (log,) = load_logs(write(tmp_path / "a.csv", CSV.replace(",2.75", ",").replace(",4.75", ",-9000")))
    assert np.isnan(log.position[3, 0])
    assert log.position[5, 0] == pytest.approx(math.radians(-9000))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV[:-8], "line 11: 2 cells"),
        (CSV.replace("3.5", "3.5°"), "line 5: '3.5°' under 'goal_deg' is not a number"),
        (CSV.replace("3.5", '"3,500"'), "could be read in two ways"),
        (CSV.replace("-0.25", "nan"), "line 2: the first position"),
        (CSV.replace("0.06", "0.04"), "line 5: time repeats"),
        (CSV.replace("0.18", "1e6"), "12 hours"),
        (CSV.replace("position_deg", "position_deg,angle_deg").replace("5\n", "5,1\n"), "several position columns"),
        (CSV.split("\n")[0], "no rows"),
        ("x" * 100_000, "a line of over"),
        (LOADS, "no header with time"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_damaged_csv_names_the_fault(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_logs(write(tmp_path / "a.csv", text))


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
    assert refused > 100


def test_the_published_logs_load(data):
    arm, pendulum = load_logs(data / "so101-mixed/train"), load_logs(data / "pendulum-12v/validation")
    assert sum(log.t[-1] for log in arm) == pytest.approx(645, abs=2)
    assert {log.settings[0].p for log in pendulum} == {12}
    error, duty = (
        np.concatenate(parts)
        for parts in zip(*[((g.goal - g.position) * g.powered, g.duty) for g in pendulum], strict=True)
    )
    assert np.corrcoef(error[:, 0], duty[:, 0])[0, 1] > 0.7
