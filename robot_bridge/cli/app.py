"""The `robot-bridge` program."""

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
    app(prog_name="robot-bridge")
