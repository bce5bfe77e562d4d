"""What a tuning is asked to try."""

from collections.abc import Sequence
from dataclasses import dataclass

from robot_bridge.errors import InputError, require_seed
from robot_bridge.evaluate.search import Budget
from robot_bridge.motion.config import SafetyOptions

MAX_WIDTH, MAX_ROUNDS = 10, 1000


@dataclass(frozen=True)
class TuneConfig:
    """The widths of randomisation to tune at, and how hard to search at each.

    Attributes:
        widths: Factors on the ranges about their centres, where 0 is the nominal robot. By default 1 for an arm, and
            the published experiment's own eight.
        only: Parameters to randomise alone, one after the other, or "each". By default all are varied together.
        seeds: How many tunings are made at each width. Their medians are reported.
        seed: The first of their seeds.
        rounds: Rounds of the cross-entropy method.
        candidates: Candidates in a round. The best quarter is kept.
        plants: Simulated robots that all candidates of a round meet. By default 4 for an arm, and else 10.
    """

    widths: Sequence[float] | None = None
    only: str | Sequence[str] = ()
    seeds: int = 1
    seed: int = 0
    rounds: int = Budget.rounds
    candidates: int = Budget.candidates
    plants: int | None = None

    def __post_init__(self) -> None:
        widths = [] if self.widths is None else list(self.widths)
        if not all(0 <= width <= MAX_WIDTH for width in widths) or len(set(widths)) < len(widths):
            raise InputError(
                f"the range widths cannot be {', '.join(f'{width:g}' for width in widths)}.\n"
                f"Give each once, from 0 to {MAX_WIDTH}, and write a decimal with a point, like 0,0.5,1."
            )
        require_seed(self.seed)
        if not 1 <= self.rounds <= MAX_ROUNDS:
            raise InputError(f"`rounds` cannot be {self.rounds}.\nGive a number from 1 to {MAX_ROUNDS}.")
        if self.candidates < 2:
            raise InputError(f"`candidates` cannot be {self.candidates}.\nGive 2 or more.")


class TuneOptions(SafetyOptions, total=False):
    """The fields of `TuneConfig` and of `SafetyConfig`, which `tune` also takes one by one."""

    widths: Sequence[float] | None
    only: str | Sequence[str]
    seeds: int
    seed: int
    rounds: int
    candidates: int
    plants: int | None
