"""The `audit` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Exit, Option

from robot_bridge.cli.next_step import next_step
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
    profile: Annotated[Path | None, Option(help="Also say where this measured robot lies outside the ranges.")] = None,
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
    samples: Annotated[int, Option(help="How many simulated robots to draw.")] = 200,
    seed: Seed = 0,
    python: Annotated[Path | None, Option(help="The Python that runs --function, such as one with JAX.")] = None,
    as_json: Json = False,
) -> None:
    """Check your training's randomisation and model for mistakes.

    It finds ranges that have no effect, break physics or miss your robot, and joints whose zeros are not the robot's.
    """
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
    if result.findings:
        given = {"ranges": ranges, "function": function, "profile": profile, "form": form, "python": python}
        then = next_step(
            "once you have mended those, check again", "audit", model=model, **given, samples=samples, seed=seed
        )
    else:
        then = next_step("train on it, and then see how to test the policy", "evaluate", "--help")
    emit(result, as_json, _show, then)
    if result.findings:
        raise Exit(BridgeError.exit_status)


def _show(out: "Console", result: "AuditResult") -> None:
    from robot_bridge.profile.profile import SERVO_MODELS

    for note in result.notes:
        out.print(note)
    for finding in result.findings:
        out.print(f"{finding.code}: {finding.message}")
    drawn = f"{result.samples} simulated robots with {SERVO_MODELS[result.form]}"
    out.print(f"Problems found in {drawn}: {len(result.findings) or 'none'}.")
