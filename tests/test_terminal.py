"""What every command shows a person: plain words, tables that fit, and a next command that works when pasted."""

import re
import shlex
import shutil
from itertools import pairwise
from pathlib import Path

import pytest
import typer

from robot_bridge.cli.app import app
from robot_bridge.cli.next_step import emulator_trial, real_dry_run
from robot_bridge.profile.profile import load_profile

ROOT = Path(__file__).parents[1]
PROGRAM = typer.main.get_command(app)
PRIVATE_WORDS = re.compile(
    r"(?<![-\w/])(?<!range )(plants?|forms?|law|widths?|worlds?|nominal|unseen|priors?|held-out)\b|σ", re.IGNORECASE
)
MINE = "my robot & co"
POLICY, PROFILE = f"{MINE}/policy.onnx", f"{MINE}/profile.json"
ARM = "sim://so101?seed=1&supply=12"
GAIT, ACT = ROOT / "sim/open-duck-gait.onnx", ROOT / "tests/checkpoints/data/two_cameras"
BRIEFLY = "--robots", 2, "--duration", 0.5, "--no-sensitivity"

# A command, its exit status, how the next one starts, and whether that is quick and needs no hardware.
STEPS = [
    (["doctor", "--port", ARM], 0, ["identify", "--port", ARM], False),
    (["doctor", "--port", f"{ARM}&gripper.temperature=75"], 1, ["doctor"], False),
    (["setup", "--port", ARM], 0, ["doctor", "--port", ARM], False),
    (["calibrate", "--port", ARM, "--joint", "gripper", "--out", "my arm.json"], 0, ["doctor", "--port", ARM], False),
    (["calibrate-imu", "--port", "sim://open-duck"], 0, ["doctor"], False),
    (["release", "--port", ARM], 0, ["doctor", "--port", ARM], True),
    (["hardware-check", "--port", ARM], 0, ["doctor", "--port", ARM], False),
    (["service", GAIT, "--port", "/dev/ttyACM0"], 0, ["service", str(GAIT), "--port", "/dev/ttyACM0"], False),
    (["udev", "--install", "--folder", "my rules"], 0, ["doctor"], False),
    (
        ["describe", ROOT / "sim/pendulum.xml", "--out", "a?b"],
        0,
        ["identify", "--port", "sim://a%3Fb/robot.toml"],
        False,
    ),
    (["convert", ACT, "--rate", 30, "--out", "my act.onnx"], 0, ["run", "my act.onnx"], False),
    (["identify", "--port", "sim://pendulum", "--record-only", "--out", "my bench"], 0, ["identify", "--log"], True),
    (["replay", PROFILE, "--log", f"{MINE}/run.mcap"], 0, ["compare", f"{MINE}/run.mcap", "--profile", PROFILE], True),
    (["inspect", POLICY], 0, ["evaluate", POLICY, "--robot", "so101"], False),
    (["export", PROFILE, "--to", "mjcf"], 0, ["audit"], True),
    (["export", PROFILE, "--to", "mujoco"], 0, ["audit"], True),
    (["tune", "--widths", "0,1", "--rounds", 1, "--candidates", 2], 0, ["tune", "--robot", "so101"], False),
    (["evaluate", POLICY, "--profile", PROFILE, "--scenario", "worn", *BRIEFLY], 0, ["run", POLICY], True),
    (["evaluate", POLICY, "--profile", PROFILE, "--tolerance", 0.001, *BRIEFLY], 1, ["export", PROFILE], False),
    (["run", POLICY, "--port", ARM, "--dry-run", "--duration", 0.1, "--yes"], 0, ["run", POLICY, "--port", ARM], True),
    (["run", POLICY, "--port", ARM, "--profile", PROFILE, "--duration", 0.1], 0, ["compare", "out/run-1.mcap"], False),
]


def require_plain(text):
    prose = [line for line in text.splitlines() if not line.startswith(("  robot-bridge ", "ExecStart"))]
    assert not [line for line in prose if PRIVATE_WORDS.search(line)]
    assert not [line for line in prose if "─" in line and len(line) > 100]


def next_command(text):
    *_, purpose, command = text.splitlines()
    assert purpose.startswith("Next, ")
    program, *words = shlex.split(command)
    assert program == "robot-bridge" and "--yes" not in words
    if "--help" not in words:
        PROGRAM.commands[words[0]].make_context(words[0], words[1:])
    return words


@pytest.mark.parametrize(("words", "status", "following", "paste"), STEPS, ids=[step[0][0] for step in STEPS])
def test_a_command_ends_with_the_next_one(words, status, following, paste, cli, demo_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo_folder, MINE, ignore=shutil.ignore_patterns("*.html", "recording.mcap"))
    printed = cli(*words, status=status).output
    require_plain(printed)
    suggested = next_command(printed)
    assert suggested[: len(following)] == following
    if paste:
        printed = cli(*suggested).output
        require_plain(printed)
        next_command(printed)


@pytest.mark.parametrize(
    ("given", "suggested"),
    [
        (None, ["wrist=0", "front=1"]),
        (["front=0,rotation=180", "wrist=clip.mp4"], ["front=0,rotation=180", "wrist=1"]),
    ],
)
def test_a_real_robot_is_given_a_device_for_each_camera(given, suggested):
    words = next_command(str(real_dry_run(Path("act.onnx"), ["wrist", "front"], cameras=given)))
    assert [word for before, word in pairwise(words) if before == "--camera"] == suggested
    assert "--dry-run" in words


@pytest.mark.parametrize("name", ["`plants`.onnx", "$(id) it's; [red].onnx"])
def test_a_files_name_stays_as_it_is_in_the_next_command(name, cli, demo_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo_folder / "policy.onnx", name)
    assert next_command(cli("inspect", name).output)[:2] == ["evaluate", name]


def test_the_emulation_of_a_profile_has_its_zeros_and_leads_to_the_real_arm(cli, demo_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    profile = demo_folder / "profile.json"
    assert load_profile(profile).zeros
    trial = emulator_trial(demo_folder / "policy.onnx", profile, "so101", None, {}, duration=0.1)
    printed = cli(*next_command(str(trial))).output
    assert "are not used" not in printed
    assert {"--dry-run", "--profile"} <= set(next_command(printed))


@pytest.mark.parametrize("name", ["", *PROGRAM.commands])
def test_help_is_in_plain_words(name, cli):
    require_plain(" ".join(cli(*name.split(), "--help").output.split()))
