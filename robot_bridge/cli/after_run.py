"""What to type after `run`: from the emulator to a dry run, from that to a real one, and then to `compare`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from robot_bridge.cli.commands.compare import step_with_updated_profile
from robot_bridge.cli.next_step import NextStep, is_emulated, next_step

if TYPE_CHECKING:
    from robot_bridge.api._run import RunResult

DRY_RUN_SECONDS = 2
# An emulated robot's zeros would be wrong on a real one.
ONLY_FOR_THAT_RUN = "port", "calibration", "imu_calibration", "allow_leader", "view", "compare", "paused"


class RunRequest(NamedTuple):
    """What `run` was given. `options` has the rest that a further run should keep, which --yes never is."""

    policy: Path
    port: str | None
    robot: str | None
    calibration: Path | None
    profile: Path | None
    dry_run: bool
    options: Mapping[str, object]


def step_after_run(result: "RunResult", asked: RunRequest) -> NextStep:
    """A robot that is left holding comes before all else."""
    emulated = is_emulated(result.port)
    robot, profile = _robot_and_profile(result, asked)
    this_robot = {"port": asked.port, "robot": asked.robot, "calibration": asked.calibration}
    again = {**this_robot, "profile": asked.profile, **asked.options}
    if result.robot_state in ("holding", "unknown") and not emulated:
        return next_step("support the robot, and let it go limp", "release", port=result.port, robot=asked.robot)
    if result.stop_reason in ("fallen", "policy_fault"):
        kept = {name: asked.options[name] for name in ("contract", "rate", "terms", "command")}
        kept |= {"profile": profile} if profile else {"robot": robot}
        return next_step("see where it breaks", "evaluate", asked.policy, **kept)
    if result.stop_reason not in ("finished", "interrupted"):
        return next_step("check the robot", "doctor", **this_robot)
    if asked.dry_run:
        return next_step("if those angles look right, let it move", "run", asked.policy, **again)
    can_be_compared = asked.profile and result.recording and not (result.comparison or result.comparison_error)
    if can_be_compared:
        return next_step(
            "see whether it moved as simulation predicts",
            "compare",
            result.recording,
            profile=asked.profile,
            policy=None if result.earlier or asked.options["terms"] else asked.policy,
        )
    if result.comparison and result.comparison.profile:
        described = {name: asked.options[name] for name in ("contract", "rate", "terms", "command")}
        return step_with_updated_profile(result.comparison.profile, asked.policy, **described)
    if emulated:
        again |= dict.fromkeys(ONLY_FOR_THAT_RUN) | {"robot": robot, "profile": profile, "duration": DRY_RUN_SECONDS}
        return next_step("plug in the real robot, and see what it would do", "run", asked.policy, **again, dry_run=True)
    if result.comparison and result.comparison.verdict != "outside":
        return next_step("run it again", "run", asked.policy, **again)
    return next_step("measure the robot, for runs to be compared with", "identify", **this_robot)


def _robot_and_profile(result: "RunResult", asked: RunRequest) -> tuple[str, Path | None]:
    """The robot's name or TOML file, and its profile, either of which an emulator's URL may have given."""
    if not is_emulated(result.port):
        return asked.robot or result.robot, asked.profile
    from robot_bridge.emulator.url import parse_url

    robot, settings = parse_url(result.port)
    emulated = next((Path(setting.value) for setting in settings if setting.name == "profile"), None)
    return robot.source, asked.profile or emulated
