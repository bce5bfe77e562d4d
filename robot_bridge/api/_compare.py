"""`compare`: hold a real run against unseen simulated plants."""

from collections.abc import Callable
from pathlib import Path

from robot_bridge.compare.cover import covering
from robot_bridge.compare.goal_noise import covering_noise
from robot_bridge.compare.result import Comparison
from robot_bridge.compare.run import Run, run_of_logs, run_of_recording
from robot_bridge.compare.verdict import Diagnosis, diagnose, first_trial
from robot_bridge.compare.wording import comparison_of
from robot_bridge.errors import InputError
from robot_bridge.files import fresh_path, validated, write_document
from robot_bridge.logs.load import is_recording, load_logs
from robot_bridge.logs.reader import Recording, read_recording
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.loading import load_policy
from robot_bridge.policy.policy import Policy
from robot_bridge.profile.profile import Profile, load_profile
from robot_bridge.profile.ranges import Ranges, all_ranges, load_ranges
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.report.comparison import write_comparison
from robot_bridge.types import Progress, StrPath, no_progress

PLANTS = 24, 256
PROPOSED_RANGES = "proposed-ranges.json"


def compare(
    recording: StrPath,
    profile: StrPath | Profile,
    policy: StrPath | Policy | None = None,
    *,
    contract: StrPath | Contract | None = None,
    rate: float | None = None,
    ranges: StrPath | Ranges | None = None,
    loads: StrPath | None = None,
    calibration: StrPath | None = None,
    units: str | None = None,
    plants: int = 32,
    seed: int = 0,
    out: StrPath | None = None,
    progress: Progress = no_progress,
    notify: Callable[[str], None] = lambda message: None,
) -> Comparison:
    """Say whether `recording` is a run that `plants` draws from the profile's ranges, or from `ranges`, predict.

    Without `policy`, any importable log is compared by replay alone. The report, and any proposed ranges, go in `out`.
    """
    if not PLANTS[0] <= plants <= PLANTS[1]:
        raise InputError(f"cannot compare against {plants} plants.\nUse from {PLANTS[0]} to {PLANTS[1]}.")
    profile = load_profile(profile)
    robot = profile.description()
    ranges = load_ranges(ranges) if ranges else all_ranges(profile)
    if "law" not in ranges.forms:
        raise InputError("the ranges have no `law` form.\nUse the ranges.json that identify wrote.")
    if is_recording(Path(recording)):
        recorded = read_recording(recording, robot)
        run = run_of_recording(recorded, _policy(recorded, policy, contract, rate, notify) if policy else None)
    elif policy:
        raise InputError(
            f"{recording} is not a recording of `run`.\nLeave --policy out, to compare it by replay alone."
        )
    else:
        logs = load_logs(recording, robot=robot, loads=loads, calibration=calibration, units=units, progress=progress)
        run = run_of_logs(logs)
    return _compare(run, profile, ranges, plants, seed, Path(out) if out else fresh_path("compare"), progress)


def _compare(
    run: Run, profile: Profile, ranges: Ranges, plants: int, seed: int, out: Path, progress: Progress
) -> Comparison:
    trial = first_trial(run, profile, ranges.forms["law"], plants, seed, progress)
    progress("Simulating plants", 0.0)
    inside = all(metric.inside for metric in trial.metrics)
    progress("Simulating plants", 1.0)
    diagnosis = None if inside else diagnose(trial, progress)
    result = comparison_of(trial, diagnosis)
    if diagnosis:
        result.ranges = write_document(out / PROPOSED_RANGES, _proposal(ranges, diagnosis, trial.centre))
    result.report = write_comparison(out / "comparison.html", result, trial, diagnosis)
    return result


def _policy(
    recorded: Recording,
    policy: StrPath | Policy,
    contract: StrPath | Contract | None,
    rate: float | None,
    notify: Callable[[str], None],
) -> Policy:
    """The policy, by default under the contract that it ran with."""
    header = recorded.header
    if contract is None and header.contract:
        contract = validated(Contract, header.contract, recorded.path, "recording's contract")
    loaded = load_policy(policy, contract, rate=rate, robot=recorded.robot)
    if header.policy and Path(header.policy).name != loaded.name:
        notify(f"{recorded.path} was made by {header.policy}, and is compared with {loaded.name}.")
    return loaded


def _proposal(ranges: Ranges, diagnosis: Diagnosis, centre: RobotParams) -> Ranges:
    replay = diagnosis.after.replay
    noise = covering_noise(replay) if diagnosis.after.failed_check() is replay else 0.0
    return covering(ranges, [cause.to_cover for cause in diagnosis.causes], centre, noise)
