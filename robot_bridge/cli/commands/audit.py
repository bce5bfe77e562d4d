"""The `audit` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Exit, Option

from robot_bridge.cli.options import Json, Seed
from robot_bridge.cli.terminal import emit, progress_bar
from robot_bridge.errors import BridgeError

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.api._audit import AuditResult


def audit(
    model: Annotated[Path, Option(help="The MJCF that you train on, with its floor.")],
    ranges: Annotated[
        Path | None, Option(help="A ranges.json, or a trainer file from export. It is only read.")
    ] = None,
    function: Annotated[
        str | None, Option(help="FILE.py or FILE.py:NAME with domain_randomize(model, rng). It is run.")
    ] = None,
    profile: Annotated[Path | None, Option(help="Also say where this measured robot lies outside the draws.")] = None,
    form: Annotated[
        Literal["full", "mjcf", "portable", "law"] | None,
        Option(
            "--servo-model",
            "--form",
            metavar="full|mjcf|portable",
            help="Which servo model the values are for: the full one, or plain actuators for MuJoCo 4 or 3. "
            "Default: what the MJCF suggests.",
        ),
    ] = None,
    samples: Annotated[int, Option(help="Draws to look at.")] = 200,
    seed: Seed = 0,
    python: Annotated[Path | None, Option(help="The Python that runs --function, such as one with JAX.")] = None,
    as_json: Json = False,
) -> None:
    """Find randomisation that has no effect, breaks physics or misses the robot, and a model with other zeros."""
    from robot_bridge import api

    with progress_bar() as progress:
        result = api.audit(
            model,
            ranges=ranges,
            function=function,
            profile=profile,
            form="law" if form == "full" else form,
            samples=samples,
            seed=seed,
            python=python,
            progress=progress,
        )
    emit(result, as_json, _show)
    if result.findings:
        raise Exit(BridgeError.exit_status)


def _show(out: "Console", result: "AuditResult") -> None:
    for finding in result.findings:
        out.print(f"{finding.code}: {finding.message}")
    out.print(f"Findings in {result.samples} draws, as the {result.form} form: {len(result.findings) or 'none'}.")
    for note in result.notes:
        out.print(note)
