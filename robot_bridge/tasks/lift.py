"""`lift`: pick an object up from the table, and hold it."""

from dataclasses import dataclass

import mujoco
import numpy as np

from robot_bridge.evaluate import metrics
from robot_bridge.evaluate.trace import Trace
from robot_bridge.physics.objects import CUBE, CUBE_SIDE, add_object, object_body
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.policy.contract import GOAL, OBJECT, OBJECT_PLACE, OBJECT_SENSOR, Action, Contract, Goal, Term
from robot_bridge.policy.joints import frame_of
from robot_bridge.robot.description import Robot
from robot_bridge.tasks.grasping import between_the_jaws, grasping_targets
from robot_bridge.tasks.reach import RATE, STRIDE, arm_penalty
from robot_bridge.tasks.task import Judgement, Step, Task, Trial
from robot_bridge.types import Array

CUBE_SPREAD, OWN_SPREAD = (0.04, 0.08), (0.01, 0.01)  # m either way. A scene's own object may stand on something small.
FULL_LIFT = 0.1  # m. What counts as no error, for a policy that takes no goal.
START = {"wrist_flex": 1.4, "gripper": 0.7}  # Pointing down, with the jaw open.


@dataclass(frozen=True)
class Lift(Task):
    """Pick up the scene's object, or else a 3 cm cube of 20 g, whose position the policy gets as `object_x` and so on.

    Attributes:
        height: How far the object must have risen through the last fifth of a run, in m.
        spread: How far either way in x and y the object may start from its place in the scene, in m.
    """

    height: float = 0.04
    spread: tuple[float, float] | None = None

    name = "lift"
    error_title = "object's error, m"
    episode_seconds = 4.0
    timestep = 0.004
    needs_table = True

    @property
    def rule(self) -> str:
        return f"lifts the object by {self.height:g} m and holds it"

    @property
    def _full_lift(self) -> float:
        return max(FULL_LIFT, self.height)

    def furnish(self, spec: mujoco.MjSpec, robot: Robot) -> None:
        add_object(spec, robot)

    def place(self, sim: VectorSim, robots: Array, rng: np.random.Generator) -> None:
        name = sim.model.body(object_body(sim.model)).name
        spread = np.array(self.spread or (CUBE_SPREAD if name == CUBE else OWN_SPREAD))
        sim.free_body(name).position[robots, :2] += rng.uniform(-spread, spread, (len(robots), 2))
        sim.batch.forward(robots)

    def trial(self, robot: Robot, number: int | None, rng: np.random.Generator) -> Trial:
        return Trial({})

    def judge(self, trace: Trace, contract: Contract) -> Judgement:
        """The error is the object's distance from the policy's goal for it, or with none, from a full lift."""
        position, rows = trace.extra[OBJECT_SENSOR], metrics.last_fifth(trace)
        risen = position[:, rows, 2] - position[:, :1, 2]
        error = np.maximum(self._full_lift - risen, 0)
        if set(GOAL) <= set(trace.command_names):
            goal = np.stack([metrics.command(trace, name)[:, rows] for name in GOAL], axis=-1)
            error = np.linalg.norm(frame_of(contract, trace.robot).point_to_ours(goal) - position[:, rows], axis=-1)
        return Judgement(risen.min(axis=1) >= self.height, error.mean(axis=1))

    def contract(self, robot: Robot) -> Contract:
        return Contract(
            rate=RATE,
            default_pose={name: angle for name, angle in START.items() if name in robot.joint_names} or None,
            observations=(
                Term(kind="joint_position", relative=True, history=2),
                Term(kind="last_target", relative=True),
                Term(kind="object_from_tip", axes="tip", scale=10),
                Term(kind="gripper_load"),
                Term(kind="external", names=OBJECT_PLACE, scale=5),
            ),
            observation_clip=(-10, 10),
            action=Action(
                mode="incremental",
                clip=(-1, 1),
                scale=tuple(STRIDE * (2 if joint.gripper else 1) for joint in robot.joints),
            ),
            goal=Goal(body=OBJECT),
        )

    def reward(self, step: Step) -> Array:
        """In stages: come near with the jaw open, close it there, and lift."""
        sim, robot = step.sim, step.sim.robot
        position, rest = step.sensor(OBJECT_SENSOR), _resting_height(step)
        distance = np.linalg.norm(between_the_jaws(robot, sim.angles)[0] - position, axis=1)
        nearness = (np.exp(-distance / 0.1) + np.exp(-distance / 0.02)) / 2
        jaw = int(robot.is_gripper.argmax())
        angle, target = sim.servos["position"][:, jaw], step.targets[:, 0, jaw]
        is_around = distance < CUBE_SIDE / 2
        opening = np.where(
            is_around, 1 + (1 - target / START["gripper"]).clip(0, 1), (angle / START["gripper"]).clip(0, 1)
        )
        # Going far higher pays less, or the arm would drift up and back until it nears itself.
        lifted = np.sqrt(np.interp((position[:, 2] - rest) / self._full_lift, (0, 1, 1.3, 3), (0, 1, 1, 0.25)))
        reward = 0.1 + 0.5 * nearness + 0.15 * opening + lifted * (distance < CUBE_SIDE)
        return np.asarray(np.maximum(reward - arm_penalty(step), 0))

    def privileged(self, step: Step) -> Array:
        way = step.sensor(OBJECT_SENSOR) - between_the_jaws(step.sim.robot, step.sim.angles)[0]
        return np.column_stack([way, step.sim.servos["duty"]])

    def demonstration(self, step: Step) -> Array:
        return grasping_targets(step, _resting_height(step) + self._full_lift)


def _resting_height(step: Step) -> Array:
    """Where each object was as its episode began. The first call of an episode notes it."""
    rest = step.memory("resting_height")
    rest[:] = np.where(step.ticks <= 1, step.sensor(OBJECT_SENSOR)[:, 2], rest)
    return rest
