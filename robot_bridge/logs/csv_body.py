"""A walker's IMU and foot switches, among a CSV file's columns."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.logs.log import Log
from robot_bridge.logs.table import Block, Table, words
from robot_bridge.motion.kinematics import GRAVITY
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

SIGNAL_WORDS = {
    "gyro": {"gyro", "gyroscope"},
    "accelerometer": {"accelerometer", "accelero", "accel", "acc"},
    "gravity": {"gravity"},
}
CONTACT_WORDS = {"contact", "contacts"}
AXES = {"x", "0"}, {"y", "1"}, {"z", "2"}
DEGREE_WORDS = {"deg", "dps", "°"}
FASTEST_TRUNK = 5.0  # rad/s. A gyro that shows more on a tenth of its rows is in degrees: spikes are rarer.
WALKING = 0.2  # rad/s of standard deviation in the trunk's turning. A Duck's walk gives about 0.5.


def body_columns(titles: Sequence[str], robot: Robot) -> dict[str, list[int]]:
    """The places of each of `Log`'s trunk and foot signals for which the titles have every part, once."""
    if robot.kind != "legged":
        return {}
    parts = {name: [(kind, axis) for axis in AXES] for name, kind in SIGNAL_WORDS.items()}
    parts["contacts"] = [(CONTACT_WORDS, {words(foot)[0], str(index)}) for index, foot in enumerate(robot.foot_geoms)]
    said = [set(words(title)) for title in titles]
    found = {
        name: [[place for place, own in enumerate(said) if own & kind and own & part] for kind, part in wanted]
        for name, wanted in parts.items()
    }
    return {name: [one[0] for one in own] for name, own in found.items() if {len(one) for one in own} == {1}}


def body_values(table: Table, block: Block, places: Sequence[int]) -> Array:
    """Shape (rows, places). These signals are optional, so a column that holds text is left blank."""
    values = np.full((len(block.rows), len(places)), np.nan)
    for column, place in enumerate(places):
        with suppress(InputError):
            values[:, column] = table.numbers(block, [place])[:, 0]
    return values


def with_body(log: Log, titles: Sequence[str], values: Array) -> Log:
    """`log` with those signals in SI units. `values` has the `body_columns`, side by side."""
    columns = body_columns(titles, log.robot)
    signals = dict(zip(columns, np.hsplit(values, np.cumsum([*map(len, columns.values())], dtype=int)), strict=False))
    signals = {name: np.where(np.abs(own) < 1e9, own, np.nan) for name, own in signals.items()}
    signals = {name: own for name, own in signals.items() if np.isfinite(own).all(axis=1).any()}
    gyro, accelerometer, gravity = map(signals.get, SIGNAL_WORDS)
    if gyro is not None and (
        DEGREE_WORDS.intersection(words(titles[columns["gyro"][0]]))
        or np.nanquantile(np.abs(gyro), 0.9, axis=0).max() > FASTEST_TRUNK
    ):
        gyro = np.radians(gyro)
    if accelerometer is not None and np.nanmedian(np.linalg.norm(accelerometer, axis=1)) < GRAVITY**0.5:
        accelerometer = GRAVITY * accelerometer
    if gravity is not None:  # Some chips give it in m/s², and pointing up.
        gravity = gravity / np.linalg.norm(gravity, axis=1, keepdims=True).clip(min=1e-9)
        gravity *= -np.sign(np.nanmedian(gravity[:, 2]))
    return replace(
        log,
        gyro=gyro,
        accelerometer=accelerometer,
        gravity=gravity,
        contacts=signals.get("contacts"),
        on_its_feet=gyro is not None and bool(np.nanstd(gyro, axis=0).max() > WALKING),
    )
