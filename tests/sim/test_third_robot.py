import re
from pathlib import Path

import numpy as np

from robot_bridge import api
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.logs.reader import read_recording

MANUAL = Path(__file__).parents[2] / "docs" / "adding-a-robot.md"


def test_the_manuals_robot_is_recorded_with_no_code(tmp_path):
    for name, text in re.findall(r"`(crane\.\w+)`:\n\n```\w+\n(.*?)```", MANUAL.read_text(), re.DOTALL):
        (tmp_path / name).write_text(text)
    emulator = Emulator.from_url(f"sim://{tmp_path / 'crane.toml'}?payload=0.05")
    result = api.record(emulator, out=tmp_path / "crane.mcap", payload=0.05)
    assert (result.stop_reason, result.outcome) == ("finished", "limp")
    assert emulator.truth().time < 180
    assert emulator.truth().table_hits <= 1  # As it comes down to rest.
    log = read_recording(result.path).log()
    assert log.robot.joint_names == ("slew", "boom", "jib")
    assert np.ptp(log.position, axis=0).min() > 1
