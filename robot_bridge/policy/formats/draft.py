"""What one source says about a contract."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Draft:
    """`parts` are entries of a Contract. `gaps` asks for each entry that the format cannot give, by dotted path."""

    origin: str
    parts: dict[str, Any]
    gaps: dict[str, str] = field(default_factory=dict)
