import pytest

from robot_bridge.emulator.emulator import Emulator


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Backups and calibrations go under ./out."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def emulated():
    """A robot that lasts through several commands."""
    return lambda url: Emulator.from_url(f"sim://{url}")
