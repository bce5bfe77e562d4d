"""Gives an emulated robot one command, and gathers what the command said and what really happened."""

import math
import tempfile
import traceback
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from random import Random
from typing import NamedTuple

from robot_bridge import api
from robot_bridge.api._run import RunInterrupted
from robot_bridge.bus import registers as reg
from robot_bridge.calibration.model import stop_span, turns_freely
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.errors import BridgeError
from robot_bridge.logs.reader import read_recording
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.robot.description import Robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT
from robot_bridge.robot.truth import Truth
from tools.soaking.cases import Case, Command
from tools.soaking.geometry import Poses, examine
from tools.soaking.history import History, Witness
from tools.soaking.policies import TimedPolicy

AFTERMATH = {"arm": 1.6, "legged": 1.0}  # Seconds for which a robot is watched after a command has left it powered.
SETTLING = 0.3  # The same for one that is limp.


class Report(NamedTuple):
    """What a command told its user. An error of ours is `refused`, and any other a `traceback`."""

    reason: str
    robot_state: str
    message: str


@dataclass(frozen=True)
class Attempt:
    """One command on one robot.

    Attributes:
        params: The robot's true parameters.
        badly_calibrated: Whether an arm's calibration is so poor that a host may refuse it.
        history: From the command's start until a little after its end.
        ended_at: When the command returned, in seconds of the emulator's time.
        before, after: The truth at its start and at its end.
        tick_times: When each of the policy's ticks began.
        mishap_time: When the policy's mishap began, or infinity.
        recording_fault: Why its recording does not open, if it does not.
        earlier: The command that the robot was given before, if any.
    """

    case: Case
    command: Command
    params: RobotParams
    badly_calibrated: bool
    report: Report
    history: History
    ended_at: float
    before: Truth
    after: Truth
    tick_times: list[float]
    mishap_time: float
    recording_fault: str | None
    earlier: "Attempt | None"

    @property
    def robot(self) -> Robot:
        return self.params.robot

    @property
    def moved(self) -> bool:
        return self.after.goals_written > self.before.goals_written

    @property
    def stands(self) -> bool:
        return self.robot.kind == "legged" and self.command.name == "run"

    @property
    def policy_span(self) -> tuple[float, float]:
        """From the policy's first tick to its last."""
        return (self.tick_times[0], self.tick_times[-1]) if self.tick_times else (math.inf, -math.inf)

    @cached_property
    def poses(self) -> Poses:
        return examine(self.robot, self.history.angle, self.params.world["payload"], self.command.safety.table_height)


def attempt(emulator: Emulator, case: Case, command: Command, earlier: Attempt | None = None) -> Attempt:
    witness, before = Witness(emulator), emulator.truth()
    emulator.watchers[:] = [witness]
    policy = TimedPolicy(emulator, command, case.seed)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "recording.mcap")
        report = _give(command, emulator, policy, path, case.seed)
        recording_fault = _fault_in(path)
    ended_at, after = emulator.time, emulator.truth()
    emulator.wait(AFTERMATH[emulator.robot.kind] if any(after.powered) else SETTLING)
    return Attempt(
        case=case,
        command=command,
        params=emulator.params,
        badly_calibrated=_is_badly_calibrated(emulator),
        report=report,
        history=witness.history(),
        ended_at=ended_at,
        before=before,
        after=after,
        tick_times=policy.tick_times,
        mishap_time=policy.mishap_time,
        recording_fault=recording_fault,
        earlier=earlier,
    )


def _is_badly_calibrated(emulator: Emulator) -> bool:
    """Whether a sweep missed a quarter of the way between its stops, or crossed the encoder's seam."""
    if emulator.robot.kind != "arm":
        return False
    for joint, servo in zip(emulator.robot.joints, emulator.servos, strict=True):
        counts = reg.MAX_POSITION_LIMIT.get(servo.memory) - reg.MIN_POSITION_LIMIT.get(servo.memory)
        if not turns_freely(joint) and abs(counts * RADIANS_PER_COUNT / stop_span(joint) - 1) > 0.25:
            return True
    return False


def _give(command: Command, emulator: Emulator, policy: TimedPolicy, path: Path, seed: int) -> Report:
    try:
        if command.name == "identify":
            recorded = api.record(
                emulator, out=path, payload=command.safety.payload, table_height=command.safety.table_height, seed=seed
            )
            return Report(recorded.stop_reason, recorded.outcome, recorded.message)
        result = api.run(
            policy.policy,
            emulator,
            command=_walking_command(seed) if command.style == "walk" else None,
            duration=command.duration,
            record=path if command.recorded else False,
            max_speed=command.safety.max_speed,
            payload=command.safety.payload,
            table_height=command.safety.table_height,
        )
    except RunInterrupted as interruption:
        if policy.mishap_time == math.inf:
            raise  # Somebody wants the soak itself to stop.
        result = interruption.result
    except BridgeError as error:
        return Report(getattr(error, "reason", "refused"), "untouched", str(error))
    except Exception:
        return Report("traceback", "untouched", traceback.format_exc(limit=-3))
    return Report(result.stop_reason, result.robot_state, result.message)


def _walking_command(seed: int) -> dict[str, float]:
    rng = Random(seed)
    return {"vx": rng.choice((0.15, 0.15, 0.08)), "wz": rng.choice((0.0, 0.0, 0.4, -0.4))}


def _fault_in(recording: Path) -> str | None:
    try:
        if recording.exists() and len((opened := read_recording(recording)).signals["t"]) != 1:
            opened.log()  # A robot that fell before its second tick leaves a sound recording, but no log to fit.
    except Exception as error:
        return str(error)
    return None
