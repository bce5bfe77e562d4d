"""The `export` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from robot_bridge.cli.options import Json, Overwrite
from robot_bridge.cli.terminal import emit, table

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.api._export import ExportResult

FORMS = {
    "law": "the full servo law",
    "mjcf": "MuJoCo 4, with actuator delay (default)",
    "portable": "MuJoCo 3 and MJX (--portable)",
    "stock": "stock values",
}


def export(
    profile: Annotated[Path, Argument(help="A profile.json from identify.")],
    to: Annotated[str, Option(help="mujoco (the full law, for your own loop), mjcf, playground, mjlab or isaaclab.")],
    model: Annotated[
        Path | None, Option(help="Your MJCF, which is left as it is; for a trainer, also a URDF. Default: ours.")
    ] = None,
    out: Annotated[Path | None, Option(help="The file to write. Default: a new one under out/.")] = None,
    ranges: Annotated[
        Path | None, Option(help="Ranges to train on, such as compare's. Default: the profile's.")
    ] = None,
    grip: Annotated[float | None, Option(help="The duty of a lasting grip, as in the contract. Default: 2 V.")] = None,
    portable: Annotated[bool, Option("--portable", help="Write MJCF for MuJoCo 3 and MJX, not MuJoCo 4.")] = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write a profile into your own MJCF, or into a file for your trainer."""
    from robot_bridge import api

    result = api.export(
        profile, to, model=model, out=out, ranges=ranges, grip=grip, portable=portable, overwrite=overwrite
    )
    emit(result, as_json, _show)


def _show(out: "Console", result: "ExportResult") -> None:
    if result.changes:
        cells = {
            (change.joint, change.parameter): f"{'none' if change.before is None else f'{change.before:.4g}'}"
            f" -> {change.after:.4g}"
            for change in result.changes
        }
        joints, parameters = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
        rows = [(joint, *(cells.get((joint, name), "same") for name in parameters)) for joint in joints]
        out.print(table(["joint", *parameters], rows))
    if result.replay_rms_deg:
        scores = [
            (
                FORMS.get(form, form),
                f"{error:.2f}°",
                f"{result.loses_deg[form]:+.2f}°" if form in result.loses_deg else "",
            )
            for form, error in result.replay_rms_deg.items()
        ]
        out.print(table(["form", "replay error (RMS)", "loses"], scores))
    else:
        out.print("The profile has no replay scores, so what each form loses is unknown.")
    how = f"for {FORMS[result.form]}" if result.to == "mjcf" else "whose first lines say how to use it"
    out.print(f"Wrote {result.out}, {how}.")
    if result.extra_delay:
        out.print(f"It cannot hold the loop's latency: delay the controls by {1000 * result.extra_delay:.3g} ms.")
