import os
import pickle
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from robot_bridge import api
from robot_bridge.compare.stretches import run_of_log
from robot_bridge.errors import InputError
from robot_bridge.files import shipped
from robot_bridge.identify.fit.pipeline import fit_logs
from robot_bridge.identify.fit.segments import split
from robot_bridge.identify.walk.body import Body, values_of
from robot_bridge.identify.walk.footing import is_on_its_feet
from robot_bridge.identify.walk.loads import Walker
from robot_bridge.identify.walk.pipeline import fit_walks
from robot_bridge.identify.walk.screening import fittable_walks
from robot_bridge.identify.walk.signals import body_signals
from robot_bridge.logs.load import load_logs
from robot_bridge.logs.reader import read_recording
from robot_bridge.profile.profile import load_profile
from robot_bridge.profile.ranges import load_ranges
from robot_bridge.profile.robot_params import typical_params

GAIT = shipped("sim", "open-duck-gait.onnx")
TRUTH = {"torque_limit": 1.9, "load_friction": 0.18, "imu_pitch": -0.1, "imu_delay": 0.025, "com_x": 0.01}
TRUNK, TRUNK_FACTOR, WEIGHT = "trunk_assembly", 1.25, 2.282
DUCK = f"sim://open-duck?{TRUNK}.mass={TRUNK_FACTOR}&" + "&".join(f"{name}={value}" for name, value in TRUTH.items())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walks")
    api.run(GAIT, DUCK, command={"vx": 0.15}, duration=8, record=folder / "walk.mcap")
    api.run(GAIT, f"{DUCK}&stand=1&feet=closed", command={"vx": 0.12}, duration=4, record=folder / "stand.mcap")
    return folder


def policy_rows(path):
    (log,) = load_logs(path)
    return log.rows(~log.in_transit)


def write_csv(path, log, **signals):
    columns = {"t_s": log.t}
    for index, joint in enumerate(log.robot.joint_names):
        columns |= {f"{joint}_goal_rad": log.goal[:, index], f"{joint}_pos_rad": log.position[:, index]}
    columns |= {title.format(axis): rows[:, k] for title, rows in signals.items() for k, axis in enumerate("xyz")}
    np.savetxt(path, np.column_stack(list(columns.values())), delimiter=",", header=",".join(columns), comments="")
    return path


def turned(log, turn):
    return replace(log, **{name: getattr(log, name) @ turn for name in ("gyro", "accelerometer", "gravity")})


def joined(*logs):
    names = [name for name, rows in vars(logs[0]).items() if isinstance(rows, np.ndarray)]
    signals = {name: np.concatenate([getattr(log, name) for log in logs]) for name in names}
    t = np.arange(len(signals["t"])) * logs[0].row_interval
    return replace(logs[0], **signals | {"t": t, "goal_t": t})


def observations(folder):
    """As the Duck's own runtime would have saved them, with both foot switches stuck."""
    recording = read_recording(folder / "walk.mcap")
    signals = {name: rows[recording.signals["phase"] == 2] for name, rows in recording.signals.items()}
    rows = np.ones((len(signals["t"]), 101))
    rows[:, :6] = np.hstack([signals["gyro"], signals["accelerometer"]])
    rows[:, 13:41] = np.hstack([signals["position"] - recording.robot.home, 0.05 * signals["speed"]])
    rows[:, 83:97] = np.vstack([recording.robot.home, signals["goal"][:-1]])
    return rows


def test_a_stand_and_a_walk_give_the_servos_the_trunk_and_the_imu(cli, folder, tmp_path):
    logs = "--log", folder / "stand.mcap", "--log", folder / "walk.mcap"
    printed = cli("identify", *logs, "--weight", WEIGHT, "--out", tmp_path).output
    profile, ranges = load_profile(tmp_path / "profile.json"), load_ranges(tmp_path / "ranges.json")
    for knee in (profile.joints["left_knee"], profile.joints["right_knee"]):
        assert knee["torque_limit"].source == "fitted"
        assert knee["torque_limit"].value == approx(TRUTH["torque_limit"], rel=0.1)
        assert knee["load_friction"].value == approx(TRUTH["load_friction"], rel=0.3)
    trunk = profile.link_mass[TRUNK]
    assert trunk.low < TRUNK_FACTOR < trunk.high
    assert trunk.value > 1.08
    for name, within in {"imu_pitch": 0.04, "imu_delay": 0.003, "com_x": 0.007}.items():
        assert profile.params().world[name] == approx(TRUTH[name], abs=within)
        (entry,) = (entry for entry in ranges.for_training("portable") if entry.parameter == name)
        assert entry.measured
        assert entry.low < TRUTH[name] < entry.high
    assert all(entry.measured and entry.high < 1.2 for entry in ranges.for_training() if entry.target == TRUNK)
    assert "nose up" in printed

    replayed = cli("replay", tmp_path / "profile.json", "--log", folder / "walk.mcap", "--json").json
    assert replayed["rms_deg"] < 0.7
    assert "on a floor" in replayed["remarks"][0]


def test_the_runtimes_own_pickle_is_fitted_alone(folder, tmp_path):
    (tmp_path / "robot_saved_obs.pkl").write_bytes(pickle.dumps(list(observations(folder))))
    profile = api.identify(logs=tmp_path, out=False).profile
    limit = profile.joints["left_knee"]["torque_limit"]
    # Unweighed, the Duck is taken to be as heavy as its model, and so only its strength for its weight is known.
    weight = sum(
        mass * profile.link_mass[link].value for link, mass in Walker(profile.description()).link_masses.items()
    )
    assert limit.value / weight == approx(TRUTH["torque_limit"] / WEIGHT, rel=0.08)
    assert profile.world["imu_pitch"].value == approx(TRUTH["imu_pitch"], abs=0.05)
    assert profile.scores["law"].mae_deg < 0.7 * profile.scores["stock"].mae_deg


@pytest.mark.parametrize(("protocol", "kind"), [(3, "<f8"), (4, "<f4"), (5, ">f8")])
def test_a_pickle_gives_the_walk_and_the_loops_true_rate(folder, tmp_path, protocol, kind):
    rows, walk = observations(folder), policy_rows(folder / "walk.mcap")
    rows[:, 27:41] /= 1.2  # The same motion, in ticks that took a fifth longer.
    (path := tmp_path / "walk.pkl").write_bytes(pickle.dumps([row.astype(kind) for row in rows], protocol))
    (log,) = load_logs(path)
    assert log.row_interval == approx(1.2 * walk.row_interval, rel=0.03)
    for name in ("goal", "position", "gyro", "accelerometer"):
        assert getattr(log, name) == approx(getattr(walk, name)[:-1], abs=1e-5)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps([MakesAFolder()] * 3), "asks to run"),
        (pickle.dumps([np.zeros(101)] * 9)[:-20], "not a list of a Duck's"),
        (pickle.dumps({"offsets": (1, 2, 3)}), "not a list of a Duck's"),
        (pickle.dumps([np.zeros(101, object)] * 9), "other things than arrays of numbers"),
        (pickle.dumps([np.zeros(85)] * 9), "standing policy"),
        (pickle.dumps([]), "holds 0 ticks"),
    ],
    ids=["code", "cut off", "calibration", "objects", "standing", "empty"],
)
def test_other_pickles_are_refused_and_never_run(tmp_path, monkeypatch, content, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.pkl").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_logs("other.pkl")
    assert not (tmp_path / "ran").exists()


def test_a_csv_is_known_for_a_walk_by_its_knees_and_brings_its_imu(cli, folder, tmp_path):
    walk, stand = (policy_rows(folder / name) for name in ("walk.mcap", "stand.mcap"))
    refused = cli("identify", "--log", write_csv(tmp_path / "bare.csv", walk), "--out", tmp_path / "out", status=2)
    assert "is a walk on the floor, but it has no gyro or accelerometer" in " ".join(refused.output.split())
    assert not is_on_its_feet(*load_logs(write_csv(tmp_path / "stand.csv", stand)))
    assert stand.on_its_feet
    assert not is_on_its_feet(stand)  # Its switches are stuck.

    imu = {"Gyro {} (deg/s)": np.degrees(walk.gyro), "accel_{}_g": walk.accelerometer / 9.81}
    (log,) = load_logs(write_csv(tmp_path / "imu.csv", walk, **imu))
    assert np.hstack([log.gyro, log.accelerometer]) == approx(np.hstack([walk.gyro, walk.accelerometer]))
    assert fittable_walks([log])[1] == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda log: log.rows(slice(100)), "steps last 2.0 s"),
        (lambda log: replace(log, goal=0 * log.goal + log.robot.home), "steps last 0.0 s"),
        (lambda log: replace(log, gyro=log.gyro[:, [1, 0, 2]]), "its axes are not"),
        (lambda log: replace(log, gyro=np.where(log.t[:, None] > 7, np.nan, log.gyro)), "missing for 1.0 s"),
        (lambda log: replace(log, gyro=0 * log.gyro), "do not change"),
        (lambda log: replace(log, accelerometer=-log.accelerometer, gravity=None), "where an upright one"),
        (lambda log: replace(log, gravity=np.where(log.t[:, None] > 4, [1, 0, 0], log.gravity)), "when the robot fell"),
        (lambda log: turned(log, [[-1, 0, 0], [0, -1, 0], [0, 0, 1]]), "its axes are not"),
        (lambda log: replace(log, accelerometer=log.accelerometer[:, [1, 0, 2]]), "its axes are not"),
    ],
)
def test_a_walk_that_cannot_be_fitted_says_why_and_spoils_no_other(folder, change, message):
    walk = policy_rows(folder / "walk.mcap")
    with pytest.raises(InputError, match=message):
        fit_walks([change(walk)])
    kept, (note,) = fittable_walks([change(walk), walk])
    assert len(kept) == 1
    assert message in note


@pytest.mark.parametrize("event", ["fell", "was lifted"])
def test_the_steps_on_both_sides_of_a_fall_or_a_lift_are_used(folder, event):
    walk, between = (policy_rows(folder / name) for name in ("walk.mcap", "stand.mcap"))
    if event == "fell":
        between = replace(walk, gravity=0 * walk.gravity + [1, 0, 0]).rows(slice(len(between.t)))
    whole = joined(walk, between, walk)
    (kept,), (note,) = fittable_walks([whole])
    assert f"The robot {event}" in note
    assert kept.in_transit[(kept.t > 8) & (kept.t < 12)].all()
    assert not kept.in_transit[(kept.t > 1) & (abs(kept.t - 10) > 3.5)].any()
    _, held_out, _ = split([kept])  # The middle fifth of the log has no steps.
    assert sum(piece.counted[:, 0].sum() for piece in held_out) == approx((~kept.in_transit).sum() / 5, rel=0.05)
    if event == "was lifted":
        before, after = run_of_log(whole).stretches
        assert before.log.t[-1] < 8
        assert after.start > 12


@pytest.mark.parametrize("signs", [(-1, -1, 1), (1, -1, -1)], ids=["backwards", "upside down"])
def test_compare_blames_no_servo_and_no_fall_for_a_turned_imu(folder, signs):
    walk = policy_rows(folder / "walk.mcap")
    assert run_of_log(walk).stretches
    with pytest.raises(InputError, match="its axes are not"):
        run_of_log(turned(walk, np.diag(signs)))


def test_flipped_top_bits_are_no_fall_and_no_other_unit(folder, tmp_path):
    walk = policy_rows(folder / "walk.mcap")
    gyro, accelerometer = walk.gyro.copy(), walk.accelerometer.copy()
    gyro[::20, 0] += 35.7
    accelerometer[::30, 1] -= 327.68
    (log,) = load_logs(write_csv(tmp_path / "spiked.csv", walk, **{"gyro_{}": gyro, "accel_{}": accelerometer}))
    assert fittable_walks([log])[1] == []
    assert body_signals(log).gyro[:, 1:] == approx(walk.gyro[:, 1:])
    assert body_signals(log).gravity == approx(walk.gravity, abs=0.1)


def test_a_slip_in_the_weight_is_named_and_leaves_model_xml_as_strong_for_its_weight(folder):
    profile = fit_walks(load_logs(folder / "walk.mcap"), weight=WEIGHT + 1).profile
    assert "Weigh the robot again" in profile.remarks[0]
    knee, plain = profile.joints["left_knee"], profile.forms["mjcf"].joints["left_knee"]
    assert knee["torque_limit"].low < TRUTH["torque_limit"] * 1.05
    drawn = sum(Walker(profile.description()).link_masses.values())
    lifts = plain["torque_limit"].value - plain["friction"].value
    assert lifts / drawn == approx(knee["stall_torque"].value / (WEIGHT + 1), rel=0.05)


def test_a_whole_robots_weight_is_no_payload(folder):
    with pytest.raises(InputError, match="cannot walk with a payload"):
        api.identify(logs=folder / "walk.mcap", payload=2.1, out=False)


@pytest.mark.parametrize("miswired", [np.ones_like, np.zeros_like, np.fliplr, np.logical_not])
def test_the_legs_show_which_foot_is_down_when_the_switches_do_not(folder, miswired):
    walk = policy_rows(folder / "walk.mcap")
    values = values_of(typical_params(walk.robot).changed("imu_delay", TRUTH["imu_delay"]))
    down = Body(replace(walk, contacts=1.0 * miswired(walk.contacts)), Walker(walk.robot)).signals(values).contacts
    assert down[walk.contacts == 1].mean() > 0.98
    assert down[walk.contacts == 0].mean() < 0.6


@pytest.mark.parametrize(("name", "weight", "message"), [("walk", 2100, "cannot weigh"), ("stand", 2.1, "none of")])
def test_a_weight_must_be_in_kilograms_and_for_a_walk(folder, name, weight, message):
    with pytest.raises(InputError, match=message):
        api.identify(logs=folder / f"{name}.mcap", weight=weight, out=False)


def test_a_run_adds_to_an_arms_own_measurement(demo_folder):
    before = load_profile(demo_folder / "profile.json")
    after = fit_logs(load_logs([demo_folder / "recording.mcap", demo_folder / "run.mcap"])).profile
    assert after.provenance.seconds_fitted > before.provenance.seconds_fitted + 2
    for joint, estimates in before.joints.items():
        assert after.joints[joint]["stiffness"].value == approx(estimates["stiffness"].value, rel=0.05)


def test_a_real_ducks_one_stride_is_named_as_too_little(data):
    with pytest.raises(InputError, match=r"is a walk on the floor, but its steps last 0\.6 s.*no accelerometer"):
        api.identify(logs=data / "owners-logs" / "duck-walk-cycle", out=False)
