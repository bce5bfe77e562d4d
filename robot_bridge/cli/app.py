"""The `robot-bridge` program."""

import os
import pkgutil
from importlib import import_module

import typer

from robot_bridge.cli import commands
from robot_bridge.cli.terminal import reporting_errors

app = typer.Typer(
    help="Measure a Feetech STS3215 robot, match MuJoCo to it, and run ONNX policies on it safely.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@app.callback()
def _group() -> None:
    pass


for name in (module.name for module in pkgutil.iter_modules(commands.__path__)):
    app.command()(reporting_errors(getattr(import_module(f"{commands.__name__}.{name}"), name)))


def main() -> None:
    # Our matrices are small, so BLAS threads would only spin and take time from the control loop.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    app(prog_name="robot-bridge")
