import json
import re

import numpy as np
import pyarrow as pa
import pytest
from pyarrow.parquet import write_table

from robot_bridge.errors import InputError
from robot_bridge.logs.encoder_steps import angle_unit, sweep_span
from robot_bridge.logs.load import load_logs
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT

JOINTS = load_robot("so101").joint_names
LOW, HIGH = np.array([700, 800, 900, 850, 0, 2000]), np.array([3400, 3150, 3120, 3190, 4095, 3500])
COUNTS = 2100 + np.arange(20)[:, None] ** 2 // 3 + np.arange(20)[:, None] * np.array([3, 5, 7, 11, 13, 17])
ANGLES = (COUNTS - (LOW + HIGH) / 2)[:, :5] * RADIANS_PER_COUNT


def write_calibration(path, stretch=0):
    entries = zip(JOINTS, LOW.tolist(), (HIGH - stretch).tolist(), strict=True)
    joints = {
        name: {"id": id, "drive_mode": 0, "homing_offset": 9, "range_min": low, "range_max": high}
        for id, (name, low, high) in enumerate(entries, 1)
    }
    path.write_text(json.dumps(joints))
    return path


def write_dataset(folder, unit, version="v3.0", name="{}.pos", names=None, change=lambda state: state):
    share = (COUNTS - LOW) / (HIGH - LOW)
    state = 200 * share - 100 if unit == "percent" else (COUNTS - (LOW + HIGH) / 2) * 360 / 4095
    if unit == "rad":
        state[:, :5] = ANGLES
    if unit == "old":
        state[:, :5] = np.degrees(ANGLES) * [1, -1, 1, 1, 1] + [0, 90, 90, 0, 0]
    state[:, 5] = 100 * share[:, 5]
    state = change(state)
    action = state.copy()
    action[-1, 0] = 3 if unit == "rad" else 170
    vectors = {"action": action, "observation.state": state}
    frames = pa.table(
        {key: pa.array(values.tolist(), pa.list_(pa.float32())) for key, values in vectors.items()}
        | {"timestamp": np.float32(np.arange(20) % 10 / 30), "episode_index": np.arange(20) // 10}
    )
    (folder / "data/chunk-000").mkdir(parents=True)
    files = (
        {"file-000": frames} if version == "v3.0" else {"episode_000000": frames[:10], "episode_000001": frames[10:]}
    )
    for stem, part in files.items():
        write_table(part, folder / f"data/chunk-000/{stem}.parquet")
    (folder / "meta").mkdir()
    features = {key: {"names": names or [name.format(joint) for joint in JOINTS]} for key in vectors}
    (folder / "meta/info.json").write_text(json.dumps({"codebase_version": version, "fps": 30, "features": features}))
    return folder


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
@pytest.mark.parametrize("unit", ["percent", "deg"])
def test_the_encoder_steps_give_the_unit_away(tmp_path, unit, version):
    logs = load_logs(
        write_dataset(tmp_path / "cups", unit, version), calibration=write_calibration(tmp_path / "arm.json")
    )
    assert [log.name for log in logs] == ["cups-000", "cups-001"]
    position = np.concatenate([log.position for log in logs])
    assert position[:, :5] == pytest.approx(ANGLES, abs=1e-4)
    assert position[0, 5] == pytest.approx(-0.17453 + 100 * RADIANS_PER_COUNT, abs=1e-4)
    assert logs[1].goal[-1, 0] == pytest.approx(1350 * RADIANS_PER_COUNT), "clamped, as the servo does"
    assert "stated rate" in logs[0].notes[0]


@pytest.mark.parametrize("unit", ["percent", "deg", "rad"])
def test_no_unit_needs_a_calibration(tmp_path, unit):
    log = load_logs(write_dataset(tmp_path, unit))[0]
    assert log.position[:, :5] == pytest.approx(ANGLES[:10], abs=5e-4)
    assert log.position[0, 5] == pytest.approx(-0.17453 + 100 * RADIANS_PER_COUNT, abs=1e-4)
    assert (log.nominal_rate, log.doubts) == (30, ())


def test_any_sweep_is_found_from_its_steps_and_none_in_numbers_without_steps():
    rng = np.random.default_rng(0)
    for span in rng.integers(900, 4096, 40):
        counts = rng.integers(span // 3) + rng.integers(0, 400, 300)
        assert sweep_span((np.float32(200 * counts / span - 100).astype(float) + 100) / 200) == span
        smooth = rng.uniform(-60, 60, (rng.integers(2, 300), 1))
        for readings in (smooth, smooth.round(2), smooth.round(1), smooth.round()):
            assert (sweep_span((readings[:, 0] + 100) / 200), angle_unit(readings)) == (None, None)


def test_readings_without_steps_need_their_unit(tmp_path):
    noise = np.random.default_rng(0).uniform(0, 1e-2, COUNTS.shape)
    folder = write_dataset(tmp_path, "rad", change=lambda state: state + noise)
    with pytest.raises(InputError, match='units="rad"'):
        load_logs(folder)
    assert load_logs(folder, units="rad")[0].position[:, :5] == pytest.approx((ANGLES + noise[:, :5])[:10], abs=1e-6)
    assert "typical arm's sweeps" in load_logs(folder, units="percent")[0].doubts[0].text


def test_one_of_two_arms_is_chosen(tmp_path):
    names = [f"{side}_{joint}.pos" for side in ("right", "left") for joint in JOINTS]
    folder = write_dataset(tmp_path / "two", "percent", names=names, change=lambda state: np.c_[0 * state, state])
    with pytest.raises(InputError, match='arm="right"` or `arm="left"'):
        load_logs(folder)
    assert load_logs(folder, arm="left")[0].position[:, :5] == pytest.approx(ANGLES[:10], abs=1e-4)


def test_wheels_and_speeds_are_passed_over(tmp_path):
    names = ["x.vel", "y.vel", "theta.vel", *(f"arm_{joint}.{kind}" for kind in ("vel", "pos") for joint in JOINTS)]
    folder = write_dataset(tmp_path, "deg", names=names, change=lambda state: np.c_[np.ones((20, 9)), state])
    assert load_logs(folder)[0].position[:, :5] == pytest.approx(ANGLES[:10], abs=1e-4)


@pytest.mark.parametrize("unit", ["percent", "old"])
def test_one_parquet_file_is_read_alone(tmp_path, unit):
    folder = write_dataset(tmp_path / "cups", unit, "v2.1")
    (log,) = load_logs((folder / "data/chunk-000/episode_000001.parquet").rename(tmp_path / "one.parquet"))
    assert log.name == "one"
    assert log.position[:, :5] == pytest.approx(ANGLES[10:], abs=1e-3)


def test_the_true_frame_rate_can_be_given(tmp_path):
    log = load_logs(write_dataset(tmp_path, "deg"), fps=60)[0]
    assert (log.t[6], log.goal_t[6], log.nominal_rate) == pytest.approx((0.1, 0.1, 60))


def test_old_datasets_get_todays_zeros(tmp_path):
    log = load_logs(write_dataset(tmp_path, "deg", "v2.0", "main_{}"))[0]
    assert log.position[0, 1:3] == pytest.approx([np.pi / 2 - ANGLES[0, 1], ANGLES[0, 2] - np.pi / 2], abs=1e-3)


def test_another_arms_calibration_is_refused_unless_insisted_on(tmp_path):
    folder, other = write_dataset(tmp_path / "cups", "percent"), write_calibration(tmp_path / "other.json", 60)
    with pytest.raises(InputError, match="another calibration"):
        load_logs(folder, calibration=other)
    assert "do not confirm" in load_logs(folder, calibration=other, units="percent")[0].notes[1]


def test_a_stated_unit_that_the_steps_disprove_is_refused(tmp_path):
    with pytest.raises(InputError, match="in deg, not percent"):
        load_logs(write_dataset(tmp_path, "deg"), units="percent")


def test_a_cut_off_data_file_is_named(tmp_path):
    path = write_dataset(tmp_path, "deg") / "data/chunk-000/file-000.parquet"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"file-000\.parquet"):
        load_logs(tmp_path)


def test_the_published_dataset_shows_its_own_sweeps(data):
    logs = load_logs(data / "lerobot-dataset")
    assert re.findall(r"\d{4}", logs[0].notes[1])[:5] == ["2549", "2303", "2205", "2287", "3835"]
    assert (len(logs), sum(len(log.t) for log in logs)) == (4, 1492)


def test_percent_that_was_taken_for_degrees_and_turned_to_radians_is_seen_through(tmp_path):
    log = load_logs(write_dataset(tmp_path, "percent", change=np.radians), units="rad")[0]
    assert log.position[:, :5] == pytest.approx(ANGLES[:10], abs=2e-3)


def test_the_gripper_may_be_left_out(tmp_path):
    log = load_logs(write_dataset(tmp_path, "percent", names=JOINTS[:5], change=lambda state: state[:, :5]))[0]
    assert log.position[:, :5] == pytest.approx(ANGLES[:10], abs=2e-3)
    assert "gripper is taken to stand still" in log.notes[-1]
