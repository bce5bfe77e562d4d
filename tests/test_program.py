import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from robot_bridge.report.flags import with_flags


def test_results_print_under_an_ascii_locale():
    ascii_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "robot_bridge", "doctor", "--port", "sim://so101?gripper.temperature=75"]
    text, as_json = (subprocess.run(c, capture_output=True, env=ascii_locale) for c in (command, [*command, "--json"]))
    assert "°C" in text.stdout.decode() and b"Traceback" not in text.stderr
    assert "overheat" in [finding["code"] for finding in json.loads(as_json.stdout)["findings"]]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_output_that_cannot_be_written_is_an_error_and_no_traceback():
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "robot_bridge", "udev"]
        ended = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert ended.returncode == 1 and "No space left" in ended.stderr and "Traceback" not in ended.stderr


def test_arguments_in_the_librarys_messages_become_flags():
    message = 'add `allow_table=True`, `units="rad"` or `record=False`, and give `robot` to `my_function`.'
    assert with_flags(message) == "add --allow-table, --units rad or --no-record, and give --robot to `my_function`."
