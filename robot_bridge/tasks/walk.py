"""`walk`: follow velocity commands, stand still without one, and stay up when pushed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import mujoco
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.evaluate import metrics
from robot_bridge.evaluate.population import Population
from robot_bridge.evaluate.scored_runs import LEAST_TURN
from robot_bridge.evaluate.trace import Trace
from robot_bridge.physics.sensors import GEOM, find_feet
from robot_bridge.policy.contract import Action, Command, Contract, Term
from robot_bridge.policy.policy import Policy
from robot_bridge.robot.description import Robot
from robot_bridge.tasks.mirror import Mirror, mirror_of
from robot_bridge.tasks.stance import YAW, StandingPose, X, Y, Z, stance_of
from robot_bridge.tasks.task import Judgement, Step, Task, Trial
from robot_bridge.tasks.walk_reward import (
    CYCLE_TICKS,
    LOADS,
    PROSPECT_SIGNS,
    RATE,
    Walker,
    mean_velocity,
    prospects,
    walking_reward,
)
from robot_bridge.tasks.walk_trim import trimmed_contract
from robot_bridge.types import Array

STEERING = ("vx", "vy", "wz")
TRIALS = (
    (0.15, 0.0, 0.0),
    (0.05, 0.0, 0.0),
    (-0.1, 0.0, 0.0),
    (0.0, 0.1, 0.0),
    (0.0, 0.0, 0.8),
    (0.1, 0.0, -0.5),
    (0.0, 0.0, 0.0),
)
WALKING_PACE = 0.1  # m/s. From here on, a run must be a walk by the rule.
MOST_DRIFT = 0.1  # m/s from any slower command.
HARD_PUSH = 0.5  # m/s
TURN_LEVER = 0.25  # m. Makes an error of turn rate count like one of speed.

RANGES = {"vx": (-0.15, 0.2), "vy": (-0.12, 0.12), "wz": (-1.0, 1.0)}
HEAD_SHARE, HEAD_REACH = 0.4, 1.0  # Of a head joint's range; rad at most.
STANDING_SHARE, AXIS_SHARE, HEAD_MOVING_SHARE = 0.12, 0.5, 0.4  # Of the commands in training.
LEAST_COMMAND = 0.1  # Of its range.
POSITIVE_SHARES = {"vx": 0.65, "vy": 0.5, "wz": 0.5}  # A robot is mostly sent forward.
STEP_TICKS = CYCLE_TICKS // 2
MARCH_LIFT, MARCH_LEAD = 0.01, 1.2  # m; rad by which targets lead the feet
MARCH_STRETCH = 1.25, 1.25, 1.3  # Of vx, vy and wz, since slow servos shorten every stride.
STEERING_EMPHASIS = 4.0  # A stride is the command times the clock, and a network is slow to learn a product.
# What the value network is told of each robot, with a factor that brings it to about 1.
FLAWS = {"com_x": 20, "com_y": 20, "com_z": 20, "floor_friction": 1, "imu_delay": 20, "slope": 10, "side_slope": 10}
SIDEWAYS_FLAWS = "com_y", "side_slope"
NET_FORCE = [2, 3, 1]  # A contact sensor's parameters for giving the sum of its forces, along the world's axes.


@dataclass(frozen=True)
class Walk(Task):
    """Walk forward, slowly, backward, sideways and in turns, and stand, while being pushed.

    Attributes:
        push: The speed that a push adds in a test, in m/s. The nominal robot walks forward unpushed.
    """

    push: float = 0.3

    name = "walk"
    error_title = "command error, m/s"
    least_robots = len(TRIALS)
    least_duration = 2.0
    episode_seconds = 20.0
    command_seconds = 4.0
    training_push = 0.6
    timestep = 0.01
    solver_tolerance = 0.3
    exploration = 0.25
    foresight = 1.3
    failure_cost = 1.5
    estimated = (0.17, 0.17, 0.7, 0.12, 0.12, 0.5)  # The velocity, and its mean.

    @property
    def rule(self) -> str:
        pushes = f" under pushes of {self.push:g} m/s" if self.push else ""
        return f"stays up{pushes} and follows its command, which is one of {len(TRIALS)} ways to walk, turn or stand"

    def misfit(self, contract: Contract, robot: Robot) -> str | None:
        if robot.kind != "legged":
            return f"the {robot.title} has no legs.\nChoose another `task`."
        ranges = [contract.commands.get(name, Command()) for name in STEERING if name in contract.command_names]
        if all(stated.low == stated.high == 0 for stated in ranges):
            return "it takes no walking command.\nName its commands vx, vy or wz in its contract."
        return None

    def furnish(self, spec: mujoco.MjSpec, robot: Robot) -> None:
        for name, foot in zip(LOADS, find_feet(spec, robot), strict=False):
            on_foot = {"objtype": GEOM, "objname": foot.name, "intprm": NET_FORCE}
            spec.add_sensor(name=name, type=mujoco.mjtSensor.mjSENS_CONTACT, **on_foot)

    def simplify(self, spec: mujoco.MjSpec, robot: Robot) -> None:
        """On a floor with nothing on it, a walker has fallen by the time that anything but a foot touches."""
        feet = [foot.parent for foot in find_feet(spec, robot)]
        own = next(body for body in spec.worldbody.bodies if feet[0] in body.find_all("body")).find_all("geom")
        around = [geom.type for geom in spec.geoms if geom not in own and (geom.contype or geom.conaffinity)]
        if around != [mujoco.mjtGeom.mjGEOM_PLANE]:
            return
        kept = [geom for foot in feet for geom in foot.find_all("geom")]
        kept += [geom for geom in own if any(_can_touch(geom, other) for other in own)]
        for geom in own:
            if geom not in kept:
                geom.contype = geom.conaffinity = 0

    def trial(self, robot: Robot, number: int | None, rng: np.random.Generator) -> Trial:
        commands = dict(zip(STEERING, TRIALS[(number or 0) % len(TRIALS)], strict=True))
        return Trial(commands, 0.0 if number is None else self.push)

    def harder(self) -> "Walk":
        return replace(self, push=max(self.push, HARD_PUSH)) if self.push else self

    def trimmed(self, policy: Policy, population: Population, count: int) -> Contract:
        return trimmed_contract(policy, population, count)

    def judge(self, trace: Trace, contract: Contract) -> Judgement:
        vx, vy, wz = (metrics.command(trace, name)[:, 0] for name in STEERING)
        speed_error, turn_error = metrics.mean_command_errors(trace)
        # A policy that takes only slow commands must walk at its fastest, or standing still would pass them all.
        fastest = contract.commands.get("vx", Command()).high or WALKING_PACE
        must_walk = np.hypot(vx, vy) >= min(fastest, WALKING_PACE)
        moves = np.where(must_walk, metrics.gait(trace).walks, speed_error < MOST_DRIFT)
        turns = metrics.turned(trace) * np.sign(wz) >= LEAST_TURN * np.abs(wz) * trace.t[-1]
        return Judgement(moves & turns, speed_error + TURN_LEVER * turn_error)

    def contract(self, robot: Robot) -> Contract:
        if robot.kind != "legged" or len(robot.foot_geoms) != 2 or not robot.imu_site:
            raise InputError(f"the {robot.title} lacks two legs or an IMU to walk with.\nChoose another `task`.")
        stance = stance_of(robot)
        legs, head = tuple(robot.joint_names[joint] for joint in stance.legs), _head_ranges(robot, stance)
        of_legs: dict[str, Any] = {"joints": legs, "relative": True, "scale": 4}
        # Real foot switches often stick, and the speed register is coarse, so neither is observed.
        observations = [
            *(Term(kind="gyro", scale=0.5, delay=age) for age in (0, 1, 2, 4, 7, STEP_TICKS)),
            *(Term(kind="gravity", scale=3, delay=age) for age in (0, 4, STEP_TICKS)),
            *(Term(kind="joint_position", **of_legs, delay=age) for age in (0, 1, 4, STEP_TICKS)),
            *(Term(kind="last_target", **of_legs, delay=age) for age in (0, 1, 4)),
            Term(kind="phase", period=CYCLE_TICKS / RATE, names=STEERING),  # With no clock, it stands still.
            Term(kind="command", names=STEERING, scale=(8, 8, 2)),
        ]
        if head:
            observations.append(Term(kind="command", names=tuple(head), scale=2))
            observations.append(Term(kind="joint_position", joints=tuple(head), relative=True, scale=2))
        return Contract(
            rate=RATE,
            default_pose=tuple(stance.pose.round(3).tolist()),
            start_pose=tuple(robot.home.tolist()),
            observations=tuple(observations),
            observation_clip=(-10, 10),
            action=Action(mode="offset", joints=legs, commanded=tuple(head), clip=(-1, 1), scale=0.6, smoothing=0.5),
            commands={name: Command(low=low, high=high) for name, (low, high) in (RANGES | head).items()},
        )

    def draw(self, contract: Contract, count: int, rng: np.random.Generator) -> Mapping[str, Array]:
        moving = rng.random(count) > STANDING_SHARE
        used = rng.random((len(STEERING), count)) < AXIS_SHARE
        used[0] |= ~used.any(axis=0)
        commands = {
            name: np.where(rng.random(count) < POSITIVE_SHARES[name], high, low)
            * rng.uniform(LEAST_COMMAND, 1, count)
            * (moving & is_used)
            for (name, (low, high)), is_used in zip(RANGES.items(), used, strict=True)
        }
        looking = rng.random(count) < HEAD_MOVING_SHARE
        anywhere = super().draw(contract, count, rng)
        return commands | {name: anywhere[name] * looking for name in contract.action.commanded}

    def reward(self, step: Step) -> Array:
        return walking_reward(step, stance_of(step.sim.robot), step.command(*STEERING))

    def demonstration(self, step: Step) -> Array:
        """A plain march, which knows nothing of balance."""
        stance, wanted = stance_of(step.sim.robot), step.command(*STEERING)
        phase = 2 * np.pi * step.ticks / CYCLE_TICKS + MARCH_LEAD
        half_stride, lift = -np.cos(phase) * CYCLE_TICKS / RATE / 4, MARCH_LIFT * np.sin(phase) * wanted.any(axis=1)
        vx, vy, wz = (wanted * MARCH_STRETCH).T
        march = stance.pose[stance.legs]
        for side, (_, across), moves in zip((1, -1), stance.feet, stance.moves, strict=True):
            foot = np.column_stack([half_stride * (vx - wz * across), half_stride * vy, half_stride * wz, lift])
            march = march + side * foot @ moves[[X, Y, YAW, Z]]
        targets = step.targets[:, 0].copy()
        targets[:, stance.legs] = march
        return targets

    def emphasis(self, term: Term) -> float:
        return STEERING_EMPHASIS if term.names == STEERING else 1.0

    def privileged(self, step: Step) -> Array:
        walker, servos, flaws = Walker.of(step), step.sim.servos, step.memory("flaws", len(FLAWS))
        for new in np.flatnonzero(step.ticks == 0):
            flaws[new] = [step.sim.params[new].world[name] * scale for name, scale in FLAWS.items()]
        left, right = walker.contacts.T
        trunk = [walker.velocity, mean_velocity(step), walker.gravity[:, :2], walker.spin[:, :2]]
        feet = [10 * walker.foot_difference, left - right, left + right]
        strength, delay = servos["torque_limit"].mean(axis=1), servos["delay"].mean(axis=1)
        return np.column_stack([*trunk, *feet, strength, 20 * delay, flaws, prospects(step, step.command(*STEERING))])

    def mirror(self, robot: Robot) -> Mirror | None:
        velocity, gravity, spin, feet, servos = (1, -1, -1), (1, -1), (-1, 1), (-1, -1, 1), (1, 1)
        flaws = [-1 if name in SIDEWAYS_FLAWS else 1 for name in FLAWS]
        signs = (*velocity, *velocity, *gravity, *spin, *feet, *servos, *flaws, *PROSPECT_SIGNS)
        return mirror_of(self.contract(robot), robot, signs)


def _head_ranges(robot: Robot, stance: StandingPose) -> dict[str, tuple[float, float]]:
    """How far each joint outside the legs may be told to turn from home, in rad."""
    ends = (HEAD_SHARE * (robot.limits - robot.home[:, None])).clip(-HEAD_REACH, HEAD_REACH).round(2).tolist()
    legs = {robot.joint_names[joint] for joint in stance.legs}
    return {name: (low, high) for name, (low, high) in zip(robot.joint_names, ends, strict=True) if name not in legs}


def _can_touch(one: mujoco.MjsGeom, other: mujoco.MjsGeom) -> bool:
    return one.parent != other.parent and bool(one.contype & other.conaffinity or other.contype & one.conaffinity)
