"""The `identify` command."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from robot_bridge.cli.log_options import Arm, Columns, Fps, Supply
from robot_bridge.cli.next_step import NextStep, is_emulated, next_step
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
    "damping": ("damping\n\nN m s/rad", 1, 2),
    "friction": ("friction\n\nN m", 1, 3),
    "armature": ("armature\n\nkg m²", 1, 4),
    "delay": ("delay\n\nms", 1000, 1),
    "torque_limit": ("torque\nlimit\nN m", 1, 2),
}
PROFILE_COLUMNS = COLUMNS | {"output_torque": ("output\ntorque\nN m", 1, 2)}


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
    for_the_fit = {
        "robot": robot, "payload": payload, "variant": variant, "loads": loads, "exact_masses": exact_masses,
        "previous": previous, "out": result.folder, "overwrite": overwrite,
    }  # fmt: skip
    emit(result, as_json, _show, _next_step(result, port, for_the_fit))


def _next_step(result: "IdentifyResult", port: str | None, for_the_fit: Mapping[str, object]) -> NextStep:
    if result.outcome in ("holding", "unknown") and not is_emulated(port) and result.profile:
        return next_step("support the robot, and let it go limp", "release", port=port, robot=for_the_fit["robot"])
    if result.profile is None or result.folder is None:
        return next_step(
            "work out its values, on a laptop if this is a small Pi",
            "identify",
            logs=list(result.recordings),
            **for_the_fit,
        )
    profile = result.folder / "profile.json"
    return next_step("get these servos into your own training", "export", profile, to="mujoco")


def _show(out: "Console", result: "IdentifyResult") -> None:
    from robot_bridge.api._identify import STATES

    if result.profile and result.folder:
        _show_profile(out, result.profile)
        out.print(f"Wrote profile.json, model.xml and ranges.json. The report: {result.folder / 'report.html'}")
        _show_uses(out)
        out.print(f"\n{_answer(result.profile)}")
    else:
        out.print("Recorded.")
    if result.outcome:
        out.print(STATES[result.outcome])


def _show_uses(out: "Console") -> None:
    out.print("Which file to use:")
    out.print("  profile.json  For evaluate, compare, train and tune, and for export to your own trainer:")
    out.print("                --to mujoco, playground, mjlab or isaaclab.")
    out.print("  model.xml     Where only an MJCF will do. It has plain MuJoCo actuators, not the full servo model.")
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
    out.print("Under each value is its 90% interval.")
    out.print("Output torque is the most that a joint can lift, and seen load the most that it lifted here.")
    if priors:
        out.print("A value with * is a typical one: this motion could not measure it.")
    for line in (*profile.provenance.notes, *profile.remarks):
        out.print(line)


def _answer(profile: "Profile") -> str:
    stock, law, mjcf = (profile.scores[name].rms_deg for name in ("stock", "law", "mjcf"))
    return (
        f"Replay error, on motion that the fit did not see: {law:.2f}° with the full servo model, "
        f"{mjcf:.2f}° with model.xml, and {stock:.2f}° with the stock model."
    )
