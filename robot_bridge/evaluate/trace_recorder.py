"""Collects a `Trace`, tick by tick."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from robot_bridge.evaluate.trace import NO_JOINT, Trace
from robot_bridge.motion.limiter import Limiter
from robot_bridge.physics.actuators import Efforts
from robot_bridge.physics.sensors import heading_of
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.policy.commands import Commands
from robot_bridge.types import Array


class TraceRecorder:
    """Takes a row from `sensed`, and the answer to it from `acted`. `period` is a tick's length in s."""

    def __init__(self, sim: VectorSim, commands: Commands, period: float) -> None:
        self._sim, self._commands, self._period = sim, commands, period
        self._live = {"qpos": sim.qpos, "sensordata": sim.sensordata, "commands": commands.values}
        if sim.trunk:
            self._live["trunk_pose"] = sim.trunk.pose
        self._rows: dict[str, list[Array]] = defaultdict(list)
        self._efforts: list[Efforts] = []
        self._fell_at, self._faulted_at, self._blocked_at = np.full((3, len(sim)), np.inf)
        self._blocked_joint = np.full(len(sim), NO_JOINT)

    @property
    def all_down(self) -> bool:
        """Whether every robot has fallen or faulted, so that nothing more can be learnt."""
        return bool(np.isfinite(np.minimum(self._fell_at, self._faulted_at)).all())

    def sensed(self, readings: Mapping[str, Array]) -> None:
        """Start a row with the sensors' readings, and with the simulation as it stands."""
        for name, values in readings.items():
            self._rows[name].append(values)
        for name, values in self._live.items():
            self._rows[name].append(values.copy())

    def acted(self, goal: Array, limiter: Limiter, efforts: Efforts) -> None:
        """End the row with the goal that `limiter` has just given, and what the motors made of it."""
        self._rows["goal"].append(goal)
        self._rows["guarded"].append(limiter.guarded.copy())
        self._rows["paced"].append(limiter.paced.copy())
        self._efforts.append(efforts)

    def fell(self, robots: Array) -> None:
        """Note a mask of robots that lie over on this row."""
        self._note(self._fell_at, robots)

    def faulted(self, robots: Array) -> None:
        """Note a mask of robots whose policy or simulation has failed on this row."""
        self._note(self._faulted_at, robots)

    def blocked(self, joints: Array) -> None:
        """Note a mask of shape (robots, joints). A robot that is down already strains for that reason."""
        if joints.any():
            running = np.isinf(np.min([self._fell_at, self._faulted_at, self._blocked_at], axis=0))
            robots = joints.any(axis=1) & running
            self._blocked_joint[robots] = joints[robots].argmax(axis=1)
            self._note(self._blocked_at, robots)

    def trace(self, start_shift: float) -> Trace:
        """All that was recorded. The last row was only sensed, so the goal before it stands."""
        sim = self._sim
        signals = {name: np.stack(rows, axis=1) for name, rows in self._rows.items()}
        signals["goal"] = np.concatenate([signals["goal"], signals["goal"][:, -1:]], axis=1)
        for name, ticks in zip(Efforts._fields, zip(*self._efforts, strict=True), strict=True):
            signals[name] = np.concatenate(ticks, axis=1)
        if (pose := signals.pop("trunk_pose", None)) is not None:
            signals["trunk"], signals["heading"] = pose[..., :3], np.unwrap(heading_of(pose[..., 3:]), axis=1)
        sensordata, guarded, paced = (signals.pop(name) for name in ("sensordata", "guarded", "paced"))
        seen = sim.sensors.signals(sensordata)
        t = np.arange(len(self._efforts) + 1) * self._period
        running = t <= np.min([self._fell_at, self._faulted_at, self._blocked_at], axis=0)[:, None]

        def share(flags: Array) -> Array:
            return np.asarray(np.mean(flags, axis=1, where=running[:, : flags.shape[1]]))

        return Trace(
            robot=sim.robot,
            t=t,
            angles=signals["qpos"][..., sim.joints.qpos],
            command_names=tuple(self._commands.names),
            zero_offset=np.array([params.servos["zero_offset"] for params in sim.params]),
            timestep=sim.timestep,
            fell_at=self._fell_at,
            faulted_at=self._faulted_at,
            blocked_at=self._blocked_at,
            blocked_joint=self._blocked_joint,
            guarded=share(guarded[..., 0] | guarded[..., 1]),
            guarded_table=share(guarded[..., 0]),
            guarded_self=share(guarded[..., 1]),
            paced=share(paced),
            start_shift=start_shift,
            table_contact=share(seen["table_contacts"][..., 0] > 0) if "table_contacts" in seen else None,
            self_contact=share(seen["self_contacts"][..., 0] > 0) if "self_contacts" in seen else None,
            feet=seen["feet"][..., 2::3] if "feet" in seen else None,
            tip=seen.get("tip"),
            extra=sim.sensors.extra(sensordata),
            **signals,
        )

    def _note(self, times: Array, robots: Array) -> None:
        times[robots & np.isinf(times)] = len(self._efforts) * self._period
