import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from pytest import approx

from robot_bridge.errors import InputError
from robot_bridge.logs.config import LogConfig
from robot_bridge.logs.load import load_logs
from robot_bridge.logs.units import Units
from robot_bridge.robot.description import load_robot

HEADER = "t_s,goal_deg,position_deg"
ROWS = [f"{k / 50},{k + 0.5},{k - 0.25}" for k in range(100)]
CSV = "\n".join([HEADER, *ROWS, ""])
ARM = load_robot("so101").joint_names


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (tmp_path / "a.csv").write_text(text, "utf-8", newline="")
        return load_logs(tmp_path / "a.csv", **options)[0]

    return read_text


def with_rows(rows):
    return "\n".join([HEADER, *rows, ""])


def with_times(stamp):
    start = datetime(2026, 3, 1, 9, 59, 59, tzinfo=UTC)
    rows = (f"{stamp(start + timedelta(seconds=k / 50))},{row.partition(',')[2]}" for k, row in enumerate(ROWS))
    return with_rows(rows).replace("t_s", "timestamp")


def wide(titles, values):
    return ",".join(["t", *titles]) + "\n" + "".join(f"{k / 50},{','.join(map(str, values))}\n" for k in range(3))


@pytest.mark.parametrize(
    "text",
    [
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        CSV.rstrip(),
        CSV.replace(HEADER, "time,goal,position\ns,deg,[deg]"),
        "\ufeffBench test, Tuesday\r\n\r\n" + CSV.replace("\n", ",\r\n,,,\r\n"),
        CSV.replace(HEADER, '# Time (s), "Goal Position [°]", MeasuredDeg'),
        CSV.replace(HEADER, "t,servo7_target_deg,servo7_current_pos_deg"),
        CSV.replace("\n0.1,", f"\n{HEADER}\n# paused, then, resumed\n0.1,").replace("-", "−"),
        CSV.replace("\n0.1,", f"\n\ufeff{HEADER}\n0.1,"),
        CSV.replace("\n0.1,", f"\n{HEADER}\n0.1,").replace(HEADER, "time,goal,position\ns,deg,deg"),
        with_times(lambda moment: moment.isoformat().replace("+00:00", "Z")),
        with_times(lambda moment: f"{moment:%Y-%m-%d %H:%M:%S.%f}"),
        with_times(lambda moment: f"{moment.hour}:{moment:%M:%S.%f}"),
        with_times(datetime.timestamp),
        with_rows(reversed(ROWS)),
    ],
    ids=range(16),
)
def test_csv_as_people_save_it_reads_the_same(read, text):
    log = read(text)
    assert log.t == approx(np.arange(100) / 50, abs=1e-6)
    assert np.degrees(log.goal[:, 0]) == approx(np.arange(100) + 0.5)
    assert np.degrees(log.position[:, 0]) == approx(np.arange(100) - 0.25)


@pytest.mark.parametrize(
    ("text", "rows", "note"),
    [
        (CSV.replace("0.06,", "0.04,"), 100, "line 5"),
        (CSV.replace("0.06,", ","), 100, "line 5"),
        (with_rows([*ROWS[:3], ROWS[4], ROWS[3], *ROWS[5:]]), 100, "line 6"),
        (with_rows([*ROWS[:4], *ROWS[3:]]), 100, "line 6"),
        (CSV[:-9], 99, "Line 101 of a is cut off"),
        (CSV[:-5], 99, "Line 101 of a is cut off"),
    ],
    ids=["repeated time", "blank time", "swapped rows", "repeated row", "cut between cells", "cut in a number"],
)
def test_a_loggers_slip_is_mended_with_a_note(read, text, rows, note):
    log = read(text)
    assert log.t == approx(np.arange(rows) / 50)
    assert np.degrees(log.position[:, 0]) == approx(np.arange(rows) - 0.25)
    assert note in log.notes[-1]


def test_a_blank_reading_keeps_its_goal_and_a_blank_goal_stands(read):
    log = read(CSV.replace(",-0.25", ",").replace(",2.75", ",").replace(",4.75", ",-9000").replace(",7.5,", ",,"))
    assert np.degrees(log.goal[:9, 0]) == approx([0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 6.5, 8.5])
    assert np.degrees(log.position[:6, 0]) == approx([0.75, 0.75, 1.75, math.nan, 3.75, -9000], nan_ok=True)
    on_change = read(with_rows(f"{k / 50},{k if k % 40 == 0 else ''},0" for k in range(100)))
    assert np.degrees(on_change.goal[:, 0]) == approx(np.arange(100) // 40 * 40)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace(",3.5,", ","), "line 5: 2 cells"),
        (CSV.replace(",3.5", ",3.5°"), "line 5: '3.5°' under 'goal_deg' is not a number"),
        (CSV.replace(",3.5", ',"3,500"'), "line 5: '3,500'"),
        (CSV.replace(",", ";").replace(".", ",").replace(";3,5", ";3.500"), "line 5: '3.500'"),
        ("t_ms;goal_counts;pos_counts\n0;2.048;2.048\n20;2.100;2.050\n", "in counts, but holds 2.048"),
        (CSV.replace("0.06,", "#REF!,"), "line 5: '#REF!'"),
        (CSV.replace(ROWS[3], "#NV,#NV,#NV"), "line 5: '#NV'"),
        (CSV.replace("1.98", "40000"), "line 101: time jumps by 39,998 s"),
        (with_rows(ROWS + ROWS), "line 102: time runs backwards"),
        (with_rows(f"{k // 50},1,1" for k in range(100)), "line 3: time repeats"),
        (with_rows([ROWS[0], *(f"{k / 50},1,nan" for k in range(1, 99)), ROWS[99]]), "line 3: .* 2 of 100 rows"),
        (with_rows([*ROWS[:9], *(f"{k / 50},,1" for k in range(9, 40)), *ROWS[40:]]), "line 11: the goal"),
        (with_times(lambda moment: f"{moment:%d/%m/%Y %H:%M:%S.%f}"), "line 2: .* not an ISO time"),
        (with_times(lambda moment: f"{moment:%M:%S.%f}"), "line 2: .* not an ISO time"),
        (CSV.replace("position_deg", "position_deg,angle_deg").replace("5\n", "5,1\n"), "several position columns"),
        ("t,id,goal_deg,pos_deg\n" + "".join(f"{k / 50},{k % 3},1,1\n" for k in range(9)), "servos 0, 1, 2"),
        (CSV.replace(",", " "), "commas, semicolons or tabs"),
        (HEADER, "no rows"),
        ("x" * 100_000, "a line of over"),
    ],
    ids=range(19),
)
def test_what_is_more_than_a_slip_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_units_are_asked_for_and_never_guessed(read):
    text = "time,goal,position\n0,2048,2048\n20,3072,2048\n40,3072,2560\n"
    for units, message in [(None, 'units="counts"'), ("counts", "unit of its times"), ("rad,ms", "over a full turn")]:
        with pytest.raises(InputError, match=message):
            read(text, units=units)
    log = read(text, units="counts,ms")
    assert (log.t[2], log.goal[2, 0], log.position[2, 0]) == approx((0.04, math.pi / 2, math.pi / 4))


@pytest.mark.parametrize("units", ["goal=rad, position=deg", Units("rad", "deg")])
def test_goals_and_positions_may_differ_in_unit(read, units):
    log = read(wide(["goal", "position"], [0.5, 90]), config=LogConfig(units=units))
    assert (log.goal[0, 0], log.position[0, 0]) == approx((0.5, math.pi / 2))


@pytest.mark.parametrize(
    ("goal", "position", "labels", "options"),
    [
        ("{}.target", "{}.pos", ARM[:5], {}),
        ("leader_{}", "follower_{}", ARM, {}),
        ("cmd{}", "q{}", range(6), {}),
        ("target pos ({})", "pos ({})", range(1, 7), {}),
        ("right_{}_goal", "right_{}", ARM, {"arm": "right"}),
        ("u_{}", "y_{}", range(1, 7), {"columns": "goal=u_*, position=y"}),
        ("goal_{}", "pos_{}", ["base", *ARM[1:]], {"columns": {"shoulder_pan": "base"}}),
        ("goal_{}", "pos_{}", load_robot("open-duck").ids, {}),
    ],
)
def test_joints_go_by_name_number_or_servo_id(read, goal, position, labels, options):
    titles = [title.format(label) for label in reversed(labels) for title in (position, goal, "speed {}")]
    values = [value for joint in reversed(range(len(labels))) for value in (joint, 20 + joint, 0)]
    log = read(wide(titles, values), units="deg", **options)
    assert np.degrees(log.position[0, : len(labels)]) == approx(range(len(labels)))
    assert np.degrees(log.goal[0, : len(labels)]) == approx(20 + np.arange(len(labels)))


def test_unclear_titles_are_shown_with_the_mapping_to_give(read):
    with pytest.raises(InputError, match=r"Its columns are u_1 to u_6, y_1 to y_6\.\n.*goal=NAME"):
        read(wide([f"{signal}_{n}" for signal in "uy" for n in range(1, 7)], range(12)))
    stand = wide([f"{signal} ({n})" for n in (5, 3) for signal in ("target", "pos")], [1, 2, 3, 4])
    with pytest.raises(InputError, match=r'servos 3, 5,.*\n.*columns="joint=3"'):
        read(stand)
    assert read(stand, columns={"joint": 3}, units="rad").position[0, 0] == 4


def test_a_second_signal_that_could_be_the_goal_is_asked_about(read):
    text = with_rows(f"{row},{k + 0.5 + k % 2}" for k, row in enumerate(ROWS)).replace(HEADER, f"{HEADER},noisy_deg")
    with pytest.raises(InputError, match='columns="goal=noisy"'):
        read(text)
    assert np.degrees(read(text, columns="goal=noisy").goal[1, 0]) == approx(2.5)


def test_lerobots_percent_needs_no_calibration_and_episodes_are_kept_apart(tmp_path):
    spans = np.array([2600, 2350, 2210, 2330, 4095, 1480])
    counts = 700 + np.random.default_rng(0).integers(0, 500, (60, 6))
    state = (counts / spans * ([200] * 5 + [100]) - ([100] * 5 + [0])).round(4)
    titles = ["episode_index", "timestamp", *(f"{kind}.{joint}" for kind in ("action", "state") for joint in ARM)]
    rows = np.c_[np.arange(60) // 30, np.arange(60) % 30 / 30, state, state]
    np.savetxt(tmp_path / "a.csv", rows, "%.4f", ",", header=",".join(titles))
    first, second = load_logs(tmp_path, units="percent")
    assert (first.name, second.name, second.nominal_rate) == ("a-000", "a-001", 30)
    assert second.position[:, :5] == approx((counts - spans / 2)[30:, :5] * 2 * math.pi / 4096, abs=1e-5)


def test_a_real_walk_is_known_by_its_gyro(data):
    (log,) = load_logs(data / "owners-logs/duck-walk-cycle")
    assert (log.robot.name, log.on_its_feet, log.goal_t[0]) == ("open-duck", True, approx(0.0089))


COUNTS = np.arange(30)[:, None] ** 2 // 3 + np.arange(30)[:, None] * np.array([3, 5, 7, 11, 13, 17]) - 200
DEGREES = COUNTS * 360 / 4096


def numbered(values, unit=""):
    titles = [f"{role}{joint}{unit}" for role in ("goal", "pos") for joint in range(1, 7)]
    rows = (",".join(map(str, [k / 50, *row, *row])) for k, row in enumerate(values))
    return "\n".join([",".join(["t", *titles]), *rows, ""])


@pytest.mark.parametrize(
    ("title", "servos"), [("servo_id", np.arange(1.0, 7)), ("joint_index", range(6)), ("Axis", ARM)]
)
def test_a_row_for_each_servo_is_read_as_an_arm(read, title, servos):
    rows = [
        f"{k / 50 + joint / 1000},{servo},{angles[joint] + 1},{angles[joint]},35"
        for k, angles in enumerate(DEGREES)
        for joint, servo in enumerate(servos)
        if (k, joint) != (7, 2)
    ]
    log = read("\n".join([f"time,{title},goal_deg,position_deg,temp", *rows, ""]))
    assert log.t == approx(np.arange(30) / 50)
    assert np.argwhere(np.isnan(log.position)).tolist() == [[7, 2]]
    assert np.degrees([log.goal[8:] - np.radians(1), log.position[8:]]) == approx(np.array([DEGREES[8:]] * 2))


def test_cells_may_hold_a_list_of_all_joints(read):
    rows = [f'{k / 50},"{(angles + 1).tolist()}","{angles}"' for k, angles in enumerate(DEGREES)]
    text = "\n".join(["timestamp,action,observation.state", *rows, ""])
    log = read(text, units="deg")
    assert np.degrees([log.goal - np.radians(1), log.position]) == approx(np.array([DEGREES] * 2))
    with pytest.raises(InputError, match=r"line 3: .* is not a list of 6"):
        read(text.replace(rows[1], '0.02,"[1, 2]","[1, 2]"'), units="deg")


def test_frame_numbers_need_a_rate(read):
    text = "frame,goal_deg,position_deg\n" + "".join(f"{k},{k},{k}\n" for k in (0, 1, 2, 4, 5))
    with pytest.raises(InputError, match="`fps`"):
        read(text)
    assert read(text, fps=25).t == approx([0, 0.04, 0.08, 0.16, 0.2])


def test_the_encoder_steps_overrule_a_mistaken_unit(read):
    percent = np.c_[COUNTS[:, :5] * 200 / [2600, 2350, 2250, 2300, 3900], (COUNTS[:, 5] + 200) / 15]
    with pytest.raises(InputError, match='perhaps `units="percent"`'):
        read(numbered(percent))
    for log in (
        read(numbered(percent, "_deg")),
        read(numbered(np.radians(percent)), units="rad"),
        read(numbered(percent / 100), units="rad"),
        read(numbered(DEGREES), units="percent"),
    ):
        assert np.degrees([log.goal, log.position])[..., :5] == approx(np.array([DEGREES[:, :5]] * 2), abs=0.1)
        assert any("encoder steps" in note for note in log.notes)


def test_a_log_of_another_robot_is_not_taken_for_two_arms(read):
    titles = [f"{joint}_{role}_rad" for joint in load_robot("open-duck").joint_names for role in ("goal", "pos")]
    with pytest.raises(InputError, match=r"joints of the Open Duck.*not of the SO-101"):
        read(wide(titles, [0] * len(titles)), robot="so101")
