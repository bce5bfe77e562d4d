"""`walk`: follow velocity commands, stand still without one, and stay up when pushed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.evaluate import metrics
from robot_bridge.evaluate.scored_runs import LEAST_TURN
from robot_bridge.evaluate.trace import Trace
from robot_bridge.physics.actuators import AT_LIMIT
from robot_bridge.physics.sensors import GEOM, find_feet, gravity_in_frame, heading_of
from robot_bridge.policy.contract import Action, Command, Contract, Term
from robot_bridge.robot.description import Robot
from robot_bridge.tasks.mirror import Mirror, mirror_of
from robot_bridge.tasks.stance import YAW, StandingPose, X, Y, Z, stance_of
from robot_bridge.tasks.task import Judgement, Step, Task, Trial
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
TURN_LEVER = 0.25  # m. Makes an error of turn rate count like one of speed.

RATE, CYCLE_TICKS, HISTORY = 50, 24, 3
RANGES = {"vx": (-0.15, 0.2), "vy": (-0.12, 0.12), "wz": (-1.0, 1.0)}
HEAD_SHARE, HEAD_REACH = 0.4, 1.0  # Of a head joint's range; rad at most.
STANDING_SHARE, AXIS_SHARE, HEAD_MOVING_SHARE = 0.12, 0.55, 0.4  # Of the commands in training.
LEAST_COMMAND = 0.15  # Of its range, so that a slow walk can be told from standing.
FOOT_LIFT = 0.02  # m
MARCH_LIFT, MARCH_LEAD = 0.01, 0.7  # m; rad by which targets lead the feet
SWAY_WEIGHT = 0.4  # Of a sideways error in one tick, most of which is the gait's own sway.
LOADS = "first_foot_force", "second_foot_force"
NET_FORCE = [2, 3, 1]  # A contact sensor's parameters for giving the sum of its forces, along the world's axes.
DOUBLE_SUPPORT = 0.4  # Where the phase's sine is less, both feet may be down.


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
    training_push = 0.7
    timestep = 0.02 / 3
    exploration = 0.2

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

    def trial(self, robot: Robot, number: int | None, rng: np.random.Generator) -> Trial:
        commands = dict(zip(STEERING, TRIALS[(number or 0) % len(TRIALS)], strict=True))
        return Trial(commands, 0.0 if number is None else self.push)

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
        # Real foot switches often stick, and the speed register is coarse, so neither is observed.
        observations = [
            Term(kind="gyro", scale=0.5, history=HISTORY),
            Term(kind="gravity", scale=3, history=HISTORY),
            Term(kind="joint_position", joints=legs, relative=True, scale=4, history=HISTORY),
            Term(kind="last_target", joints=legs, relative=True, scale=4, history=HISTORY),
            Term(kind="phase", period=CYCLE_TICKS / RATE),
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
            action=Action(mode="offset", joints=legs, commanded=tuple(head), clip=(-1, 1), scale=0.6),
            commands={name: Command(low=low, high=high) for name, (low, high) in (RANGES | head).items()},
        )

    def draw(self, contract: Contract, count: int, rng: np.random.Generator) -> Mapping[str, Array]:
        moving = rng.random(count) > STANDING_SHARE
        used = rng.random((len(STEERING), count)) < AXIS_SHARE
        used[0] |= ~used.any(axis=0)
        commands = {
            name: rng.choice(ends, count) * rng.uniform(LEAST_COMMAND, 1, count) * (moving & is_used)
            for (name, ends), is_used in zip(RANGES.items(), used, strict=True)
        }
        looking = rng.random(count) < HEAD_MOVING_SHARE
        anywhere = super().draw(contract, count, rng)
        return commands | {name: anywhere[name] * looking for name in contract.action.commanded}

    def reward(self, step: Step) -> Array:
        body, wanted = _Body.of(step), step.command(*STEERING)
        standing, stance = np.asarray(~wanted.any(axis=1)), stance_of(step.sim.robot)
        mean = step.memory("mean_velocity", 3)
        mean[:] = _mean_over_a_cycle(step, body.velocity)
        imitation = 4 * (1 - step.difficulty) ** 2 * _imitating(step, stance, wanted)
        gains = imitation + _following(body.velocity - wanted, mean - wanted) + _stepping(step, body, standing)
        costs = _unsteadiness(step, body, stance) + (0.2 + 0.8 * step.difficulty) * _strain(step, stance, standing)
        return np.maximum(gains - costs, 0) / 5

    def privileged(self, step: Step) -> Array:
        body, servos = _Body.of(step), step.sim.servos
        left, right = body.contacts.T
        strength, delay = servos["torque_limit"].mean(axis=1), servos["delay"].mean(axis=1)
        feet = [body.foot_difference, left - right, left + right]
        return np.column_stack(
            [body.velocity, step.memory("mean_velocity", 3), body.gravity[:, :2], *feet, strength, delay]
        )

    def mirror(self, robot: Robot) -> Mirror | None:
        velocity, gravity, feet, servos = (1, -1, -1), (1, -1), (-1, -1, 1), (1, 1)
        return mirror_of(self.contract(robot), robot, (*velocity, *velocity, *gravity, *feet, *servos))


class _Body(NamedTuple):
    """The truth about each walker.

    Attributes:
        velocity: vx, vy and wz.
        foot_difference: How far the first foot is above the other.
    """

    velocity: Array
    gravity: Array
    spin: Array
    foot_difference: Array
    contacts: Array

    @classmethod
    def of(cls, step: Step) -> "_Body":
        trunk, seen = step.sim.trunk, step.sim.sensors.signals(step.sim.sensordata)
        assert trunk is not None
        gravity = gravity_in_frame(trunk.orientation)
        ahead = (trunk.velocity[:, 0] + 1j * trunk.velocity[:, 1]) * np.exp(-1j * heading_of(trunk.orientation))
        velocity = np.column_stack([ahead.real, ahead.imag, -(trunk.spin * gravity).sum(axis=1)])
        heights = seen["feet"][:, 2::3]
        return cls(velocity, gravity, trunk.spin, heights[:, 0] - heights[:, 1], np.minimum(seen["contacts"], 1))


def _mean_over_a_cycle(step: Step, velocity: Array) -> Array:
    """A whole cycle's mean has no sway in it, so its error can be asked to be small."""
    recent = step.memory("velocities", 3, CYCLE_TICKS)
    recent[np.arange(len(recent)), :, step.ticks % CYCLE_TICKS] = velocity
    return recent.mean(axis=2)


def _following(error: Array, mean_error: Array) -> Array:
    """Wide bells lead a beginner to the command, and sharp peaks make the last few percent pay."""
    speed, mean_speed = np.hypot(error[:, 0], SWAY_WEIGHT * error[:, 1]), np.hypot(mean_error[:, 0], mean_error[:, 1])
    mean_turn = np.abs(mean_error[:, 2])
    moving = 1.5 * np.exp(-speed / 0.15) + 0.8 * _bell(mean_speed, 0.12) + 0.8 * np.exp(-mean_speed / 0.04)
    return moving + 0.2 * _bell(error[:, 2], 1.0) + 0.5 * _bell(mean_turn, 0.5) + 0.5 * np.exp(-mean_turn / 0.12)


def _stepping(step: Step, body: _Body, standing: Array) -> Array:
    """The feet rise in turn with the phase, which makes a gait appear within the first minute."""
    swing = np.where(standing, 0, np.sin(2 * np.pi * step.ticks / CYCLE_TICKS))
    lifted = np.column_stack([swing, -swing])
    misplaced = np.where(body.contacts > 0, lifted > DOUBLE_SUPPORT, lifted <= 0).mean(axis=1)
    # Shifting its weight pays a beginner long before a foot leaves the floor.
    first, second = (np.abs(step.sensor(name)[:, 2]) for name in LOADS)
    beginning = (1 - 0.8 * step.difficulty) * swing * (second - first) / (first + second + 1)
    return 0.8 * beginning + 1.2 * _bell(body.foot_difference - FOOT_LIFT * swing, 0.014) + 0.6 * (1 - misplaced)


def _imitating(step: Step, stance: StandingPose, wanted: Array) -> Array:
    """Nearness to the targets of a plain march. A beginner that is left to itself settles for standing."""
    phase = 2 * np.pi * step.ticks / CYCLE_TICKS + MARCH_LEAD
    half_stride = -np.cos(phase) * CYCLE_TICKS / RATE / 4
    vx, vy, wz = wanted.T
    march = stance.pose[stance.legs]
    for side, (_, across), moves in zip((1, -1), stance.feet, stance.moves, strict=True):
        lift = MARCH_LIFT * np.sin(phase) * wanted.any(axis=1)
        foot = np.column_stack([half_stride * (vx - wz * across), half_stride * vy, half_stride * wz, lift])
        march = march + side * foot @ moves[[X, Y, YAW, Z]]
    return 1 / (1 + np.square(step.targets[:, 0, stance.legs] - march).sum(axis=1) / 0.3)


def _unsteadiness(step: Step, body: _Body, stance: StandingPose) -> Array:
    lean, rocking = np.square(body.gravity[:, :2]).sum(axis=1), np.square(body.spin[:, :2]).sum(axis=1)
    straying = np.square(step.targets[:, 0] - step.default_pose)[:, stance.legs].sum(axis=1)
    return 10 * lean + 0.03 * rocking + 0.3 * straying


def _strain(step: Step, stance: StandingPose, standing: Array) -> Array:
    """Chatter, heat, motors at their limit, and fidgeting when told to stand."""
    legs, servos = stance.legs, step.sim.servos
    now, before, earlier = step.targets[:, :, legs].swapaxes(0, 1)
    effort = np.abs(servos["torque"][:, legs]) / np.maximum(servos["torque_limit"][:, legs], 1e-3)
    chatter = np.square(now - 2 * before + earlier).sum(axis=1)
    fidgeting = standing * np.abs(servos["speed"][:, legs]).mean(axis=1)
    heat = np.square(servos["torque"][:, legs]).mean(axis=1)
    return 0.6 * chatter + 0.15 * heat + 0.4 * (effort > AT_LIMIT - 0.1).mean(axis=1) + 0.5 * fidgeting


def _bell(error: Array, width: float) -> Array:
    return np.exp(-np.square(error / width))


def _head_ranges(robot: Robot, stance: StandingPose) -> dict[str, tuple[float, float]]:
    """How far each joint outside the legs may be told to turn from home, in rad."""
    ends = (HEAD_SHARE * (robot.limits - robot.home[:, None])).clip(-HEAD_REACH, HEAD_REACH).round(2).tolist()
    legs = {robot.joint_names[joint] for joint in stance.legs}
    return {name: (low, high) for name, (low, high) in zip(robot.joint_names, ends, strict=True) if name not in legs}
