"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

ROBOTS = "--robots", "--plants"  # How many simulated robots, and that option's name in 0.2.0.

Json = Annotated[bool, Option("--json", help="Print one JSON object on stdout, and all else on stderr.")]
Port = Annotated[
    str | None,
    Option(help="A serial port, or sim://so101, sim://open-duck or sim://pendulum. Default: the one attached adapter."),
]
RobotName = Annotated[str | None, Option("--robot", help="so101, so100, open-duck, pendulum, or a robot's TOML file.")]
Calibration = Annotated[Path | None, Option(help="A LeRobot calibration file or a duck_config.json.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Move a real robot without asking first.")]
Logs = Annotated[list[Path] | None, Option("--log", help="A log file, a log folder or a folder of those. Repeatable.")]
Loads = Annotated[Path | None, Option(help="CSV of pendulum loads: mass, length, inertia, gravity_torque.")]
Seed = Annotated[int, Option(min=0, help="Seed of the random draws.")]
Units = Annotated[str | None, Option(help="Units of a log that does not state them, such as deg, rad,ms or counts.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace files that exist.")]
Terms = Annotated[Path | None, Option(help="A Python file of your own observation terms and sensors. It is run.")]
MaxSpeed = Annotated[
    float | None, Option(help="The fastest that a target may move, in rad/s. Default: the servos' own 5.24.")
]
TableHeight = Annotated[float, Option(help="The table's height above the underside of the base, in m.")]
AllowTable = Annotated[bool, Option("--allow-table", help="Let the arm touch the table.")]
AllowLeader = Annotated[bool, Option("--allow-leader", help="Drive an arm that looks like a kit's leader.")]
