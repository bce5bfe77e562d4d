"""`reach`: bring an arm's tip, or another part of it, to a goal."""

from dataclasses import dataclass

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.evaluate import metrics
from robot_bridge.evaluate.objectives import REACHING_TOLERANCE
from robot_bridge.evaluate.trace import Trace
from robot_bridge.policy.contract import GOAL, Action, Command, Contract, Goal, Term
from robot_bridge.policy.goal import goal_point, goal_title
from robot_bridge.robot.description import Robot
from robot_bridge.tasks.task import Judgement, Step, Task
from robot_bridge.types import Array

Point = tuple[float, float, float]

RATE = 50
STRIDE = 0.03  # rad a tick, at an action of 1
NEAR = 0.02  # m. Within this, the policy also sees its error magnified.
# The usual box of goals, in shares of how far out and how high the body is at home.
OUT, HEIGHT = 0.62, 0.75
HALF_DEPTH, HALF_WIDTH, HALF_HEIGHT = 0.15, 0.4, 0.22


@dataclass(frozen=True)
class Reach(Task):
    """Bring a part of an arm to `goal_x`, `goal_y` and `goal_z`, and hold it there.

    A policy that is tested keeps the body and the range of goals that its own contract states.

    Attributes:
        body: A body or site of the robot's model. By default the tip.
        box: Two opposite corners of the box of goals, in m from the base. By default, a box in front of the arm.
        tolerance: The distance from the goal under which a run passes, in m.
    """

    body: str | None = None
    box: tuple[Point, Point] | None = None
    tolerance: float = REACHING_TOLERANCE

    name = "reach"
    error_title = "reaching error, m"
    episode_seconds = 6.0
    command_seconds = 3.0

    @property
    def rule(self) -> str:
        return f"ends within {self.tolerance:g} m of its goal"

    def misfit(self, contract: Contract, robot: Robot) -> str | None:
        if robot.kind != "arm":
            return f"the {robot.title} is no arm.\nChoose another `task`."
        if not set(GOAL) <= set(contract.command_names):
            return f"it takes no goal.\nName the goal {', '.join(GOAL)} in its contract."
        if goal_point(contract, robot, robot.home) is None:
            return f"its goal is for {goal_title(contract)}.\nName one of {', '.join(robot.links)} as the goal's body."
        return None

    def judge(self, trace: Trace, contract: Contract) -> Judgement:
        error = metrics.reaching_error(trace, contract)
        return Judgement(error < self.tolerance, error)

    def contract(self, robot: Robot) -> Contract:
        joints = tuple(joint.name for joint in robot.joints if not joint.gripper)
        contract = Contract(
            rate=RATE,
            observations=(
                Term(kind="joint_position", joints=joints, relative=True, history=2),
                Term(kind="last_target", joints=joints, relative=True),
                Term(kind="past_action"),
                Term(kind="external", names=GOAL, scale=5),  # Unlike a command it has no default, so must be given.
                Term(kind="goal_error", scale=5),
                Term(kind="goal_error", clip=(-NEAR, NEAR), scale=1 / NEAR),
            ),
            observation_clip=(-10, 10),
            action=Action(mode="incremental", joints=joints, clip=(-1, 1), scale=STRIDE),
            goal=Goal(body=self.body),
        )
        if misfit := self.misfit(contract, robot):
            raise InputError(f"cannot train a policy to reach: {misfit}")
        low, high = self._box(contract, robot).tolist()
        ranges = {name: Command(low=low[i], high=high[i]) for i, name in enumerate(GOAL)}
        return contract.model_copy(update={"commands": ranges})

    def reward(self, step: Step) -> Array:
        sim, goal = step.sim, step.command(*GOAL)
        # From the encoders' own zeros: no policy can see an error of calibration, so it would only be noise.
        reached = goal_point(step.contract, sim.robot, sim.angles + sim.servos["zero_offset"])
        distance = np.linalg.norm(reached - goal, axis=1)
        nearness = sum(np.exp(-distance / width) for width in (0.2, 0.04, 0.008)) / 3
        return np.asarray(np.maximum(0.3 + nearness - arm_penalty(step), 0))

    def _box(self, contract: Contract, robot: Robot) -> Array:
        """The low corner and the high one."""
        if self.box:
            return np.sort(self.box, axis=0)
        home = goal_point(contract, robot, robot.home)
        assert home is not None
        out = np.hypot(*home[:2])
        ahead = np.abs(home[:2]) == np.abs(home[:2]).max()
        centre, half = (
            home * (OUT, OUT, HEIGHT),
            out * np.array([*np.where(ahead, HALF_DEPTH, HALF_WIDTH), HALF_HEIGHT]),
        )
        return np.array([centre - half, centre + half]).round(2)


def arm_penalty(step: Step) -> Array:
    """For needless motion, for jerks, for straying from the default pose, and above all for needing the guard."""
    joints = ~step.sim.robot.is_gripper
    now, before, earlier = step.targets[:, :, joints].swapaxes(0, 1) / STRIDE
    motion, jerk = np.square(now - before).mean(axis=1), np.square(now - 2 * before + earlier).mean(axis=1)
    straying = np.square(step.targets[:, 0] - step.default_pose)[:, joints].mean(axis=1)
    return np.asarray(0.05 * motion + 0.05 * jerk + 0.03 * straying + 0.5 * step.guarded)
