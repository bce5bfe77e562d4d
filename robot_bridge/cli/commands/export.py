"""The `export` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from robot_bridge.cli.next_step import NextStep, next_step
from robot_bridge.cli.options import Json, Overwrite
from robot_bridge.cli.terminal import emit, table

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.api._export import ExportResult

EXPORTED_BY = {"law": "--to mujoco, or a trainer", "mjcf": "--to mjcf", "portable": "--to mjcf --portable"}


def export(
    profile: Annotated[Path, Argument(help="A profile.json from identify.")],
    to: Annotated[
        str, Option(help="mujoco (the full servo model, for your loop), mjcf, playground, mjlab or isaaclab.")
    ],
    model: Annotated[
        Path | None, Option(help="Your MJCF, which is left as it is; for a trainer, also a URDF. Default: ours.")
    ] = None,
    out: Annotated[Path | None, Option(help="The file to write. Default: a new one under out/.")] = None,
    ranges: Annotated[
        Path | None, Option(help="Ranges to train on, such as compare's. Default: the profile's.")
    ] = None,
    grip: Annotated[
        float | None,
        Option(help="The share of full power with which a jaw holds, as in the contract. Default: 2 V's worth."),
    ] = None,
    portable: Annotated[bool, Option("--portable", help="Write MJCF for MuJoCo 3 and MJX, not MuJoCo 4.")] = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write a profile into your own MJCF, or into a file for your trainer."""
    from robot_bridge import api

    result = api.export(
        profile, to, model=model, out=out, ranges=ranges, grip=grip, portable=portable, overwrite=overwrite
    )
    emit(result, as_json, _show, _next_step(result, profile, model, ranges))


def _next_step(result: "ExportResult", profile: Path, model: Path | None, ranges: Path | None) -> NextStep:
    from robot_bridge.profile.profile import load_profile

    assert result.out is not None
    purpose, written = "check it for mistakes before you train on it", Path(result.out)
    if result.to == "mjcf":
        ranges = ranges or profile.with_name("ranges.json")
        if ranges.is_file():
            return next_step(purpose, "audit", model=written, ranges=ranges, profile=profile)
    elif model is None or model.suffix.casefold() != ".urdf":
        model = model or load_profile(profile).description().mjcf
        return next_step(purpose, "audit", model=model, ranges=written, profile=profile)
    return next_step("train on it, and then see how to test the policy", "evaluate", "--help")


def _show(out: "Console", result: "ExportResult") -> None:
    from robot_bridge.profile.profile import SERVO_MODELS

    if result.changes:
        _show_changes(out, result)
    if result.replay_rms_deg:
        names = [*SERVO_MODELS.items(), ("stock", "the stock model")]
        losses = {form: f"{loss:+.2f}°" for form, loss in result.loses_deg.items()}
        scores = [
            (name, f"{result.replay_rms_deg[form]:.2f}°", losses.get(form, ""), EXPORTED_BY.get(form, ""))
            for form, name in names
            if form in result.replay_rms_deg
        ]
        out.print("The replay error is how far a simulation strays from your robot's logged motion.")
        out.print(table(["servo model", "replay error", "worse by", "exported by"], scores))
    else:
        out.print("The profile has no replay errors, so it is unknown how close each servo model comes.")
    how = "" if result.to == "mjcf" else " Its first lines say how to use it."
    out.print(f"Wrote {result.out}, with {SERVO_MODELS[result.form]}.{how}")
    if result.form == "mjcf":
        out.print("It needs MuJoCo 4. For MuJoCo 3 or MJX, add --portable.")
    if result.extra_delay:
        out.print(f"It cannot hold the loop's latency: delay the controls by {1000 * result.extra_delay:.3g} ms.")


def _show_changes(out: "Console", result: "ExportResult") -> None:
    cells = {
        (
            change.joint,
            change.parameter,
        ): f"{change.after:.4g}\n({'none' if change.before is None else f'{change.before:.4g}'})"
        for change in result.changes
    }
    joints, parameters = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    rows = [(joint, *(cells.get((joint, name), "same") for name in parameters)) for joint in joints]
    out.print("Each new value stands above the one that it replaces.")
    out.print(table(["joint", *parameters], rows))
