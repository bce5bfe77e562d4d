"""Runs LeRobot's own commands on the plugin, and checks what they did to emulated arms."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

import robot_bridge
from robot_bridge.api._ports import connect
from robot_bridge.calibration.files import lerobot_text
from robot_bridge.calibration.lookup import read_sweeps
from robot_bridge.emulator.side_channel import SideChannel
from robot_bridge.logs.parquet import read_frames
from robot_bridge.logs.reader import read_recording
from robot_bridge.logs.recording import Phase

BIN = Path(sys.executable).parent
LEADER = ["--teleop.type=scripted", "--teleop.discover_packages_path=lerobot_checks.devices"]
CAMERA = "{front: {type: painted, width: 64, height: 48, fps: 30}}"
RECORDING = ["--dataset.single_task=wave", "--dataset.push_to_hub=false", "--play_sounds=false"]
RECORDING += ["--dataset.episode_time_s=3", "--dataset.reset_time_s=0.5"]
SMALL_ACT = ["--policy.type=act", "--policy.dim_model=32", "--policy.dim_feedforward=32", "--policy.chunk_size=20"]
SMALL_ACT += ["--policy.n_action_steps=20", "--policy.pretrained_backbone_weights=null", "--policy.device=cpu"]
CHECKPOINT = Path("training/checkpoints/last/pretrained_model")


def start(command: str, *arguments: str) -> subprocess.Popen[str]:
    """One of LeRobot's programs, kept from the network and from the user's own datasets and calibrations."""
    paths = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]))
    own = {"PYTHONPATH": paths, "HF_HUB_OFFLINE": "1", "HF_HOME": str(Path("hf").absolute())}
    own |= {"HF_LEROBOT_HOME": str(Path("lerobot").absolute())}
    own |= {"HF_LEROBOT_CALIBRATION": str(Path("calibration").absolute())}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen([BIN / f"lerobot-{command}", *arguments], env=os.environ | own, text=True, **pipes)


def finish(process: subprocess.Popen[str], status: int = 0) -> str:
    """Wait for it, check its exit status, and return what it printed."""
    output = process.communicate()[0]
    assert process.returncode == status, f"exit status {process.returncode}:\n{output[-4000:]}"
    return output


def bridge(port: str, recording: str) -> list[str]:
    """The options for one arm."""
    return ["--robot.type=bridge", f"--robot.port={port}", f"--robot.recording={recording}"]


@contextmanager
def served_arm(link: str, url: str = "sim://so101") -> Iterator[SideChannel]:
    """An emulated arm on a serial port, with its calibration where LeRobot keeps that of the ID `link`."""
    command = [sys.executable, "-m", "robot_bridge", "emulate", url, "--link", link]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        try:
            server.stdout.readline()
            with connect(link) as connection:
                text = lerobot_text(connection.robot, read_sweeps(connection.driver, connection.robot))
            Path("calibration/robots/so_follower").mkdir(parents=True, exist_ok=True)
            Path(f"calibration/robots/so_follower/{link}.json").write_text(text)
            with closing(SideChannel.find(link)) as channel:
                yield channel
        finally:
            server.terminate()
            server.communicate()


def driven(recording: str, reason: str = "finished") -> dict[str, np.ndarray]:
    """The signals of the ticks in which LeRobot drove the arm, less any with a lost reply."""
    read = read_recording(recording)
    assert read.stop_reason == reason, read.stop_reason
    rows = (read.signals["phase"] == Phase.POLICY) & np.isfinite(read.signals["position"]).all(axis=1)
    return {name: values[rows] for name, values in read.signals.items()}


def teleoperate() -> str:
    """On sim://, at LeRobot's 60 Hz. Then identify and compare read the recording."""
    finish(start("teleoperate", *bridge("sim://so101?seed=1", "teleop.mcap"), *LEADER, "--teleop_time_s=15"))
    ticks = driven("teleop.mcap")
    assert abs(np.ptp(ticks["t"]) - 15) < 1 and np.ptp(ticks["position"][:, 0]) > 0.9
    profile = robot_bridge.identify(logs="teleop.mcap", out=False).profile
    worn = bridge("sim://so101?seed=1&elbow_flex.friction=0.6", "worn.mcap")
    finish(start("teleoperate", *worn, *LEADER, "--teleop_time_s=10"))
    same, later = (robot_bridge.compare(file, profile, out=False) for file in ("teleop.mcap", "worn.mcap"))
    assert (same.verdict, later.verdict) == ("inside", "outside"), (same.summary, later.summary)
    return f"{len(ticks['t']) / np.ptp(ticks['t']):.0f} Hz; with a stiff elbow, compare says: {later.summary}"


def stop() -> str:
    """A wrong option; then Ctrl-C, and a hot servo, on a serial port."""
    refusal = finish(start("teleoperate", *bridge("sim://so101", "none.mcap"), "--robot.grip=3", *LEADER), 2)
    assert "the grip cannot be 3" in refusal and "Traceback" not in refusal, refusal[-4000:]
    with served_arm("stopping") as arm:
        for name, status in (("interrupted", 0), ("overheat", 3)):
            process = start("teleoperate", *bridge("stopping", f"{name}.mcap"), *LEADER)
            next(line for line in process.stdout if "leader is moving" in line)
            for _ in range(60):
                process.stdout.readline()  # It prints one a tick.
            if name == "interrupted":
                process.send_signal(signal.SIGINT)
            else:
                arm.inject("elbow_flex.temperature=68")
            output = finish(process, status)
            driven(f"{name}.mcap", name)
            assert "Traceback" not in output and not any(arm.truth().powered), output[-4000:]
    return output[output.rindex("robot-bridge:") :].splitlines()[0]


def record() -> str:
    """The stock follower starts a dataset on a serial port, and the plugin adds two episodes, with a 6 s pause."""
    dataset = ["--dataset.repo_id=check/wave", "--dataset.root=wave", *RECORDING, *LEADER]
    shared = ["--robot.id=arm", f"--robot.cameras={CAMERA}", *dataset]
    with served_arm("arm") as arm:
        finish(start("record", "--robot.type=so101_follower", "--robot.port=arm", *shared, "--dataset.num_episodes=1"))
        saves = arm.truth().eeprom_saves
        more = ["--resume=true", "--dataset.num_episodes=2", "--teleop.pause=6"]
        finish(start("record", *bridge("arm", "record.mcap"), *shared, *more))
        assert not any(arm.truth().powered) and arm.truth().eeprom_saves == saves
    assert json.loads(Path("wave/meta/info.json").read_text())["total_episodes"] == 3
    ticks = driven("record.mcap")
    paused = (ticks["t"] > ticks["t"][0] + 3) & (ticks["t"] < ticks["t"][0] + 6.5)
    assert paused.sum() > 50 and np.ptp(ticks["position"][paused], axis=0).max() < 0.01

    frames = read_frames(sorted(Path("wave").glob("data/*/*.parquet")), Path("wave"))
    offsets = []
    for episode in (0, 2):  # Degrees by which each joint reads above its action, once the arm has caught up.
        rows = np.flatnonzero(frames.episode == episode)[30:]
        offsets.append((frames.state[rows[4:]] - frames.action[rows[:-4]]).mean(axis=0))
    assert np.abs(offsets[0] - offsets[1]).max() < 2, offsets
    return f"readings follow actions as the stock follower's do, within {np.abs(offsets[0] - offsets[1]).max():.1f}°"


def replay() -> str:
    """The stock follower's episode, on sim://."""
    dataset = ["--dataset.repo_id=check/wave", "--dataset.root=wave", "--dataset.episode=0", "--play_sounds=false"]
    finish(start("replay", *bridge("sim://so101", "replay.mcap"), *dataset))
    frames = read_frames(sorted(Path("wave").glob("data/*/*.parquet")), Path("wave"))
    sent = read_recording("replay.mcap").calibration().to_lerobot(driven("replay.mcap")["goal"], "degrees")
    wanted = frames.action[frames.episode == 0][30:]
    assert np.median(np.abs(wanted[:, None] - sent).max(axis=2).min(axis=1)) < 0.01
    return f"{len(sent)} ticks"


def rollout() -> str:
    """An ACT policy that LeRobot trains for a moment on that dataset, on a serial port: to its end, and to Ctrl-C."""
    training = ["--dataset.repo_id=check/wave", "--dataset.root=wave", "--dataset.video_backend=pyav"]
    training += ["--output_dir=training", "--steps=5", "--batch_size=2", "--num_workers=0"]
    finish(start("train", *training, *SMALL_ACT, "--policy.push_to_hub=false"))
    with served_arm("rolling") as arm:
        options = ["--strategy.type=base", f"--policy.path={CHECKPOINT}", "--play_sounds=false"]
        options += [f"--robot.cameras={CAMERA}", "--robot.discover_packages_path=lerobot_checks.devices"]
        finish(start("rollout", *bridge("rolling", "rollout.mcap"), *options, "--duration=3"))
        assert not any(arm.truth().powered)
        process = start("rollout", *bridge("rolling", "cut-short.mcap"), *options, "--duration=0")
        next(line for line in process.stdout if "starting rollout" in line)
        time.sleep(2)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in finish(process) and not any(arm.truth().powered)
    driven("cut-short.mcap", "interrupted")
    ticks = driven("rollout.mcap")
    assert np.ptp(ticks["position"], axis=0).max() > 0.5
    return f"{len(ticks['t'])} ticks"


def two_arms() -> str:
    """The stock pair starts a dataset, and the plugin adds an episode, with one arm on sim://."""
    shared = ["--robot.id=pair", "--robot.left_arm_config.port=pair_left", f"--robot.cameras={CAMERA}"]
    shared += [f"--robot.right_arm_config.cameras={CAMERA.replace('front', 'wrist')}", *LEADER, "--teleop.arms=2"]
    shared += ["--dataset.repo_id=check/pair", "--dataset.root=pair", "--dataset.num_episodes=1", *RECORDING]
    with served_arm("pair_left") as left, served_arm("pair_right"):
        finish(start("record", "--robot.type=bi_so_follower", "--robot.right_arm_config.port=pair_right", *shared))
        ours = ["--robot.type=bridge", "--robot.right_arm_config.port=sim://so101", "--resume=true"]
        finish(start("record", *ours, *shared))
        assert not any(left.truth().powered)
    for side in ("left", "right"):
        assert np.ptp(driven(f"out/lerobot-{side}-1.mcap")["position"][:, 0]) > 0.9
    return f"{json.loads(Path('pair/meta/info.json').read_text())['total_frames']} frames"
