"""What one source says about a contract, and what its reader may know beforehand."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from robot_bridge.robot.description import Robot

if TYPE_CHECKING:
    from robot_bridge.policy.network import Network


@dataclass
class Draft:
    """Part or all of a contract, as one source states it.

    Attributes:
        origin: The source, as messages name it.
        parts: Entries of a `Contract`, not yet validated.
        gaps: What to ask the user, for each entry that the source cannot give. Keys are paths such as `action.mode`.
        notes: What the user should know about how the source was read.
    """

    origin: str
    parts: dict[str, Any]
    gaps: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def is_correction(self) -> bool:
        """Whether it only changes a later source: it does not list the observations, nor ask for them."""
        return isinstance(self.parts.get("observations", {}), dict) and "observations" not in self.gaps


@dataclass
class Known:
    """What is known when a source is read.

    Attributes:
        network: The policy's network, if there is one.
        robot: The robot that it is to run on, if that is known.
        corrections: The drafts that will be laid over this source's, the strongest first.
    """

    network: "Network | None" = None
    robot: Robot | None = None
    corrections: list[Draft] = field(default_factory=list)

    def stated(self, path: str) -> Any:
        """What the corrections say at a path such as `action.mode`; None if they say nothing."""
        return next(iter(self._statements(path)), None)

    def states(self, path: str) -> bool:
        """Whether the corrections say anything there, even null."""
        return bool(self._statements(path))

    def _statements(self, path: str) -> list[Any]:
        values = [draft.parts for draft in self.corrections]
        for key in path.split("."):
            values = [value[key] for value in values if isinstance(value, dict) and key in value]
        return values


def ask_for(what: str, example: str) -> str:
    """The text of a gap: what is missing, and a correcting file that gives it."""
    return f"{what}: give `contract` a file with {example}"
