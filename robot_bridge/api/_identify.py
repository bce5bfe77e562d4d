"""`identify`: record the robot or read its logs, then fit them."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal, Unpack

from pydantic import BaseModel, SerializerFunctionWrapHandler, model_serializer

from robot_bridge.api._ports import PortLike, connect
from robot_bridge.bus.hints import shell_command
from robot_bridge.errors import BridgeError, InputError, SafetyError, require_seed
from robot_bridge.logs.config import LogConfig, LogOptions, with_log_options
from robot_bridge.logs.load import as_paths, load_logs, protect_inputs
from robot_bridge.logs.log import Log
from robot_bridge.motion.config import HEAVIEST_PAYLOAD, SafetyConfig
from robot_bridge.outputs import Content, results_folder, write_results
from robot_bridge.profile.profile import Profile, load_profile
from robot_bridge.profile.ranges import Ranges
from robot_bridge.profile.variants import find_variant
from robot_bridge.robot.connection import Connection
from robot_bridge.robot.description import Robot
from robot_bridge.runtime.safety.stops import Outcome
from robot_bridge.types import Confirm, Progress, StrPath, no_progress

if TYPE_CHECKING:
    from robot_bridge.api._record import RecordResult

LEAST_TICKS = 500  # Of a recording that is worth fitting. Leaving the rest pose takes about as many.

logger = logging.getLogger(__name__)

MOST_REPEATS = 10
RESULT_FILES = ("profile.json", "ranges.json", "model.xml", "report.html")
STATES = {
    Outcome.UNTOUCHED: "The robot was not moved.",
    Outcome.LIMP: "The robot is limp.",
    Outcome.HOLDING: "The robot is still powered, and holds its pose.",
    Outcome.UNKNOWN: "The robot may still be powered.",
}


class IdentifyResult(BaseModel):
    """What `identify` measured. As JSON it is the profile, or with no profile the recordings and the outcome.

    Attributes:
        profile: The fitted robot, with its scores and remarks. None with `record_only`, as are the next two.
        ranges: What to randomise in training.
        model_xml: The MJCF with the fitted servos.
        folder: Where the files are, or None if nothing was written.
        recordings: The files of the motion that was recorded now.
        outcome: How the robot was left. None if only logs were read.
    """

    profile: Profile | None = None
    ranges: Ranges | None = None
    model_xml: str | None = None
    folder: Path | None = None
    recordings: tuple[Path, ...] = ()
    outcome: Outcome | None = None

    @model_serializer(mode="wrap", when_used="json")
    def _as_json(self, fields_of: SerializerFunctionWrapHandler) -> object:
        fields = fields_of(self)
        return fields["profile"] or {name: fields[name] for name in ("recordings", "outcome")}


@dataclass(frozen=True)
class FitConfig:
    """What a fit takes as known. The attributes are `identify`'s arguments."""

    payload: float | None = None
    variant: str | None = None
    exact_masses: bool = False
    previous: Profile | None = None
    weight: float | None = None

    def __post_init__(self) -> None:
        if self.payload is not None and not 0 <= self.payload <= HEAVIEST_PAYLOAD:
            raise InputError(f"a payload of {self.payload:g} kg is not possible.\nGive `payload` in kg: 0.04 for 40 g.")
        if self.weight is not None and not 0 < self.weight < math.inf:
            raise InputError(f"a weight of {self.weight:g} kg is not possible.\nGive `weight` in kg, such as 2.1.")
        if self.variant:
            find_variant(self.variant)


def identify(
    port: PortLike = None,
    *,
    logs: StrPath | Iterable[StrPath] | None = None,
    log_config: LogConfig | None = None,
    out: StrPath | Literal[False] | None = None,
    overwrite: bool = False,
    payload: float | None = None,
    variant: str | None = None,
    exact_masses: bool = False,
    weight: float | None = None,
    previous: StrPath | Profile | None = None,
    record_only: bool = False,
    repeat: int = 1,
    policy: StrPath | None = None,
    contract: StrPath | None = None,
    safety: SafetyConfig | None = None,
    table_height: float | None = None,
    allow_leader: bool = False,
    seed: int = 0,
    confirm: Confirm | None = None,
    progress: Progress = no_progress,
    **log_options: Unpack[LogOptions],
) -> IdentifyResult:
    """Measure the robot on `port`, or fit the one that made `logs`, and write its profile, model, ranges and report.

    Args:
        port: A serial port or a `sim://` URL. By default, the one attached adapter.
        logs: Log files or folders to fit, in place of moving a robot. Recordings of `run`, such as walks, count too.
        log_config: What those do not say themselves. Its `robot`, `calibration` and `loads` serve a port too.
        out: The folder for the results. By default a new one under ./out; False writes nothing.
        overwrite: Replace earlier results there. This call's own inputs are never replaced.
        payload: What the robot carries at its payload site, in kg.
        variant: The servo type, such as `sts3215-7.4v`.
        exact_masses: Trust the model's link masses, which narrows the intervals.
        weight: What the whole robot weighed as it walked, in kg. It narrows the intervals of a walk's fit.
        previous: An earlier profile. Joints that have changed since are pointed out.
        record_only: Record, and leave the fit for later.
        repeat: How many times to record.
        policy: Record with the servo settings that this ONNX policy needs.
        contract: Or with those in this contract.
        safety: The limits of the motion. `payload` and `table_height` take the place of its own.
        table_height: The table's surface above the underside of an arm's base, in m.
        allow_leader: Drive an arm that looks like a kit's leader.
        seed: Of the motion.
        confirm: Asked before a real robot moves.
        progress: Called as the work goes on.
        **log_options: Fields of `LogConfig`, one by one.

    Raises:
        InputError: Nothing has moved, and nothing was written.
        SafetyError: The motion was stopped, or the robot is left powered after a failure. The message says its state.
        BridgeError: The motion is over and the robot limp, but its recording could not be fitted or the fit written.
    """
    reading = with_log_options(log_config, log_options)
    fitting = FitConfig(payload, variant, exact_masses, None if previous is None else load_profile(previous), weight)
    limits = safety or SafetyConfig()
    limits = limits if payload is None else replace(limits, payload=payload)
    limits = limits if table_height is None else replace(limits, table_height=table_height)
    require_seed(seed)
    if logs is None:
        _check_recording(reading, repeat, record_only and out is False, weight)
    elif port is not None or record_only or repeat > 1 or policy or contract:
        raise InputError(
            "`logs` fits what was already recorded.\nLeave out `port`, `record_only`, `repeat` and `policy`."
        )
    given = [] if logs is None else as_paths(logs)
    recordings = [f"recording-{n}.mcap" if n > 1 else "recording.mcap" for n in range(1, repeat + 1) if logs is None]
    names = [*recordings, *(() if record_only else RESULT_FILES)]
    if out not in (None, False):
        inputs = [None if isinstance(previous, Profile) else previous, policy, contract, *given]
        protect_inputs([Path(out, name) for name in names], inputs, reading)

    with _folder(out, names, overwrite) as folder:
        finish = partial(_fit, fitting, None if out is False else folder, overwrite, progress)
        if logs is not None:
            return finish(load_logs(given, reading, progress=progress))
        from robot_bridge.api._record import record  # Only now, since fitting logs needs no session.

        if fitting.previous:  # Another robot's is refused now, not after the motion.
            with nullcontext(port) if isinstance(port, Connection) else connect(port, reading.robot) as connection:
                _check_same_robot(fitting.previous, connection.robot)
        take = partial(
            record,
            port,
            robot=reading.robot,
            calibration=reading.calibration,
            variant=variant,
            policy=policy,
            contract=contract,
            load=reading.bench_loads.only() if reading.bench_loads else None,
            safety=limits,
            allow_leader=allow_leader,
            overwrite=overwrite,
            progress=progress,
        )
        done: list[RecordResult] = []
        with _stating_the_robots_state(done, is_kept=out is not False):
            _record(take, [folder / name for name in recordings], seed, confirm, done)
            paths = tuple(recorded.path for recorded in done)
            result = IdentifyResult(folder=folder)
            if not record_only:
                result = finish(load_logs(paths, robot=reading.robot, loads=reading.loads, progress=progress))
        return result.model_copy(update={"recordings": () if out is False else paths, "outcome": done[-1].outcome})


def fit_command(recordings: Iterable[Path]) -> str:
    """The shell command that fits `recordings`."""
    return shell_command("identify", *(word for path in recordings for word in ("--log", path)))


def _check_recording(reading: LogConfig, repeat: int, is_discarded: bool, weight: float | None) -> None:
    if weight:
        raise InputError("`weight` serves the fit of a walk, and none was given.\nGive one in `logs`, or leave it out.")
    if not 1 <= repeat <= MOST_REPEATS:
        raise InputError(f"`repeat` cannot be {repeat}.\nGive a number from 1 to {MOST_REPEATS}.")
    if is_discarded:
        raise InputError("with `record_only` and no files, the robot would move for nothing.\nGive `out` a folder.")
    if for_logs := [name for name in ("units", "columns", "arm", "supply", "fps") if getattr(reading, name)]:
        raise InputError(
            f"`{for_logs[0]}` describes another tool's log, and none was given.\nGive `logs`, or leave it out."
        )


@contextmanager
def _folder(out: StrPath | Literal[False] | None, names: Sequence[str], overwrite: bool) -> Iterator[Path]:
    """The results' folder, or else one that lasts only as long as a recording is needed."""
    place = TemporaryDirectory() if out is False else results_folder(out, "identify", names, overwrite)
    with place as folder:
        yield Path(folder)


def _check_same_robot(previous: Profile, robot: Robot) -> None:
    if set(previous.joints) != set(robot.joint_names):
        raise InputError(f"the earlier profile is not of the {robot.title}.\nGive this robot's as `previous`.")


def _record(
    take: Callable[..., "RecordResult"],
    paths: Sequence[Path],
    seed: int,
    confirm: Confirm | None,
    done: list["RecordResult"],
) -> None:
    """Adds each recording to `done` as it ends, so that the robot's state is known whatever fails."""

    def confirm_all(what: str) -> bool:
        return confirm is None or confirm(what if len(paths) == 1 else f"{what}\nAll this happens {len(paths)} times.")

    for index, path in enumerate(paths):
        done.append(recorded := take(out=path, seed=seed + index, confirm=None if index else confirm_all))
        if recorded.stop_reason == "interrupted":
            logger.warning(recorded.message)
            raise KeyboardInterrupt
        if recorded.stop_reason != "finished":
            raise SafetyError(recorded.message)


@contextmanager
def _stating_the_robots_state(done: Sequence["RecordResult"], *, is_kept: bool) -> Iterator[None]:
    """Once the robot has moved, no failure may pass for one after which nothing did."""
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        if not done:
            raise
        state = STATES[done[-1].outcome]
        if is_kept and (kept := [recorded.path for recorded in done if recorded.ticks >= LEAST_TICKS]):
            state += f" What was recorded is kept. To fit it, run: {fit_command(kept)}"
        if isinstance(error, KeyboardInterrupt):
            logger.warning(state)
            raise
        is_safety = isinstance(error, SafetyError) or done[-1].outcome in (Outcome.HOLDING, Outcome.UNKNOWN)
        cause = error if isinstance(error, BridgeError) else f"the fit failed: {error!r}."
        raise (SafetyError if is_safety else BridgeError)(f"{cause}\n{state}") from error


def _fit(
    config: FitConfig, folder: Path | None, overwrite: bool, progress: Progress, logs: list[Log]
) -> IdentifyResult:
    if config.previous:
        _check_same_robot(config.previous, logs[0].robot)
    if config.payload is not None:
        logs = [replace(log, payload=config.payload) for log in logs]

    from robot_bridge.api._fitting import fit_and_score  # Only now, since a robot's computer may only record.

    fitted = fit_and_score(logs, config, progress)
    if folder:
        contents: tuple[Content, ...] = fitted.profile, fitted.ranges, fitted.model_xml, fitted.report()
        write_results({folder / name: content for name, content in zip(RESULT_FILES, contents, strict=True)}, overwrite)
    return IdentifyResult(profile=fitted.profile, ranges=fitted.ranges, model_xml=fitted.model_xml, folder=folder)
