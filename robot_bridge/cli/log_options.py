"""Options that say what another tool's log does not."""

from typing import Annotated

from typer import Option

Arm = Annotated[str | None, Option(help="Which arm to read from a log of two, such as left.")]
Columns = Annotated[str | None, Option(help="Which CSV columns are which, such as goal=sent,position=encoder.")]
Supply = Annotated[float | None, Option(help="The servos' supply in volts, for a log that did not measure it.")]
Fps = Annotated[float | None, Option(help="The rate at which a dataset's frames were really taken.")]
