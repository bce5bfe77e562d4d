import json
import os
import signal
from pathlib import Path

# Test workers already fill the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from filelock import FileLock
from typer.testing import CliRunner

from robot_bridge.cli.app import app

# A shell starts background jobs with Ctrl-C ignored, and several tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    """The folder of other people's logs, models and policies."""
    folder = os.environ.get("ROBOT_BRIDGE_DATA")
    if not folder:
        pytest.skip("ROBOT_BRIDGE_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def cli():
    """Run a command in-process and check its exit status. With --json, the result's `.json` is the object."""

    def invoke(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(app, [str(a) for a in arguments], input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        if "--json" in arguments:
            result.json = json.loads(result.stdout)
        return result

    return invoke


@pytest.fixture(scope="session")
def demo_folder(cli, tmp_path_factory, worker_id):
    """What `demo` leaves, with its JSON as demo.json. All test workers share the one run, so do not write here."""
    root = tmp_path_factory.getbasetemp()
    folder = (root if worker_id == "master" else root.parent) / "demo"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            printed = cli("demo", "--out", folder, "--json").stdout
            (folder / "demo.json").write_text(printed)
    return folder
