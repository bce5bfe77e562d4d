"""The `identify` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from robot_bridge.cli.log_options import Arm, Columns, Fps, Supply
from robot_bridge.cli.options import (
    AllowLeader,
    Calibration,
    Json,
    Loads,
    Logs,
    Overwrite,
    Port,
    RobotName,
    Seed,
    TableHeight,
    Units,
    Yes,
)
from robot_bridge.cli.terminal import confirmation, emit, progress_bar, table

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.api._identify import IdentifyResult
    from robot_bridge.profile.profile import Profile

COLUMNS = {
    "stiffness": ("stiffness\n\nN m/rad", 1, 1),
    "damping": ("damping\n\nNms/rad", 1, 2),
    "friction": ("friction\n\nN m", 1, 3),
    "armature": ("armature\n\nkg m²", 1, 4),
    "delay": ("delay\n\nms", 1000, 1),
    "torque_limit": ("torque\nlimit\nN m", 1, 2),
}
PROFILE_COLUMNS = COLUMNS | {"output_torque": ("can\nlift\nN m", 1, 2)}


def identify(
    port: Port = None,
    logs: Logs = None,
    robot: RobotName = None,
    out: Annotated[Path | None, Option(help="The folder to write. Default: a new one under ./out.")] = None,
    calibration: Calibration = None,
    payload: Annotated[float | None, Option(help="Kilograms on the wrist or trunk, such as a camera.")] = None,
    variant: Annotated[str | None, Option(help="The servo type, such as sts3215-7.4v or sts3215-12v.")] = None,
    loads: Loads = None,
    units: Units = None,
    columns: Columns = None,
    arm: Arm = None,
    supply: Supply = None,
    fps: Fps = None,
    exact_masses: Annotated[bool, Option("--exact-masses", help="Trust the model's link masses.")] = False,
    weight: Annotated[float | None, Option(help="With a walk: what the whole robot weighs, in kg.")] = None,
    previous: Annotated[Path | None, Option(help="An earlier profile, to point out joints that changed.")] = None,
    record_only: Annotated[bool, Option("--record-only", help="Record, and leave the fit for later.")] = False,
    repeat: Annotated[int, Option(help="Record this many times; their spread widens the ranges.")] = 1,
    policy: Annotated[Path | None, Option(help="Record with the servo settings that this policy needs.")] = None,
    contract: Annotated[Path | None, Option(help="Record with the servo settings in this contract.")] = None,
    table_height: TableHeight = 0.0,
    allow_leader: AllowLeader = False,
    seed: Seed = 0,
    yes: Yes = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Measure a robot, or fit its logs, and write its profile, MuJoCo model, ranges and report."""
    from robot_bridge import api

    with progress_bar() as progress:
        result = api.identify(
            port,
            logs=logs or None,
            out=out,
            robot=robot,
            calibration=calibration,
            payload=payload,
            variant=variant,
            loads=loads,
            units=units,
            columns=columns,
            arm=arm,
            supply=supply,
            fps=fps,
            overwrite=overwrite,
            exact_masses=exact_masses,
            weight=weight,
            previous=previous,
            record_only=record_only,
            repeat=repeat,
            policy=policy,
            contract=contract,
            table_height=table_height,
            allow_leader=allow_leader,
            seed=seed,
            confirm=confirmation(yes),
            progress=progress,
        )
    emit(result, as_json, _show)


def _show(out: "Console", result: "IdentifyResult") -> None:
    from robot_bridge.api._identify import STATES, fit_command

    if result.profile and result.folder:
        _show_profile(out, result.profile)
        out.print(f"Wrote profile.json, model.xml and ranges.json. The report: {result.folder / 'report.html'}")
        _show_uses(out, result.folder)
    else:
        out.print(f"Recorded. To fit it, here or elsewhere, run: {fit_command(result.recordings)}")
    if result.outcome:
        out.print(STATES[result.outcome])


def _show_uses(out: "Console", folder: Path) -> None:
    from robot_bridge.bus.hints import shell_command

    command = shell_command("export", folder / "profile.json", "--to", "mujoco")
    out.print("Which file to use:")
    out.print("  profile.json  To evaluate, compare and train. For your own MuJoCo loop, run:")
    out.print(f"                {command}", soft_wrap=True)
    out.print("                For a trainer, use --to playground, mjlab or isaaclab.")
    out.print("  model.xml     Where only an MJCF will do. It lacks the full law.")
    out.print("  ranges.json   To randomise model.xml, or to edit for export --ranges.")


def _show_profile(out: "Console", profile: "Profile") -> None:
    def cell(joint: str, parameter: str) -> str:
        _, factor, decimals = PROFILE_COLUMNS[parameter]
        estimate = profile.joints[joint][parameter].times(factor)
        mark = "*" if estimate.source == "prior" else ""
        return f"{estimate.value:.{decimals}f}{mark}\n±{(estimate.high - estimate.low) / 2:.{decimals}f}"

    rows = [
        (joint, *(cell(joint, parameter) for parameter in PROFILE_COLUMNS), f"{profile.seen_torque[joint]:.2f}")
        for joint in profile.joints
    ]
    out.print(table(["joint", *(heading for heading, _, _ in PROFILE_COLUMNS.values()), "seen\nload\nN m"], rows))
    priors = any("*" in text for row in rows for text in row[1:])
    out.print(f"Intervals are 90 %.{' A value with * is a prior: this motion did not set it.' if priors else ''}")
    for line in (*profile.provenance.notes, *profile.remarks):
        out.print(line)
    stock, law, mjcf = (profile.scores[name].rms_deg for name in ("stock", "law", "mjcf"))
    out.print(f"RMS error on held-out motion: stock model {stock:.2f}°, full law {law:.2f}°, model.xml {mjcf:.2f}°.")
