"""The `robot-bridge` program."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

import robot_bridge
from robot_bridge.cli.flags import learn_flags
from robot_bridge.cli.terminal import PAGE_WIDTH, reporting_errors

COMMANDS = (
    "demo", "identify", "replay", "run", "inspect", "train", "evaluate", "compare", "tune", "export", "audit",
    "describe", "convert", "doctor", "setup", "calibrate", "calibrate_imu", "release", "udev", "service",
    "hardware_check", "emulate",
)  # fmt: skip

app = typer.Typer(
    help="Measure a Feetech STS3215 robot, match MuJoCo to it, and run ONNX policies on it safely.",
    epilog="To see it all work, with no hardware: robot-bridge demo",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": PAGE_WIDTH},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"robot-bridge {robot_bridge.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


for name in COMMANDS:
    command = getattr(import_module(f"robot_bridge.cli.commands.{name}"), name)
    learn_flags(command)
    app.command(short_help=command.__doc__.splitlines()[0])(reporting_errors(command))


def main() -> None:
    """Run the command line."""
    # Our matrices are small, so BLAS threads would only spin and take time from the control loop.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing the simulator makes many lasting objects, and no garbage. `run` sets a threshold of its own as it arms.
    gc.set_threshold(1_000_000 if sys.argv[1:2] == ["run"] else 50_000)
    atexit.register(gc.freeze)  # Looking through them for garbage on the way out would take 0.3 s.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Results hold degree signs and users' names, whatever the locale.
    app(prog_name="robot-bridge")
