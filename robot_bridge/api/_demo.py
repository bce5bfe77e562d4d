"""`demo`: the whole flow on an emulated robot."""

from pathlib import Path

from pydantic import BaseModel

from robot_bridge.api._compare import compare
from robot_bridge.api._evaluate import EvaluateResult, evaluate
from robot_bridge.api._identify import identify
from robot_bridge.api._run import RunResult, run
from robot_bridge.api._tune import TuneResult, tune
from robot_bridge.compare.result import CompareResult
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.errors import InputError, SafetyError
from robot_bridge.files import fresh_path, read_bytes, shipped, write_atomically
from robot_bridge.profile.parameters import CORE_PARAMETERS
from robot_bridge.profile.profile import Estimate, Profile
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.robot.description import load_robot
from robot_bridge.types import Progress, StrPath, no_progress

RUN_SECONDS = 5.0
GAIT = "sim", "open-duck-gait.onnx"
FORWARD = {"vx": 0.15}


class Finding(Estimate):
    """What `identify` found for one parameter of one joint, and what the emulator really has."""

    true: float


class Demo(BaseModel):
    port: str
    out: Path
    profile: Path
    report: Path
    policy: Path
    joints: dict[str, dict[str, Finding]]
    stock_rms_deg: float
    rms_deg: float
    tuning: TuneResult | None  # Null for the Duck, whose gait ships ready.
    run: RunResult
    evaluation: EvaluateResult
    comparison: CompareResult


def demo(
    robot: str = "so101",
    *,
    out: StrPath | None = None,
    seed: int = 1,
    progress: Progress = no_progress,
) -> Demo:
    """Identify the emulated unit that `seed` draws, make a policy for it, run that, evaluate it and compare the run."""
    description = load_robot(robot)
    folder = Path(out) if out else fresh_path("demo")
    policy, recording, profile = folder / "policy.onnx", folder / "run.mcap", folder / "profile.json"
    if taken := [path for path in (policy, recording, profile) if path.exists()]:
        raise InputError(f"{taken[0]} exists already.\nGive --out another folder.")
    walks = description.kind == "legged"
    if walks and description.name != "open-duck":
        raise InputError(f"there is no gait for the {description.title}.\nUse an arm, or --robot open-duck.")
    port, commands = f"sim://{description.source}?seed={seed}", FORWARD if walks else {}

    def stage(number: int, what: str) -> Progress:
        return lambda part, done: progress(f"{number}/5 {what}: {part.lower()}", done)

    emulator = Emulator.from_url(f"{port}&stand=1" if walks else port)
    gait = shipped(*GAIT) if walks else None
    found = identify(emulator, out=folder, policy=gait, progress=stage(1, "identify")).profile
    assert found is not None
    tuning = None
    if gait:
        write_atomically(policy, read_bytes(gait))
    else:
        tuning = tune(profile, plants=2, out=folder, progress=stage(2, "tune"))
    ran = run(policy, port, command=commands, duration=RUN_SECONDS, record=recording, progress=stage(3, "run"))
    if ran.exit_status:
        raise SafetyError(ran.message)
    return Demo(
        port=port,
        out=folder,
        profile=profile,
        report=folder / "report.html",
        policy=policy,
        joints=_findings(found, emulator.params),
        stock_rms_deg=found.scores["stock"].rms_deg,
        rms_deg=found.scores["law"].rms_deg,
        tuning=tuning,
        run=ran,
        evaluation=evaluate(policy, profile=profile, commands=commands, out=folder, progress=stage(4, "evaluate")),
        comparison=compare(recording, profile, policy, out=folder, progress=stage(5, "compare")),
    )


def _findings(found: Profile, truth: RobotParams) -> dict[str, dict[str, Finding]]:
    return {
        joint: {name: Finding(**dict(estimates[name]), true=truth.value(name, joint)) for name in CORE_PARAMETERS}
        for joint, estimates in found.joints.items()
    }
