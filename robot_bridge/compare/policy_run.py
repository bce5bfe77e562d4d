"""The part of a recording in which the policy was in control, and the episode that repeats it."""

from collections.abc import Sequence

import numpy as np

from robot_bridge.compare.events import undisturbed_until
from robot_bridge.compare.grips import find_grips, jaw_stops
from robot_bridge.compare.result import Event
from robot_bridge.errors import InputError
from robot_bridge.evaluate.rollout import Episode
from robot_bridge.identify.fit.screening import runs
from robot_bridge.logs.reader import Recording
from robot_bridge.logs.recording import Phase
from robot_bridge.motion.config import SafetyConfig
from robot_bridge.policy.commands import Commands
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.terms import PARTS, cameras_read, sensors_read
from robot_bridge.types import Array

POLICY_SECONDS = 15.0  # s that are simulated.
SHORTEST_POLICY = 1.0  # s, under which a policy's figures say nothing.
SLOW_LOOP = 1.05  # Periods a tick, from which the real loop made another motion than the simulated one.
STAGGER = 0.7  # s more before a fall that those figures leave out.
FALL_HORIZON = 5.0  # s more that simulated robots get to fall, if the real one fell.
COMPARED = ("position", "goal", "gyro", "accelerometer", "gravity", "contacts")


class PolicyRun:
    """A policy's recorded run, up to its first pause or event.

    Args:
        recording: Of `run`.
        policy: The one that ran.
        on_feet: Whether the robot stood on the floor.
        events: What happened to it.

    Attributes:
        signals: What the robot sensed and was sent, for `ticks` ticks.
        fell: Whether the robot fell of itself, at any time.
        can_be_repeated: Whether simulated robots can make the same run, for long enough to learn from.
        notes: What is left out.
        episode: The same start, commands, calibration and limits, for simulated robots.
    """

    def __init__(self, recording: Recording, policy: Policy, on_feet: bool, events: Sequence[Event]) -> None:
        header, signals = recording.header, recording.signals
        rows = np.flatnonzero(signals["phase"] == Phase.POLICY)
        if len(rows) < 2:
            raise InputError(f"no policy ran in {recording.path}.\nLeave out `policy`, to compare it by replay alone.")
        self.policy, self.settings = policy, tuple(header.settings.values())
        self.rate, self.on_feet = policy.contract.rate, on_feet
        self.fell = next((event.kind for event in events), None) == "fall"
        first, end = next(runs(signals["phase"] == Phase.POLICY))
        undisturbed = signals["t"][first:end] <= undisturbed_until(events) - STAGGER * self.fell
        ticks = min(max(int(undisturbed.sum()), 2), round(POLICY_SECONDS * self.rate))
        obstacle = self._why_not_repeatable(np.diff(signals["t"][rows]))
        self.can_be_repeated = not obstacle and (self.fell or ticks >= SHORTEST_POLICY * self.rate)
        self.notes = [f"{obstacle}, so it is not run in simulation. Its targets are replayed."] if obstacle else []
        if self.can_be_repeated and ticks < len(rows):
            self.notes.append(f"The policy is run in simulation for its first {ticks / self.rate:.3g} s.")
        rows = rows[:ticks]
        self.ticks = len(rows)
        self.signals = {name: signals[name][rows] for name in COMPARED if name in signals}
        start, found_at = _start(recording, rows[0])
        self.episode = Episode(
            duration=self.ticks / self.rate + (FALL_HORIZON if self.fell else 0.0),
            command_series=_commands(recording, policy, rows),
            start=start,
            found_at=None if on_feet else found_at,  # Friction keeps a still joint wherever easing left it.
            scene="ground" if on_feet or recording.robot.kind != "legged" else "stand",
            calibration=recording.calibration(),
            safety=SafetyConfig(
                header.max_speed, header.table_height, header.allow_table, header.payload or 0.0, grip=header.grip
            ),
            voltage=header.supply_voltage,
            low_stops=jaw_stops(signals["position"][rows], find_grips(recording)[rows]),
        )

    def _why_not_repeatable(self, periods: Array) -> str:
        if self.policy.contract.cameras or cameras_read(self.policy.contract):
            return "The policy looks through cameras"
        if own := sorted(sensors_read(self.policy.contract) - PARTS.keys()):
            return f"The policy reads your sensor {', '.join(own)}"
        return f"The policy ran slower than its {self.rate:g} Hz" if np.median(periods) * self.rate >= SLOW_LOOP else ""


def _start(recording: Recording, first: int) -> tuple[Array, Array]:
    """The goal that was held before the policy's first tick, and the readings then. Each stands in for a lost other."""
    found = recording.signals["position"][first]
    held = recording.signals["goal"][first - 1] if first else found
    held = np.nan_to_num(np.where(np.isfinite(held), held, found))
    return held, np.where(np.isfinite(found), found, held)


def _commands(recording: Recording, policy: Policy, rows: Array) -> Array | None:
    commands = Commands(policy.contract)
    if not commands.names:
        return None
    if missing := [name for name in commands.names if name not in recording.header.commands]:
        raise InputError(
            f"{policy.name} takes {', '.join(missing)}, which {recording.path} does not hold."
            "\nGive the policy that made this recording."
        )
    columns = [recording.header.commands.index(name) for name in commands.names]
    recorded = recording.signals["command"][rows][:, columns] if "command" in recording.signals else np.nan
    return np.where(np.isnan(recorded), np.tile(commands.default, (len(rows), 1)), recorded)
