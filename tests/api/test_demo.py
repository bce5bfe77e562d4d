import json

import numpy as np
import pytest

from robot_bridge.api._demo import RESULT_FILES
from robot_bridge.logs.reader import read_recording
from robot_bridge.logs.recording import Phase


def test_the_demo_finds_the_arm_and_leaves_a_policy_that_moves_any_arm(cli, demo_folder, tmp_path):
    result = json.loads((demo_folder / "demo.json").read_text())
    for name in ("profile.json", "model.xml", "ranges.json", "report.html", "recording.mcap", "policy.onnx"):
        assert (demo_folder / name).stat().st_size
    assert {path.name for path in demo_folder.iterdir()} <= {*RESULT_FILES, "demo.json"}
    for found in result["joints"].values():
        assert found["stiffness"]["value"] == pytest.approx(found["stiffness"]["true"], rel=0.2)
    assert result["rms_deg"] < result["stock_rms_deg"] / 4
    assert result["evaluation"]["verdict"] == "go"
    assert result["comparison"]["verdict"] == "inside"

    recording = tmp_path / "again.mcap"
    cli("run", demo_folder / "policy.onnx", "--port", "sim://so101", "--duration", 3, "--record", recording)
    signals = read_recording(recording).signals
    assert np.ptp(signals["position"][signals["phase"] == Phase.POLICY], axis=0).min() > 0.5

    assert "--overwrite" in cli("demo", "--out", demo_folder, status=2).stderr
