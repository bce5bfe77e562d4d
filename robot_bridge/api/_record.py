"""The half of `identify` that moves the robot. It needs neither SciPy nor Numba."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from pydantic import BaseModel

from robot_bridge.api._ports import PortLike, connect
from robot_bridge.errors import InputError, require_seed
from robot_bridge.identify.excitation.plan import tick_rate
from robot_bridge.identify.excitation.preparation import announcement, check_bench_load, duty_estimate, known_variant
from robot_bridge.identify.excitation.routine import Routine
from robot_bridge.logs.log import PendulumLoad
from robot_bridge.motion.config import MAX_SPEED, SafetyConfig, SafetyOptions, with_options
from robot_bridge.outputs import require_free
from robot_bridge.profile.profile import MeasuredZero
from robot_bridge.profile.variants import find_variant
from robot_bridge.robot.description import Robot
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.runtime.config import SessionConfig
from robot_bridge.runtime.consent import require_consent_to_move
from robot_bridge.runtime.recording import recorded
from robot_bridge.runtime.safety.stops import Outcome, Reason, Stop
from robot_bridge.runtime.session import Session
from robot_bridge.types import Confirm, Progress, StrPath, no_progress

PLANNING = "Planning the motion"


class RecordResult(BaseModel):
    """How a recording ended. One that stopped early holds everything up to the stop, and can be fitted.

    Attributes:
        path: The recording.
        robot: A built-in robot's name, or the path of its description.
        stop_reason: Why the motion ended.
        message: What ended it and what to do. Empty if it finished.
        outcome: The state that the servos were found in afterwards.
        ticks: The rows that were recorded. With none, there is no file.
        zeros: By joint, those that an arm's first leans showed. The fit narrows them with the rest of the motion.
    """

    path: Path
    robot: str
    stop_reason: Reason
    message: str
    outcome: Outcome
    ticks: int
    zeros: dict[str, MeasuredZero] = {}


def record(
    port: PortLike = None,
    *,
    out: StrPath,
    overwrite: bool = False,
    robot: StrPath | Robot | None = None,
    calibration: StrPath | None = None,
    imu_calibration: StrPath | None = None,
    allow_leader: bool = False,
    variant: str | None = None,
    settings: Sequence[ServoSettings] | None = None,
    policy: StrPath | None = None,
    contract: StrPath | None = None,
    load: PendulumLoad | None = None,
    seed: int = 0,
    safety: SafetyConfig | None = None,
    confirm: Confirm | None = None,
    progress: Progress = no_progress,
    **limits: Unpack[SafetyOptions],
) -> RecordResult:
    """Take a robot through the identification motion, and record it.

    A refusal raises, and leaves no file. Once the motors are on nothing else raises, not even Ctrl-C: the result says
    why it ended, and in what state the robot is.

    Args:
        port: A serial port, a `sim://` address or an emulator. By default, the one adapter that is attached.
        out: The MCAP file to write.
        overwrite: Whether a file at `out` may be replaced.
        robot: A built-in robot's name or a description. By default it is recognised by its servos.
        calibration: A calibration file. By default an arm's own, and a Duck's in the home folder.
        imu_calibration: The Duck's imu_calib_data.pkl.
        allow_leader: Whether to drive an arm that looks like a kit's leader.
        variant: The servo type. By default, what the servos say, if they do.
        settings: Each servo's gains and limits. By default those of `policy` or `contract`, or else the description's.
        policy: A policy whose servo settings to record with.
        contract: Likewise, a contract.
        load: What a pendulum bench swings.
        seed: Changes the signals, but not the poses around which they are played.
        safety: The table's height and the payload. The motion never touches the table, and needs full speed.
        confirm: Asks the owner of a real robot before it moves.
        progress: Hears the stage, and the share of it that is done.
        limits: Fields of `safety`, one by one, such as `payload` in kg.
    """
    safety = replace(with_options(safety, limits), allow_table=False)
    _check_options(variant, load, seed, safety)
    _check_output(out, overwrite, inputs=(calibration, imu_calibration, policy, contract))
    with connect(port, robot) as connection:
        robot = connection.robot
        check_bench_load(connection, load)
        config = SessionConfig(
            rate=tick_rate(robot),
            safety=safety,
            settings=settings or _policy_settings(robot, policy, contract),
            calibration=calibration,
            imu_calibration=imu_calibration,
            allow_leader=allow_leader,
            wide=True,
        )
        session = Session(connection, config)
        variant = variant or known_variant(connection)
        try:
            with recorded(session, out, overwrite, purpose="identify", variant=variant, load=load):
                progress(PLANNING, 0.0)
                routine = Routine(session, duty_estimate(session, variant, load), seed)
                progress(PLANNING, 1.0)
                require_consent_to_move(connection, confirm, announcement(session, routine), session.voltage)
                routine.play(progress)
        except (Exception, KeyboardInterrupt) as error:
            if not session.end.was_armed:
                raise
            if session.reason is Reason.REFUSED and not (session.recorder and session.recorder.rows):
                # Any other kind of error would tell the caller that nothing has moved.
                raise Stop(Reason.REFUSED, session.message) from error
    return _result(session, routine, Path(out))


def _check_options(variant: str | None, load: PendulumLoad | None, seed: int, safety: SafetyConfig) -> None:
    if load and not (0 < load.inertia < math.inf and 0 <= load.gravity_torque < math.inf):
        raise InputError(f"the bench cannot carry {load}.\nGive a positive inertia (kg m²) and gravity torque (N m).")
    if safety.max_speed < MAX_SPEED:
        raise InputError("the motion measures the servos' top speed, so it cannot be slowed.\nLeave out `max_speed`.")
    require_seed(seed)
    if variant:
        find_variant(variant)


def _check_output(out: StrPath, overwrite: bool, inputs: Sequence[object]) -> None:
    require_free([out], overwrite)
    if any(isinstance(path, str | Path) and Path(path).resolve() == Path(out).resolve() for path in inputs):
        raise InputError(f"{out} is an input of this recording.\nGive `out` another name.")


def _policy_settings(
    robot: Robot, policy: StrPath | None, contract: StrPath | None
) -> tuple[ServoSettings, ...] | None:
    if policy is None and contract is None:
        return None
    from robot_bridge.policy.controller import Controller  # Only now, since these load onnxruntime.
    from robot_bridge.policy.loading import load_contract, load_policy

    loaded = load_contract(str(contract), robot) if policy is None else load_policy(policy, contract, robot=robot)
    return Controller(loaded, robot).settings


def _result(session: Session, routine: Routine, path: Path) -> RecordResult:
    return RecordResult(
        path=path,
        robot=session.robot.source,
        stop_reason=session.reason or Reason.FINISHED,
        message=session.message,
        outcome=session.outcome,
        ticks=session.recorder.rows if session.recorder else 0,
        zeros=routine.zeros,
    )
