"""What a walker in training is paid for, and what it pays for."""

from typing import NamedTuple

import numpy as np

from robot_bridge.motion.kinematics import GRAVITY
from robot_bridge.physics.sensors import gravity_in_frame, heading_of
from robot_bridge.tasks.stance import StandingPose, Z
from robot_bridge.tasks.task import Step
from robot_bridge.types import Array

RATE, CYCLE_TICKS = 50, 24
LOADS = "first_foot_force", "second_foot_force"  # The sensors of what each foot carries.
USUAL_REWARD = 6.5  # Brings the sum of the weights below to about 1.
FOOT_LIFTS, LIFT_REWARDS = (-0.007, 0.015, 0.03, 0.055), (-0.5, 1, 1, 0)  # m. A high step is mostly rocking.
AIM = np.array([1.05, 1.0, 1.0])  # Of the command. A walker gives up about that much speed to spare itself.
CREEP = np.array([0.007, 0.0, 0.0])  # m/s that any gait gains from training's long physics steps.
NOTABLE_ERROR = np.array([0.04, 0.04, 0.15])  # Of vx, vy and wz.
PROSPECT_SIGNS = 1, -1, -1, 1, 1, 1  # What a mirror does to each of the `prospects`.
SWAY_WEIGHT = 0.4  # Of a sideways error in one tick, most of which is the gait's own sway.
DOUBLE_SUPPORT = 0.4  # Where the phase's sine is less, both feet may be down.
BETWEEN_THE_FEET = 0.2, 0.8  # The part of the line from one foot to the other over which a walker is safe.
SAFE_MISS, HOPELESS_MISS = 0.01, 0.13  # m from there
RISES, RISE_COSTS = (-0.2, 0, 0.008, 0.108), (4, 0, 0, 4)  # m above the stance
EFFORTS, EFFORT_COSTS = (0.7, 1.0, 2.0), (0, 0.27, 0.9)  # Of a motor's torque limit. At 1 it has nothing in reserve.


class Walker(NamedTuple):
    """The truth about each walker.

    Attributes:
        velocity: vx, vy and wz.
        feet: Shape (robots, 2, 3), in the world.
        foot_difference: How far the first foot is above the other.
    """

    velocity: Array
    gravity: Array
    spin: Array
    feet: Array
    foot_difference: Array
    contacts: Array

    @classmethod
    def of(cls, step: Step) -> "Walker":
        trunk, sensed, columns = step.sim.trunk, step.sim.sensordata, step.sim.sensors.columns
        assert trunk is not None
        gravity = gravity_in_frame(trunk.orientation)
        ahead = _in_the_plane(trunk.velocity) * np.exp(-1j * heading_of(trunk.orientation))
        velocity = np.column_stack([ahead.real, ahead.imag, -(trunk.spin * gravity).sum(axis=1)])
        feet = sensed[:, columns["feet"]].reshape(-1, 2, 3)
        contacts = np.minimum(sensed[:, columns["contacts"]], 1)
        return cls(velocity, gravity, trunk.spin, feet, feet[:, 0, 2] - feet[:, 1, 2], contacts)


def walking_reward(step: Step, stance: StandingPose, wanted: Array) -> Array:
    """Each robot's reward for a tick in which it was told to go at the vx, vy and wz of `wanted`."""
    walker, standing, difficulty = Walker.of(step), np.asarray(~wanted.any(axis=1)), step.difficulty
    swing = np.where(standing, 0, np.sin(2 * np.pi * step.ticks / CYCLE_TICKS))
    recent = step.memory("velocities", CYCLE_TICKS, 3)
    recent[np.arange(len(recent)), step.ticks % CYCLE_TICKS] = walker.velocity
    aim, balance = _aim(wanted), step.memory("balance")
    balance[:] = _balance(step, walker)
    reward = _following(walker.velocity - aim, mean_velocity(step) - aim) - _unsteadiness(step, walker, stance)
    reward += (1.2 - 0.3 * difficulty) * np.where(standing, walker.contacts.mean(axis=1), _stepping(walker, swing))
    # A beginner that pays for its effort and its risks settles for standing.
    reward += difficulty * (0.2 + balance - _strain(step, stance, standing))
    reward -= _wrong_height(step, walker, stance)
    if ease := 1 - difficulty:
        reward += 0.8 * ease * swing * _weight_shift(step)
    return np.asarray(np.maximum(reward, 0) / USUAL_REWARD)


def mean_velocity(step: Step) -> Array:
    """A whole cycle's mean has no sway in it, so its error can be asked to be small."""
    return np.asarray(np.einsum("rtv->rv", step.memory("velocities", CYCLE_TICKS, 3)) / CYCLE_TICKS)


def prospects(step: Step, wanted: Array) -> Array:
    """For the value network, each about 1 in size: the errors of vx, vy and wz, their pay, the balance, and a push.

    Without them it blurs the reward's sharp peaks and is surprised by each push, and the policy learns from that noise.
    """
    error = mean_velocity(step) - _aim(wanted)
    pay, balance = _following(np.zeros_like(error), error), step.memory("balance")
    threat = step.difficulty * step.greatest_push * np.exp(-step.until_push)
    return np.column_stack([3 * error / (np.abs(error) + NOTABLE_ERROR), pay - 5, 5 * balance - 4, 7 * threat])


def _aim(wanted: Array) -> Array:
    return np.asarray(wanted * AIM + CREEP * wanted.any(axis=1, keepdims=True))


def _following(error: Array, mean_error: Array) -> Array:
    """Wide peaks lead a beginner to the command, and sharp ones make the last few percent pay."""
    speed, mean_speed = np.hypot(error[:, 0], SWAY_WEIGHT * error[:, 1]), np.hypot(mean_error[:, 0], mean_error[:, 1])
    mean_turn = np.abs(mean_error[:, 2])
    moving = _peak(speed, 0.15) + 3.0 * _peak(mean_speed, 0.12) + 2.2 * _peak(mean_speed, 0.035)
    return moving + 0.3 * _peak(error[:, 2] ** 2, 1.0) + 1.25 * _peak(mean_turn, 0.5) + 1.1 * _peak(mean_turn, 0.1)


def _stepping(walker: Walker, swing: Array) -> Array:
    """The feet rise in turn with the phase, which makes a gait appear within the first minute."""
    lifted = np.column_stack([swing, -swing])
    misplaced = np.where(walker.contacts > 0, lifted > DOUBLE_SUPPORT, lifted <= 0).mean(axis=1)
    at_mid_swing = walker.foot_difference * np.sign(swing) / np.maximum(np.abs(swing), DOUBLE_SUPPORT)
    height = np.interp(at_mid_swing, FOOT_LIFTS, LIFT_REWARDS)
    return np.asarray(1.1 * swing**2 * height + 0.45 * (1 - misplaced))


def _balance(step: Step, walker: Walker) -> Array:
    """Nearness of the feet to the capture point, where a walker must step to stop. It shows how to take a push."""
    centre, before = step.sim.batch.bind("subtree_com")[:, step.sim.root_body], step.memory("centre_of_mass", 3)
    velocity = _in_the_plane(centre - before) * RATE * (step.ticks > 1)
    before[:] = centre
    first, second = _in_the_plane(walker.feet).T
    point = _in_the_plane(centre) + velocity * np.sqrt(np.abs(centre[:, 2]) / GRAVITY) - first
    nearest = (second - first) * (point / (second - first)).real.clip(*BETWEEN_THE_FEET)
    return np.interp(np.abs(point - nearest), (SAFE_MISS, HOPELESS_MISS), (1, 0))


def _wrong_height(step: Step, walker: Walker, stance: StandingPose) -> Array:
    """A weak walker would sink until its knees rest on their stops, or lock them and leave the work to its ankles."""
    centre = step.sim.batch.bind("subtree_com")[:, step.sim.root_body, Z]
    return np.interp(centre - walker.feet[..., Z].min(axis=1) - stance.height, RISES, RISE_COSTS)


def _weight_shift(step: Step) -> Array:
    """From -1 on the first foot to 1 on the second. It pays a beginner long before a foot leaves the floor."""
    first, second = (np.abs(step.sensor(name)[:, 2]) for name in LOADS)
    return np.asarray((second - first) / (first + second + 1))


def _unsteadiness(step: Step, walker: Walker, stance: StandingPose) -> Array:
    """It eases as the pushes grow, since a walker must lean and stride to take them."""
    lean, rocking = np.square(walker.gravity[:, :2]).sum(axis=1), np.square(walker.spin[:, :2]).sum(axis=1)
    straying = np.square(step.targets[:, 0] - step.default_pose)[:, stance.legs].sum(axis=1)
    return (3 - 2 * step.difficulty) * (2 * lean + 0.01 * rocking + 0.035 * straying)


def _strain(step: Step, stance: StandingPose, standing: Array) -> Array:
    """Chatter, heat, asking more of a motor than it has, and fidgeting when told to stand."""
    legs, servos = stance.legs, step.sim.servos
    now, before, earlier = step.targets[:, :, legs].swapaxes(0, 1)
    effort = (np.abs(servos["demand"]) * servos["torque_per_duty"] / np.maximum(servos["torque_limit"], 1e-3))[:, legs]
    chatter = np.square(now - 2 * before + earlier).sum(axis=1)
    fidgeting = standing * np.abs(servos["speed"][:, legs]).mean(axis=1)
    heat = np.square(servos["torque"][:, legs]).mean(axis=1)
    return 3 * chatter + 0.1 * heat + np.interp(effort, EFFORTS, EFFORT_COSTS).sum(axis=1) + fidgeting


def _peak(error: Array, width: float) -> Array:
    return np.exp(-error / width)


def _in_the_plane(vectors: Array) -> Array:
    """x and y as one complex number."""
    return vectors[..., 0] + 1j * vectors[..., 1]
