"""Contracts for well-known policies whose ONNX files say nothing about themselves."""

from collections.abc import Callable

from robot_bridge.errors import InputError
from robot_bridge.policy.contract import EVERY_JOINT, Action, Command, Contract, Goal, Term
from robot_bridge.robot.description import load_robot

DUCK_COMMANDS = {
    "vx": (-0.15, 0.15),
    "vy": (-0.2, 0.2),
    "wz": (-1.0, 1.0),
    "neck_pitch": (-0.34, 1.1),
    "head_pitch": (-0.78, 0.78),
    "head_yaw": (-1.5, 1.5),
    "head_roll": (-0.5, 0.5),
}
DUCK_HEAD = "neck_pitch", "head_pitch", "head_yaw", "head_roll"
MOST_NECK_PITCH = 0.1  # rad. Further on, the head's weight topples a walking Duck.
GOAL_POSE = {"goal_x": None, "goal_y": None, "goal_z": None, "aim_w": 1.0, "aim_x": 0.0, "aim_y": 0.0, "aim_z": 0.0}


def _duck(name: str, last_terms: list[Term], speed_limit: float | None, **ranges: tuple[float, float]) -> Contract:
    """As apirrone/Open_Duck_Playground trains it. docs/contracts.md lists where its other programs differ."""
    robot = load_robot("open-duck")
    return Contract(
        name=name,
        robot=robot.name,
        rate=50,
        joints=robot.joint_names,
        default_pose=tuple(robot.home),
        observations=(
            Term(kind="gyro"),
            Term(kind="accelerometer"),
            Term(kind="command", names=tuple(DUCK_COMMANDS)),
            Term(kind="joint_position", relative=True),
            Term(kind="joint_speed", scale=0.05),
            Term(kind="past_action", history=3, order="newest_first", delay=1),
            *last_terms,
        ),
        action=Action(mode="offset", scale=0.25, speed_limit=speed_limit),
        commands={name: Command(low=low, high=high) for name, (low, high) in (DUCK_COMMANDS | ranges).items()},
        settings={EVERY_JOINT: {"p": 30, "i": 0, "d": 0, "acceleration": 0}} | {joint: {"p": 8} for joint in DUCK_HEAD},
        supply_voltage=7.4,
    )


def _duck_walk(name: str) -> Contract:
    """Training never teaches the head to follow its commands, so the Duck's runtime adds them to the targets."""
    trained = _duck_walk_as_trained(name)
    neck = Command(low=DUCK_COMMANDS["neck_pitch"][0], high=MOST_NECK_PITCH)
    action = trained.action.model_copy(update={"commanded": DUCK_HEAD})
    return trained.model_copy(update={"action": action, "commands": trained.commands | {"neck_pitch": neck}})


def _duck_walk_as_trained(name: str) -> Contract:
    phase = Term(kind="phase", period=0.54, starts_at_zero=True)
    return _duck(name, [Term(kind="last_target"), Term(kind="contacts", width=2), phase], speed_limit=5.24)


def _duck_walk_sim_runner(name: str) -> Contract:
    """As upstream's `mujoco_infer.py` feeds it, for repeating figures that were measured with that program."""
    changes: dict[str, dict[str, object]] = {
        "accelerometer": {"offset": (1.3, 0.0, 0.0)},
        "past_action": {"delay": 0},
        "phase": {"starts_at_zero": False, "shift": 1 / 27},
    }
    trained = _duck_walk_as_trained(name)
    terms = tuple(term.model_copy(update=changes.get(term.kind)) for term in trained.observations)
    return trained.model_copy(update={"observations": terms})


def _duck_stand(name: str) -> Contract:
    still = 0.0, 0.0
    return _duck(name, [Term(kind="contacts", width=2)], None, vx=still, vy=still, wz=still, head_yaw=(-2.7, 2.7))


def _so101_reach(name: str) -> Contract:
    """As MuammerBay/isaac_so_arm101 trains it, where the simulator caps joint speed at 1.5 rad/s."""
    robot = load_robot("so101")
    return Contract(
        name=name,
        robot=robot.name,
        rate=30,
        joints=robot.joint_names,
        default_pose=(0, 0, 0, 1.57, 0, 0),
        observations=(
            Term(kind="joint_position", relative=True),
            Term(kind="joint_speed"),
            Term(kind="external", names=tuple(GOAL_POSE)),
            Term(kind="past_action"),
        ),
        action=Action(mode="offset", joints=robot.joint_names, scale=0.5, speed_limit=1.5),
        goal=Goal(body="gripper_link"),
        commands={name: Command(default=default) for name, default in GOAL_POSE.items()},
        settings={EVERY_JOINT: {"p": 16, "i": 0, "d": 32, "acceleration": 254}},
    )


def _so100_reach(name: str) -> Contract:
    """That project's task for the SO-100, whose URDF has other zeros, a reversed pan, and its front towards -y."""
    reach = _so101_reach(name)
    changes = {
        "frame": "so100-urdf",
        "default_pose": (0.0, 1.57, -1.57, 1.0, -1.57, 0.0),
        "action": reach.action.model_copy(update={"joints": load_robot("so101").joint_names[:-1]}),
        "goal": Goal(body="gripper"),
    }
    return reach.model_copy(update=changes)


BUILT_IN: dict[str, Callable[[str], Contract]] = {
    "open-duck-walk": _duck_walk,
    "open-duck-stand": _duck_stand,
    "so101-reach": _so101_reach,
    "so101-reach-no-gripper": _so100_reach,
    "open-duck-walk-sim-runner": _duck_walk_sim_runner,  # After open-duck-walk, so never chosen by shape.
}


def built_in(name: str) -> Contract:
    """The built-in contract of this name, which is a key of `BUILT_IN`."""
    if name not in BUILT_IN:
        raise InputError(f"there is no built-in contract {name!r}.\nUse one of {', '.join(BUILT_IN)}, or a file.")
    return BUILT_IN[name](name)
