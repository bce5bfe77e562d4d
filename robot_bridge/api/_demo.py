"""`demo`: the whole flow on an emulated robot."""

from pathlib import Path

from pydantic import BaseModel, Field

from robot_bridge.api._compare import compare
from robot_bridge.api._evaluate import EvaluateResult, evaluate
from robot_bridge.api._identify import identify
from robot_bridge.api._run import RunResult, run
from robot_bridge.api._tune import TuneResult, tune
from robot_bridge.compare.result import CompareResult
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.errors import InputError, SafetyError, require_seed
from robot_bridge.files import read_bytes, shipped
from robot_bridge.outputs import results_folder, write_results
from robot_bridge.profile.parameters import CORE_PARAMETERS
from robot_bridge.profile.profile import Estimate, Profile
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.robot.description import Robot, load_robot
from robot_bridge.types import Progress, StrPath, no_progress

RUN_SECONDS = 5.0
GAIT = "sim", "open-duck-gait.onnx"
FORWARD = {"vx": 0.15}
RESULT_FILES = (
    "recording.mcap", "profile.json", "ranges.json", "model.xml", "report.html",
    "policy.onnx", "tuning.json", "tuning.html", "run.mcap",
    "evaluation.json", "evaluation.csv", "evaluation.html", "comparison.html", "proposed-ranges.json",
    "updated-profile.json",
)  # fmt: skip


class CheckedEstimate(Estimate):
    """What `identify` found for one parameter of one joint, and what the emulator really has."""

    true: float


class DemoResult(BaseModel):
    """What each of the demo's five steps came to."""

    port: str = Field(description="The emulated robot's")
    out: Path = Field(description="The folder that holds every file")
    profile: Path = Field(description="The profile.json that `identify` wrote")
    report: Path = Field(description="Its report.html")
    policy: Path = Field(description="The ONNX file that was run")
    joints: dict[str, dict[str, CheckedEstimate]] = Field(description="By joint, and then by parameter")
    stock_rms_deg: float = Field(description="The stock model's error on motion that the fit did not see")
    rms_deg: float = Field(description="The full servo model's")
    tuning: TuneResult | None = Field(description="None for the Duck, whose gait ships ready")
    run: RunResult = Field(description="Of that policy on the emulated robot")
    evaluation: EvaluateResult = Field(description="Of the policy on simulated robots like it")
    comparison: CompareResult = Field(description="Of the run against those")


def demo(
    robot: str = "so101",
    *,
    out: StrPath | None = None,
    overwrite: bool = False,
    seed: int = 1,
    progress: Progress = no_progress,
) -> DemoResult:
    """Identify an emulated robot, make a policy for it, run that, evaluate it and compare the run.

    Args:
        robot: so101, open-duck or pendulum.
        out: The folder to write. By default, a new one under ./out.
        overwrite: Whether to replace an earlier demo's files.
        seed: Which emulated robot to draw.
        progress: Is told how far each step has come.
    """
    require_seed(seed)
    description = load_robot(robot)
    if description.kind == "legged" and description.name != "open-duck":
        raise InputError(f'there is no gait for the {description.title}.\nUse an arm, or `robot="open-duck"`.')
    with results_folder(out, "demo", RESULT_FILES, overwrite) as folder:
        # Each step writes a set of its own, and none may stand beside those of an earlier demo.
        write_results(dict.fromkeys(folder / name for name in RESULT_FILES), overwrite)
        return _five_steps(description, folder, seed, progress)


def _five_steps(robot: Robot, folder: Path, seed: int, progress: Progress) -> DemoResult:
    def step(number: int, what: str) -> Progress:
        return lambda part, done: progress(f"{number}/5 {what}: {part.lower()}", done)

    policy, recording, profile = folder / "policy.onnx", folder / "run.mcap", folder / "profile.json"
    gait = shipped(*GAIT) if robot.kind == "legged" else None
    port, commands = f"sim://{robot.source}?seed={seed}", FORWARD if gait else {}
    emulator = Emulator.from_url(f"{port}&stand=1" if gait else port)
    found = identify(emulator, out=folder, policy=gait, progress=step(1, "identify")).profile
    assert found is not None
    tuning = None
    if gait:
        write_results({policy: read_bytes(gait)})
    else:
        tuning = tune(profile, plants=2, out=folder, progress=step(2, "tune"))
    ran = run(policy, port, command=commands, duration=RUN_SECONDS, record=recording, progress=step(3, "run"))
    if ran.exit_status:
        raise SafetyError(ran.message)
    return DemoResult(
        port=port,
        out=folder,
        profile=profile,
        report=folder / "report.html",
        policy=policy,
        joints=_checked_estimates(found, emulator.params),
        stock_rms_deg=found.scores["stock"].rms_deg,
        rms_deg=found.scores["law"].rms_deg,
        tuning=tuning,
        run=ran,
        evaluation=evaluate(policy, profile=profile, commands=commands, out=folder, progress=step(4, "evaluate")),
        comparison=compare(recording, profile, policy, out=folder, progress=step(5, "compare")),
    )


def _checked_estimates(found: Profile, truth: RobotParams) -> dict[str, dict[str, CheckedEstimate]]:
    return {
        joint: {name: CheckedEstimate(**dict(own[name]), true=truth.value(name, joint)) for name in CORE_PARAMETERS}
        for joint, own in found.joints.items()
    }
