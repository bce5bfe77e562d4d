"""The `convert` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from robot_bridge.cli.next_step import next_step, real_dry_run
from robot_bridge.cli.options import Json, Overwrite
from robot_bridge.cli.terminal import emit

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.api._convert import ConvertResult


def convert(
    checkpoint: Annotated[Path, Argument(help="Its pretrained_model folder, or a training run's folder.")],
    out: Annotated[Path | None, Option(help="The ONNX file to write. Default: a new one under out/.")] = None,
    dataset: Annotated[Path | None, Option(help="The one it was trained on. Default: where LeRobot had it.")] = None,
    rate: Annotated[float | None, Option(help="The control rate in Hz. Default: the dataset's.")] = None,
    units: Annotated[
        Literal["deg", "percent", "rad"] | None,
        Option(help="Of its angles; percent is LeRobot's -100..100. Default: what its statistics show."),
    ] = None,
    robot: Annotated[str, Option(help="The robot that it was trained on: a name or a TOML file.")] = "so101",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Turn a LeRobot ACT checkpoint into one ONNX policy."""
    from robot_bridge import api

    result = api.convert(checkpoint, out=out, dataset=dataset, rate=rate, units=units, robot=robot, overwrite=overwrite)
    if result.contract.command_names or result.out is None:
        then = next_step("check what it observes and does", "inspect", result.out, robot=robot)
    else:  # It learned from the real scene, so a simulated one would say little about it.
        then = real_dry_run(result.out, result.contract.cameras, robot=robot)
    emit(result, as_json, _show, then)


def _show(out: "Console", result: "ConvertResult") -> None:
    contract = result.contract
    out.print(f"Wrote {result.out} ({len(result.onnx) / 1e6:.1f} MB) from {result.checkpoint}.")
    out.print(f"It runs at {contract.rate:g} Hz, in the units {contract.units}.")
    if contract.cameras:
        out.print(f"It looks through these cameras: {', '.join(contract.cameras)}. Give run a --camera for each.")
        out.print("If one had a rotation in LeRobot, give that too, as in --camera wrist=2,rotation=180.")
    if contract.command_names:
        out.print(f"It observes these outside values: {', '.join(contract.command_names)}. Give run each as --command.")
