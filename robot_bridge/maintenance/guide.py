"""How a procedure asks a person to do something with their hands."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

from robot_bridge.bus.transport import Transport

PERIOD = 0.02


class HandStep(NamedTuple):
    """One thing to do by hand: its kind, the joints that it concerns, and the words to show."""

    action: Literal["attach", "sweep", "align", "rock", "turn_over", "level"]
    joints: tuple[str, ...]
    instruction: str


Guide: TypeAlias = Callable[[HandStep, str], bool]
"""Called many times a second with the step and a line of live status. Returns, without waiting, whether it is done."""


def wait_for(guide: Guide, step: HandStep, transport: Transport, watch: Callable[[], str] = str) -> None:
    """Call `watch` at 50 Hz until the person has finished, and once more after."""
    while not guide(step, watch()):
        transport.sleep_until(transport.now() + PERIOD)
    watch()
