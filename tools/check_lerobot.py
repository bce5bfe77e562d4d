"""Checks the LeRobot plugin and `convert` against the real LeRobot. It needs no hardware and no network.

    pip install ./lerobot_plugin 'lerobot[core-scripts,feetech,training]'
    python tools/check_lerobot.py [CHECK ...]

`replay`, `rollout` and `convert` use what the checks before them leave. To run one alone, keep a `--folder`.
`--write-test-data` has LeRobot write the small checkpoints in tests/checkpoints/data afresh.
"""

import argparse
import contextlib
import tempfile
from pathlib import Path

from lerobot_checks import commands, conversion

CHECKS = [commands.teleoperate, commands.stop, commands.record, commands.replay, commands.rollout]
CHECKS += [commands.two_arms, conversion.convert]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="*", choices=[check.__name__ for check in CHECKS], help="default: all")
    parser.add_argument("--folder", type=Path, help="where to work; default: a temporary one")
    parser.add_argument("--write-test-data", action="store_true")
    options = parser.parse_args()
    if options.write_test_data:
        conversion.write_test_data(Path(__file__).parents[1] / "tests" / "checkpoints" / "data")
        return
    if options.folder:
        options.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(options.folder or scratch):
        for check in CHECKS:
            if check.__name__ in options.checks or not options.checks:
                print(f"{check.__name__}: passed; {check()}", flush=True)


if __name__ == "__main__":
    main()
