"""What `doctor` reports, and how servos are named in it."""

from collections.abc import Iterable

from pydantic import BaseModel, Field

from robot_bridge.bus.hints import shell_command
from robot_bridge.robot.description import Robot


class Problem(BaseModel):
    """One of `doctor`'s findings."""

    servo: int | None = Field(description="Its ID, or null for the bus or the computer")
    code: str = Field(description="The kind of fault, as docs/troubleshooting.md lists them")
    message: str = Field(description="The cause, then on a new line the cure")


def command_on(port: str, robot: Robot | None, name: str, *arguments: object) -> str:
    """A shell command for the robot on `port`, which may not be known."""
    return robot.command(name, *arguments, port=port) if robot else shell_command(name, *arguments, port=port)


def runs_of(ids: Iterable[int]) -> list[list[int]]:
    """Consecutive IDs, which on a robot share a chain of cables."""
    runs: list[list[int]] = []
    for servo in sorted(ids):
        if runs and runs[-1][-1] == servo - 1:
            runs[-1].append(servo)
        else:
            runs.append([servo])
    return runs


def listed(ids: Iterable[int]) -> str:
    """Such as "IDs 1-3, 6"."""
    runs = runs_of(set(ids))
    text = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"ID {text}" if sum(map(len, runs)) == 1 else f"IDs {text}"
