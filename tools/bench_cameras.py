"""Late ticks of a slow camera policy in real time, on `emulate`'s port with a 640 × 480 video for each camera.

The rows are `policy`; `frames`, which also records the frames; and `idle`, a policy that needs no time and no camera,
which shows what this computer's other work alone makes late.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import robot_bridge
from robot_bridge.logs.reader import read_recording
from robot_bridge.logs.recording import Phase
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.policy import Policy
from robot_bridge.robot.description import load_robot

RATE = 30
ROWS = ["idle", "policy", "frames"]


def write_video(path: Path, seconds: float) -> Path:
    scene = cv2.resize(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8), (640, 480))
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), RATE, (640, 480))
    for frame in range(round((seconds + 2) * RATE)):
        writer.write(np.roll(scene, frame, axis=1))
    writer.release()
    return path


def measure(title: str, policy: Policy, port: Path, **options: object) -> None:
    result = robot_bridge.run(policy, port, record=port.with_name("run.mcap"), overwrite=True, **options)
    signals = read_recording(result.recording).signals
    step = np.abs(np.diff(signals["goal"][signals["phase"] == Phase.POLICY], axis=0)).max()
    print(
        f"{title}: {result.stop_reason}, {result.rate_hz:.2f} Hz, {result.late_ticks} of {result.ticks} ticks late, "
        f"99 % within {result.lateness_p99_ms} ms, largest step {np.degrees(step):.1f}°, "
        f"{result.recording.stat().st_size / 1e6:.1f} MB",
        *(warning for warning in result.warnings if "ticks" in warning),
    )


def main(path: str, seconds: float, rows: list[str]) -> None:
    logging.disable(logging.WARNING)
    policy = robot_bridge.load_policy(path)
    started = time.thread_time()
    wall = Controller(policy, load_robot("so101")).network_seconds
    print(f"A chunk takes {wall:.2f} s, and {time.thread_time() - started:.2f} s of CPU.")
    still = Contract(rate=RATE, observations=[{"kind": "tick"}], action={"mode": "offset", "joints": [0]})
    with tempfile.TemporaryDirectory() as folder:
        port = Path(folder, "port")
        cameras = dict.fromkeys(policy.contract.cameras, write_video(Path(folder, "video.avi"), seconds))
        command = [sys.executable, "-m", "robot_bridge", "emulate", "so101", "--link", str(port)]
        # In a session of its own, Linux does not count its time against the policy's. Real servos need none.
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, **quiet, start_new_session=True) as emulator:
            try:
                while not port.exists() and emulator.poll() is None:
                    time.sleep(0.1)
                for row in rows:
                    if row == "idle":
                        measure(row, Policy(still, np.zeros_like), port, duration=seconds)
                    else:
                        measure(row, policy, port, duration=seconds, cameras=cameras, record_frames=row == "frames")
            finally:
                emulator.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", help="an ONNX file")
    parser.add_argument("seconds", nargs="?", type=float, default=60.0, help="of each row; default: 60")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    options = parser.parse_args()
    main(options.policy, options.seconds, options.rows)
