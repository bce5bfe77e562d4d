"""What `doctor` reports, and how servos are named in it."""

from collections.abc import Iterable
from itertools import groupby

from pydantic import BaseModel, Field


class Finding(BaseModel):
    servo: int | None = Field(description="Its ID, or null for the bus or the computer")
    code: str
    message: str = Field(description="The cause, then on a new line the cure")


def runs_of(ids: Iterable[int]) -> list[list[int]]:
    """Consecutive IDs, which on a robot share a chain of cables."""
    return [[servo for _, servo in run] for _, run in groupby(enumerate(sorted(ids)), lambda pair: pair[1] - pair[0])]


def listed(ids: Iterable[int]) -> str:
    """Such as "IDs 1-3, 6"."""
    runs = runs_of(set(ids))
    text = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"ID {text}" if sum(map(len, runs)) == 1 else f"IDs {text}"
