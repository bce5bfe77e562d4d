"""A plain way to pick up a cube, for a beginner to copy: hover over it, sink, close the jaw and rise."""

import numpy as np

from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.physics.objects import CUBE_SIDE
from robot_bridge.policy.contract import OBJECT_SENSOR
from robot_bridge.robot.description import Robot
from robot_bridge.tasks.reach import STRIDE
from robot_bridge.tasks.task import Step
from robot_bridge.types import Array

CLEARANCE = 0.005  # m between the fixed finger and the cube
OFF_CENTRE, HOVERING = (0.005, 0.02), (0.0, 0.045)  # m to the side of the cube, and how high above it to be there
CLOSING_DISTANCES, OPENINGS = (0.011, 0.016), (0.0, 1.0)  # m from the cube, and how far to open the jaw
GRIPPING_LEADS = 0.01, 0.04  # rad by which the jaw's target leads a jaw that has stopped: a touch, and a firm grip
STOPPED_SPEED = 0.5  # rad/s
LEVER = 0.05  # m. Makes the hand's tilt count like a distance.
NUDGE, DAMPING = 1e-4, 1e-3  # rad for the Jacobian; m² against singular poses
PULL, BRAKE = 0.2, 0.1  # Shares in one tick, of the way left to go and of the targets' lead over the joints.


def between_the_jaws(robot: Robot, angles: Array) -> tuple[Array, Array]:
    """Where the middle of a cube is as the jaw closes, and the tip's rotation.

    The tip is on the fixed finger, with its x axis along that finger and its z axis towards the other.
    """
    tip, rotation = kinematics_of(robot).tip_pose(angles)
    return tip + rotation[..., 2] * (CUBE_SIDE / 2 + CLEARANCE), rotation


def grasping_targets(step: Step, height: Array) -> Array:
    """The next tick's targets, on the way to holding each robot's cube at its `height` in the world."""
    robot, angles, targets = step.sim.robot, step.sim.angles, step.targets[:, 0]
    jaw = int(robot.is_gripper.argmax())
    places, rotations = between_the_jaws(robot, angles[:, None] + NUDGE * np.eye(angles.shape[1] + 1)[:, 1:])
    fingers = LEVER * rotations[..., 0]
    hands = np.concatenate([places, fingers], axis=-1)
    jacobian = (hands[:, 1:] - hands[:, :1]) / NUDGE

    way = step.sensor(OBJECT_SENSOR) - places[:, 0]
    opening = np.interp(np.linalg.norm(way, axis=1), CLOSING_DISTANCES, OPENINGS)
    lead = (angles - targets)[:, jaw] * (np.abs(step.sim.servos["speed"][:, jaw]) < STOPPED_SPEED)
    grip = (1 - opening) * np.interp(lead, GRIPPING_LEADS, (0, 1))
    way[:, 2] += np.interp(np.hypot(way[:, 0], way[:, 1]), OFF_CENTRE, HOVERING) + grip * (height - places[:, 0, 2])
    error = np.column_stack([way, (0, 0, -LEVER) - fingers[:, 0]])

    normal = jacobian @ jacobian.swapaxes(1, 2) + DAMPING * np.eye(angles.shape[1])
    steps = PULL * np.linalg.solve(normal, jacobian @ error[..., None])[..., 0] - BRAKE * (targets - angles)
    steps /= np.maximum(np.abs(steps).max(axis=1, keepdims=True) / STRIDE, 1)
    steps[:, jaw] = PULL * (opening * step.default_pose[jaw] - targets[:, jaw])
    return np.asarray(targets + steps)
