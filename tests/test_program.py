import json
import os
import subprocess
import sys


def test_results_print_under_an_ascii_locale():
    ascii_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "robot_bridge", "doctor", "--port", "sim://so101?gripper.temperature=75"]
    text, as_json = (subprocess.run(c, capture_output=True, env=ascii_locale) for c in (command, [*command, "--json"]))
    assert "°C" in text.stdout.decode() and b"Traceback" not in text.stderr
    assert "overheat" in [finding["code"] for finding in json.loads(as_json.stdout)["findings"]]
