"""The `run` command."""

import math
import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer
from typer import Option

from robot_bridge.cli.after_run import RunRequest, step_after_run
from robot_bridge.cli.options import (
    AllowLeader,
    AllowTable,
    Calibration,
    Json,
    MaxSpeed,
    Overwrite,
    Port,
    RobotName,
    TableHeight,
    Terms,
    Yes,
)
from robot_bridge.cli.terminal import CLEAR_LINE, confirmation, emit, notify, progress_bar, table
from robot_bridge.errors import BridgeError, InputError

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.api._run import RunResult
    from robot_bridge.runtime.status import LiveStatus


def run(
    policy: Annotated[Path, typer.Argument(help="The ONNX file, or a trainer's run folder.")],
    port: Port = None,
    contract: Annotated[str | None, Option(help="A contract file or a built-in's name. Default: the policy's.")] = None,
    rate: Annotated[float | None, Option(help="The control rate in Hz, if the contract lacks it.")] = None,
    robot: RobotName = None,
    calibration: Calibration = None,
    imu_calibration: Annotated[Path | None, Option(help="The Duck's imu_calib_data.pkl.")] = None,
    command: Annotated[list[str] | None, Option(help="Such as vx=0.15 or goal=0.2,0,0.1. Repeatable.")] = None,
    cameras: Annotated[
        list[str] | None, Option("--camera", help="Such as front=0 or wrist=clip.mp4. Repeatable.")
    ] = None,
    terms: Terms = None,
    keyboard: Annotated[bool, Option("--keyboard", help="Steer from this terminal.")] = False,
    gamepad: Annotated[bool, Option("--gamepad", help="Steer with a gamepad.")] = False,
    paused: Annotated[bool, Option("--paused", help="Start paused, for the keyboard or gamepad to go on.")] = False,
    switch_to: Annotated[
        list[Path] | None, Option(help="Another policy, for the keyboard or gamepad to switch to. Repeatable.")
    ] = None,
    listener: Annotated[
        Path | None, Option(help="A Python file that defines LISTENER, for eyes or sounds. It is run.")
    ] = None,
    duration: Annotated[float | None, Option(help="Seconds. Default: until Ctrl-C, or 10 in simulation.")] = None,
    record: Annotated[Path | None, Option(help="The recording. Default: a new .mcap under ./out.")] = None,
    no_record: Annotated[bool, Option("--no-record", help="Keep no recording.")] = False,
    record_frames: Annotated[bool, Option("--record-frames", help="Keep the cameras' frames in it too.")] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show where it would send the joints, and move nothing.")
    ] = False,
    view: Annotated[bool, Option("--view", help="Open MuJoCo's viewer.")] = False,
    max_speed: MaxSpeed = None,
    table_height: TableHeight = 0.0,
    allow_table: AllowTable = False,
    payload: Annotated[float, Option(help="Kilograms on the arm's wrist, such as a camera.")] = 0.0,
    grip: Annotated[
        float | None,
        Option(help="The share of full power with which a jaw holds, up to 0.22. Default: the contract's."),
    ] = None,
    patience: Annotated[float | None, Option(help="Seconds after which a policy counts as hung. Default: 1.")] = None,
    compare: Annotated[bool, Option("--compare", help="Afterwards, compare the run with --profile.")] = False,
    profile: Annotated[Path | None, Option(help="The robot's profile.json, for its zeros and for --compare.")] = None,
    allow_leader: AllowLeader = False,
    overwrite: Overwrite = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Run an ONNX policy on a robot, inside the safety rules."""
    from robot_bridge import api
    from robot_bridge.api._run import RunInterrupted
    from robot_bridge.camera.sources import parse_cameras
    from robot_bridge.motion.config import MAX_SPEED
    from robot_bridge.policy.commands import parse_commands

    if keyboard and gamepad:
        raise InputError("only one thing can steer.\nChoose --keyboard or --gamepad.")
    if record and no_record:
        raise InputError("--record and --no-record contradict each other.\nChoose one.")
    terminals = [stream for stream in (sys.stdout, sys.stderr) if stream.isatty()]
    live = sys.stderr in terminals
    try:
        with progress_bar() as progress:
            result = api.run(
                policy,
                port,
                contract=contract,
                rate=rate,
                robot=robot,
                calibration=calibration,
                imu_calibration=imu_calibration,
                command=parse_commands(command or ()),
                steer="keyboard" if keyboard else "gamepad" if gamepad else None,
                paused=paused,
                switch_to=switch_to or (),
                listener=listener,
                cameras=parse_cameras(cameras or ()),
                terms=terms,
                duration=duration,
                record_frames=record_frames,
                record=record or not no_record,
                dry_run=dry_run,
                view=view,
                max_speed=MAX_SPEED if max_speed is None else max_speed,
                table_height=table_height,
                allow_table=allow_table,
                payload=payload,
                grip=grip,
                patience=patience,
                profile=profile,
                compare=compare,
                allow_leader=allow_leader,
                overwrite=overwrite,
                watch=_show_status if live else None,
                progress=progress,
                confirm=confirmation(yes),
            )
    except RunInterrupted as interruption:
        result = interruption.result
    _end_status_line(terminals)
    policy_options = {
        "contract": contract, "rate": rate, "command": command, "cameras": cameras, "terms": terms,
        "keyboard": keyboard, "gamepad": gamepad, "paused": paused, "switch_to": switch_to, "listener": listener,
        "duration": duration, "no_record": no_record, "record_frames": record_frames, "view": view,
        "max_speed": max_speed, "table_height": table_height, "allow_table": allow_table, "payload": payload,
        "grip": grip, "patience": patience, "compare": compare, "allow_leader": allow_leader,
        "imu_calibration": imu_calibration,
    }  # fmt: skip
    then = step_after_run(result, RunRequest(policy, port, robot, calibration, profile, dry_run, policy_options))
    try:
        emit(result, as_json, _show_dry_run if dry_run else show, None if result.message else then)
    except BridgeError as error:  # The status must still say how the robot stopped.
        notify(f"error: {error}\nThe robot is {result.robot_state}.")
        raise typer.Exit(result.exit_status or error.exit_status) from None
    finally:
        if result.message:
            notify(f"stopped: {result.message}\n\n{then}")
    raise typer.Exit(result.exit_status)


def _show_status(status: "LiveStatus") -> None:
    """One plain line. A table that Rich redraws would hold the interpreter for milliseconds of a tick."""
    errors = f"{sum(status.bus_errors.values())} bus errors"
    if status.bus_errors:
        errors += f" (most: {max(status.bus_errors, key=status.bus_errors.__getitem__)})"
    parts = [
        f"{status.stage} {status.elapsed:.1f} s",
        f"{status.rate:.1f} Hz",
        f"{status.late_ticks} late",
        errors,
        f"{status.voltage:.1f} V",
        f"{status.temperature:.0f} °C",
        *(f"{name}={value:.2f}" for name, value in status.commands.items() if value),
    ]
    line = "  ".join(parts)[: shutil.get_terminal_size().columns - 1]
    print(CLEAR_LINE + line, end="", file=sys.stderr, flush=True)


def _end_status_line(terminals: list[TextIO]) -> None:
    """Streams that closed during the run are sent nowhere, so that the JSON and the exit status still come out."""
    try:
        print(CLEAR_LINE if sys.stderr in terminals else "\n", end="", file=sys.stderr, flush=True)
    except OSError:
        with Path(os.devnull).open("w") as nowhere:
            for stream in (sys.stderr, *terminals):
                os.dup2(nowhere.fileno(), stream.fileno())


def show(console: "Console", result: "RunResult") -> None:
    """Print a run's result for a person."""
    for earlier in result.earlier:
        recording = f" Recording: {earlier.recording}" if earlier.recording else ""
        console.print(f"Earlier, {earlier.policy} ran {earlier.ticks} ticks ({earlier.stop_reason}).{recording}")
    console.print(
        f"{result.policy} ran {result.ticks} ticks in {result.duration_s:.1f} s on {result.port}: "
        f"{result.late_ticks} late, {sum(result.bus_errors.values())} bus errors."
    )
    if result.guarded_ticks:
        console.print(f"On {result.guarded_ticks} ticks the target was kept from the table or the arm itself.")
    if result.fell or abs(result.distance_m or 0) + abs(result.lateral_m or 0) > 0.01:
        console.print(
            f"It went {result.distance_m or 0:.2f} m forward and {result.lateral_m or 0:.2f} m left, turned "
            f"{math.degrees(result.turned_rad or 0):.0f}°, and {'fell' if result.fell else 'stayed up'}."
        )
    is_known = result.robot_state != "unknown"
    console.print(f"The robot is {result.robot_state}." if is_known else "The robot may be holding or limp.")
    if result.recording:
        console.print(f"Recording: {result.recording}")
    if result.comparison:
        from robot_bridge.cli.commands.compare import show as show_comparison

        show_comparison(console, result.comparison)
    if result.comparison_error:
        console.print(f"The run could not be compared: {result.comparison_error}")


def _show_dry_run(console: "Console", result: "RunResult") -> None:
    rows = [
        (name, *("" if angle is None else f"{math.degrees(angle):.1f}°" for angle in (j.position, j.start, j.target)))
        for name, j in result.joints.items()
    ]
    console.print(table(("joint", "is at", "would first ease to", "and at the end be sent to"), rows))
    show(console, result)
