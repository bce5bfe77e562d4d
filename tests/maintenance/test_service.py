import json
import shutil
import subprocess
from pathlib import Path

import pytest

from robot_bridge import api
from robot_bridge.maintenance import systemd_unit
from robot_bridge.robot.description import load_robot

GAIT = Path(__file__).parents[2] / "sim" / "open-duck-gait.onnx"


@pytest.fixture(autouse=True)
def calls(tmp_path, monkeypatch):
    """What would have been asked of systemd."""
    made = []

    def note(command, **options):
        made.append(" ".join(command))
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setattr(systemd_unit.subprocess, "run", note)
    monkeypatch.setattr(systemd_unit.shutil, "which", lambda program: program)
    return made


def test_one_command_installs_and_enables_the_unit(cli, calls, tmp_path):
    shutil.copy(GAIT, "100% $walk.onnx")
    offsets = dict.fromkeys(load_robot("open-duck").joint_names, 0.01)
    Path("duck_config.json").write_text(json.dumps({"joints_offsets": offsets}))
    cli("service", "100% $walk.onnx", "--install")
    unit = (tmp_path / ".config/systemd/user/robot-bridge.service").read_text()
    assert '100%% $$walk.onnx" "--gamepad" "--paused"' in unit and f"WorkingDirectory={tmp_path}\n" in unit
    assert calls[1:] == ["systemctl --user enable robot-bridge.service", "loginctl enable-linger"]
    assert "--overwrite" in cli("service", GAIT, "--install", status=2).stderr


def test_the_services_command_stands_the_duck_and_waits(cli, calls, monkeypatch):
    pytest.importorskip("pygame")
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    result = api.service(GAIT, "sim://open-duck", switch_to=[GAIT], install=True, folder="units")
    assert not calls and not result.enabled and result.installed.read_text() == result.unit
    ran = cli(*result.command[3:], "--duration", 0.2)
    assert "ran 0 ticks" in ran.stdout and "holding" in ran.stdout and "waits for one" in ran.stderr


def test_a_service_that_could_not_run_is_not_installed(cli, calls, tmp_path):
    assert "does not fit" in cli("service", GAIT, "--robot", "so101", "--install", status=2).stderr
    assert "no file" in cli("service", GAIT, "--listener", "face.py", "--install", status=2).stderr
    assert "duck_config.json does not exist" in cli("service", GAIT, "--install", status=2).stderr
    assert "gait.onnx" in cli("service", GAIT, "--calibration", GAIT, "--install", status=2).stderr
    assert not calls and not any(tmp_path.iterdir())
