"""`identify`: record the robot or read its logs, then fit them."""

import shlex
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import Field

from robot_bridge.api._ports import PortLike
from robot_bridge.api._record import RecordResult, record
from robot_bridge.errors import InputError, SafetyError
from robot_bridge.files import Document, fresh_path, make_folder
from robot_bridge.logs.bench_weights import read_loads
from robot_bridge.logs.load import load_logs
from robot_bridge.profile.parameters import WORLD_PARAMETERS
from robot_bridge.profile.profile import Profile, load_profile
from robot_bridge.profile.variants import find_variant
from robot_bridge.robot.description import Robot
from robot_bridge.types import Confirm, Progress, StrPath, no_progress

MOST_REPEATS = 10


class Identified(Profile):
    """The profile, and the folder that holds it with `model.xml`, `ranges.json` and `report.html`."""

    folder: Path = Field(exclude=True)

    @property
    def profile(self) -> Profile:
        return Profile(**{name: getattr(self, name) for name in Profile.model_fields})


class Recordings(Document):
    recordings: tuple[Path, ...]


def identify(
    port: PortLike = None,
    *,
    logs: StrPath | Iterable[StrPath] | None = None,
    out: StrPath | None = None,
    robot: StrPath | Robot | None = None,
    calibration: StrPath | None = None,
    payload: float | None = None,
    variant: str | None = None,
    loads: StrPath | None = None,
    units: str | None = None,
    exact_masses: bool = False,
    previous: StrPath | Profile | None = None,
    record_only: bool = False,
    repeat: int = 1,
    policy: StrPath | None = None,
    contract: StrPath | None = None,
    table_height: float = 0.0,
    seed: int = 0,
    confirm: Confirm | None = None,
    notify: Callable[[str], None] = lambda message: None,
    progress: Progress = no_progress,
) -> Identified | Recordings:
    """Identify the robot on `port`, or the one that made `logs`. With `record_only`, return the recordings unfitted.

    `payload` is kg at the robot's payload site. `policy` or `contract` gives the servo settings to record with.
    `exact_masses` trusts the model's link masses, which narrows the intervals. Joints that have changed since the
    `previous` profile are pointed out.
    """
    folder = Path(out) if out is not None else fresh_path("identify")
    _check(folder, payload, variant, repeat)
    earlier = load_profile(previous) if previous is not None else None
    if logs is None:
        take = partial(
            record,
            port,
            robot=robot,
            calibration=calibration,
            payload=payload or 0.0,
            variant=variant,
            policy=policy,
            contract=contract,
            load=read_loads(loads).only() if loads else None,
            table_height=table_height,
            notify=notify,
            progress=progress,
        )
        logs = _record(take, folder, repeat, seed, confirm, notify)
        if record_only:
            return Recordings(recordings=tuple(logs))
        calibration = None
    elif port is not None or record_only or repeat > 1 or policy or contract:
        raise InputError(
            "--log fits what was already recorded.\nLeave out --port, --record-only, --repeat and --policy."
        )

    read = load_logs(logs, robot=robot, loads=loads, calibration=calibration, units=units, progress=progress)
    if payload is not None:
        read = [replace(log, payload=payload) for log in read]
    if earlier and set(earlier.joints) != set(read[0].robot.joint_names):
        raise InputError(f"the earlier profile is not of the {read[0].robot.title}.\nGive --previous this robot's.")

    make_folder(folder)

    from robot_bridge.api._fitting import fit_and_write

    profile = fit_and_write(
        read, folder, variant=variant, exact_masses=exact_masses, previous=earlier, progress=progress
    )
    return Identified(**dict(profile), folder=folder)


def _check(folder: Path, payload: float | None, variant: str | None, repeat: int) -> None:
    if any(path.is_file() for path in (folder, *folder.parents)):
        raise InputError(f"{folder} cannot be a folder, since a file is in the way.\nGive --out another place.")
    if payload is not None and not 0 <= payload <= WORLD_PARAMETERS["payload"].highest:
        raise InputError(f"a payload of {payload:g} kg is not possible.\nGive --payload in kg, such as 0.04 for 40 g.")
    if not 1 <= repeat <= MOST_REPEATS:
        raise InputError(f"--repeat cannot be {repeat}.\nGive a number from 1 to {MOST_REPEATS}.")
    if variant:
        find_variant(variant)


def _record(
    take: Callable[..., RecordResult],
    folder: Path,
    repeat: int,
    seed: int,
    confirm: Confirm | None,
    notify: Callable[[str], None],
) -> list[Path]:
    paths = [folder / ("recording.mcap" if n == 1 else f"recording-{n}.mcap") for n in range(1, repeat + 1)]
    if taken := [path for path in paths if path.exists()]:
        raise InputError(f"{taken[0]} exists already.\nGive --out another folder, or fit that recording with --log.")

    def confirm_all(what: str) -> bool:
        return confirm is None or confirm(what if repeat == 1 else f"{what}\nAll this happens {repeat} times.")

    for index, path in enumerate(paths):
        recorded = take(out=path, seed=seed + index, confirm=None if index else confirm_all)
        if recorded.stop_reason != "finished":
            kept = f"What was recorded is kept. To fit it, run: robot-bridge identify --log {shlex.quote(str(folder))}"
            if recorded.stop_reason == "interrupted":
                notify(f"{recorded.message}\n{kept}")
                raise KeyboardInterrupt
            raise SafetyError(f"{recorded.message}\n{kept}")
    return paths
