"""The half of `identify` that moves the robot. It needs neither MuJoCo, SciPy nor Numba."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from robot_bridge.api._ports import PortLike, connect
from robot_bridge.bus import registers as reg
from robot_bridge.errors import InputError, require_seed
from robot_bridge.files import validated
from robot_bridge.identify.excitation.duty import DutyEstimate
from robot_bridge.identify.excitation.plan import Plan, make_plan, tick_rate
from robot_bridge.identify.excitation.playing import play
from robot_bridge.identify.excitation.stand import Stand
from robot_bridge.logs.log import PendulumLoad
from robot_bridge.motion.guard import Guard
from robot_bridge.policy.builtin import BUILT_IN, built_in
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.formats.files import read_draft
from robot_bridge.profile.variants import find_variant, usual_variant
from robot_bridge.robot.connection import Connection
from robot_bridge.robot.description import Robot
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.runtime.recording import recorded
from robot_bridge.runtime.safety.parking import Outcome
from robot_bridge.runtime.safety.stops import Reason, Stop
from robot_bridge.runtime.session import Session
from robot_bridge.types import Confirm, Progress, StrPath, no_progress

PREPARATION = {
    "arm": "Clamp its base, empty the gripper, and keep people and things out of its reach on every side.",
    "legged": "It must hang on a firm stand, with room for its legs and head to swing.",
    "bench": "Clamp the bench, and leave room for the weight to swing above level on both sides.",
}


class RecordResult(BaseModel):
    """A recording that stopped early holds everything up to the stop, and can be fitted."""

    path: Path
    robot: str
    stop_reason: Reason
    message: str
    outcome: Outcome
    ticks: int


def record(
    port: PortLike = None,
    *,
    out: StrPath,
    robot: StrPath | Robot | None = None,
    calibration: StrPath | None = None,
    imu_calibration: StrPath | None = None,
    payload: float = 0.0,
    variant: str | None = None,
    settings: Sequence[ServoSettings] | None = None,
    policy: StrPath | None = None,
    contract: StrPath | None = None,
    load: PendulumLoad | None = None,
    table_height: float = 0.0,
    seed: int = 0,
    confirm: Confirm | None = None,
    notify: Callable[[str], None] = lambda message: None,
    progress: Progress = no_progress,
) -> RecordResult:
    """Take the robot through the identification motion, and write it to the new MCAP file `out`.

    `payload` is kg at the robot's payload site, and `load` a bench's weight. The servos take `settings`, or else those
    of `policy` or `contract`, or else the description's. A refusal raises, and leaves no file. Once the motion has
    begun, a stop or Ctrl-C does not raise: see `stop_reason`.
    """
    _check_options(variant, load, seed)
    with connect(port, robot) as connection:
        robot = connection.robot
        _check_load(connection, load)
        session = Session(
            connection,
            rate=tick_rate(robot),
            settings=settings or _policy_settings(robot, policy, contract),
            calibration=calibration,
            imu_calibration=imu_calibration,
            table_height=table_height,
            payload=payload,
            wide=True,
            notify=notify,
        )
        variant = variant or _likely_variant(session)
        duty = DutyEstimate(robot, session.settings, variant, session.voltage, payload, load)
        try:
            with recorded(session, out, purpose="identify", variant=variant, load=load):
                stand = Stand(session) if robot.kind == "legged" else None
                plan = _plan(session, duty, seed, progress)
                if confirm and not connection.virtual and not confirm(_announcement(session, plan)):
                    raise InputError("cancelled, so nothing was done.")
                play(plan, session, stand, progress)
        except (Stop, KeyboardInterrupt):
            if not (session.recorder and session.recorder.rows):
                raise
    return _result(session)


def _check_options(variant: str | None, load: PendulumLoad | None, seed: int) -> None:
    if load and not (0 < load.inertia < math.inf and 0 <= load.gravity_torque < math.inf):
        raise InputError(f"the bench cannot carry {load}.\nGive a positive inertia (kg m²) and gravity torque (N m).")
    require_seed(seed)
    if variant:
        find_variant(variant)


def _check_load(connection: Connection, load: PendulumLoad | None) -> None:
    robot = connection.robot
    if load and (robot.kind != "bench" or len(robot.joints) > 1):
        raise InputError(f"the {robot.title} is not a pendulum bench.\nState what it carries as a payload instead.")
    if not load and robot.source == "pendulum" and not connection.simulation:
        raise InputError("the bench's weight sets the scale of every torque.\nGive it in a CSV file with --loads.")


def _policy_settings(
    robot: Robot, policy: StrPath | None, contract: StrPath | None
) -> tuple[ServoSettings, ...] | None:
    if policy is None and contract is None:
        return None
    from robot_bridge.policy.controller import Controller  # Only now, since these load onnxruntime.
    from robot_bridge.policy.loading import load_policy
    from robot_bridge.policy.policy import Policy

    if policy is not None:
        return Controller(load_policy(policy, contract, robot=robot), robot).settings
    name = str(contract)
    alone = built_in(name) if name in BUILT_IN else validated(Contract, read_draft(Path(name)).parts, name, "contract")
    return Controller(Policy(alone, network=np.zeros_like, source=name), robot).settings  # Which checks that it fits.


def _likely_variant(session: Session) -> str:
    robot = session.robot
    models = session.connection.driver.read_all(robot.ids, reg.MODEL_NUMBER)
    if all(reg.MODELS.get(model) == "STS3250" for model in models):
        return "sts3250"
    return usual_variant(robot.variant, session.voltage)


def _plan(session: Session, duty: DutyEstimate, seed: int, progress: Progress) -> Plan:
    progress("Planning the motion", 0.0)
    guard = session.guard or Guard(session.robot, voltage=session.voltage, settings=session.settings)
    plan = make_plan(guard, duty, session.limits, session.state.position, seed)
    progress("Planning the motion", 1.0)
    return plan


def _announcement(session: Session, plan: Plan) -> str:
    robot, payload = session.robot, session.payload
    lines = [
        f"The {robot.title} on {session.connection.name} ({session.voltage:.1f} V) will move every joint for "
        f"{plan.seconds:.0f} s, at times at full speed, and then return to rest. Ctrl-C stops it safely.",
        PREPARATION[robot.kind],
    ]
    if robot.payload_site:
        carried = f"{1000 * payload:.0f} g" if payload else "nothing, not even a camera"
        lines.append(f"It is taken to carry {carried}. If that is wrong, so are the results: give --payload in kg.")
    return "\n".join(lines)


def _result(session: Session) -> RecordResult:
    reason, message, recorder = session.reason or Reason.FINISHED, session.message, session.recorder
    assert recorder is not None
    if recorder.error and reason is Reason.FINISHED:
        reason, message = Reason.RECORDING, f"{recorder.error}.\nFree some space, or record elsewhere."
    return RecordResult(
        path=recorder.path,
        robot=session.robot.source,
        stop_reason=reason,
        message=message,
        outcome=session.outcome,
        ticks=recorder.rows,
    )
