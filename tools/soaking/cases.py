"""What one seed stands for: a robot as its owner has it, its faults, and what the owner runs on it."""

from dataclasses import dataclass, field, replace
from random import Random
from typing import Literal

from robot_bridge.motion.config import MAX_SPEED, SafetyConfig
from robot_bridge.robot.description import Robot, load_robot

Style = Literal["swing", "jump", "press", "curl", "walk"]
Mishap = Literal["nan", "raise", "interrupt", "stall"]

ARM_SHARE, IDENTIFY_SHARE = 0.7, 0.03
CAMERA = 0.04  # kg
# When faults may start, in seconds. These reach from before arming to the end of parking.
FAULT_WINDOWS = {("arm", "run"): 9.0, ("legged", "run"): 5.5, ("arm", "identify"): 30.0, ("legged", "identify"): 30.0}

FIRMWARE_READINGS = {
    "torque_on": ("hold", "snap"),
    "zero_acceleration": ("maximum", "50"),
    "sync_read": ("gap", "stall"),
    "turn_counter": ("hidden", "wraps"),
    "state_reset": ("limp", "powered"),
}
# {j} is a joint, {t} a time, {span} a start and an end, {p} a small probability and {n} a place in the chain.
FAULTS = """
    loss={p} corrupt={p} late={p} noise={p} request_loss={p} spikes={p} echo=1 loss=0.5@{span} corrupt=0.9@{span}
    {j}.loss=0.3 {j}.silent=1@{t} {j}.silent=1@{span} cut={n}@{t} cut={n}@{span} unplug=1@{t} {j}.bad_sync_read=1
    {j}.blocked=1@{t} {j}.blocked=1@{t} {j}.blocked=1@{span} {j}.temperature=68@{t} {j}.temperature=80@{t} heating=100
    {j}.brownout=1@{t} brownout=1@{t} {j}.power_cycle=1@{t} power_cycle=1@{t} voltage=2.5@{span} voltage=16@{t}
    drain=0.4 supply_resistance=2 {j}.turns=1 {j}.turns=-1 r18=28 {j}.encoder_fault=1@{t}
    {j}.firmware=3.9 settings=factory {j}.r33=1 registers=71
"""
OWN_FAULTS = {
    "arm": "gripper.obstacle=0.4 gripper.obstacle=0.8 scenario=deep-fold shoulder_lift.blocked=1@{t} wheels=3",
    "legged": """
        imu=frozen@{t} imu=silent@{t} imu=silent@{span} feet=open feet=closed offsets=1 shove=1.5@{t}
        shove=1.5@{t}&{j}.silent=1@{t}
    """,
}
# With these, a host may refuse to start. With the second kind it must.
EXCUSES_TO_REFUSE = {"arm": "{j}.r8=0 locked_writes=drop", "legged": "{j}.r8=0 locked_writes=drop torque=0"}
REASONS_TO_REFUSE = {"arm": "2.id=1 {j}.baud=115200 leader=1 leader=1", "legged": "{j}.baud=115200 lying=1"}


@dataclass(frozen=True)
class Command:
    """One `run` of an unruly policy, or the motion of `identify`.

    Attributes:
        style: How the policy moves. See `policies.unruly_policy`.
        duration: Of the policy, in seconds.
        acceleration: The servos' Acceleration register, if the policy's contract sets it.
        mishap: What goes wrong in the policy at `mishap_tick`.
        stall: For how many seconds of the robot's time it then stalls, if that is the mishap.
        recorded: Whether a `run` is recorded.
    """

    name: Literal["run", "identify"] = "run"
    style: Style = "swing"
    duration: float = 3.0
    safety: SafetyConfig = field(default_factory=SafetyConfig)
    acceleration: int | None = None
    mishap: Mishap | None = None
    mishap_tick: int = 0
    stall: float = 0.0
    recorded: bool = False


@dataclass(frozen=True)
class Case:
    """An emulated robot, and the commands that it is given in turn.

    Attributes:
        refusal: Whether its settings are such that a host `may` or `must` refuse it, whatever else happens.
    """

    seed: int
    url: str
    commands: tuple[Command, ...]
    refusal: Literal["may", "must"] | None = None


def draw_case(seed: int) -> Case:
    rng = Random(seed)
    robot = load_robot("so101" if rng.random() < ARM_SHARE else "open-duck")
    settings = [f"seed={seed}", *(f"{name}={rng.choice(choices)}" for name, choices in FIRMWARE_READINGS.items())]
    name: Literal["run", "identify"] = "identify" if rng.random() < IDENTIFY_SHARE else "run"
    safety = SafetyConfig()
    if robot.kind == "arm":
        stated_payload, payload = rng.choice([(0.0, 0.0), (0.0, 0.0), (0.0, CAMERA), (CAMERA, CAMERA), (0.1, 0.1)])
        safety = SafetyConfig(payload=stated_payload, table_height=rng.choices((0.0, 0.01, -0.03), (18, 1, 1))[0])
        settings += [f"payload={payload}", f"table_height={safety.table_height}", *_owners_arm(robot, rng)]
    else:
        settings += [f"supply={rng.choice((7.4, 8.4))}", *(["stand=1"] if name == "identify" else [])]

    faults = rng.sample((FAULTS + OWN_FAULTS[robot.kind]).split(), rng.choice((0, 0, 1, 1, 1, 2, 3)))
    refusal = rng.choices(["may", "must", None], weights=(3, 5, 92))[0]
    if refusal:
        faults.append(rng.choice((REASONS_TO_REFUSE if refusal == "must" else EXCUSES_TO_REFUSE)[robot.kind].split()))
    if robot.kind == "legged" and {"registers=71", "settings=factory"} <= set(faults):
        refusal = refusal or "may"  # Its acceleration is capped for good.
    if "leader=1" in faults:  # It has its own supply.
        settings = [setting for setting in settings if not setting.startswith("supply=")]
    if "lying=1" in faults:
        settings = [setting for setting in settings if setting != "stand=1"]
    settings += [_filled_in(fault, robot, FAULT_WINDOWS[robot.kind, name], rng) for fault in faults]

    commands = [_draw_command(name, robot, safety, rng)]
    if rng.random() < 0.2:  # The next command takes the robot as the first left it.
        commands.append(Command(duration=0.5, safety=safety))
    return Case(seed, f"sim://{robot.name}?{'&'.join(settings)}", tuple(commands), refusal)


def _owners_arm(robot: Robot, rng: Random) -> list[str]:
    settings = [f"supply={rng.choice((5, 5, 7.4, 8.4, 12, 12))}"]
    if rng.random() < 0.6:
        settings.append("calibration=owner")
    if rng.random() < 0.5:  # No two arms' stops are quite alike.
        joint = rng.choice(robot.joints[:4])
        settings.append(f"{joint.name}.stop_span={(joint.stop_span or 0) + rng.uniform(-0.03, 0.07):.3f}")
    left = rng.random()
    if left < 0.2:
        settings.append("torque=1")
    if left < 0.1:  # In mid-air, and not folded.
        lift, elbow = rng.uniform(-0.6, 0.3), rng.uniform(-0.8, 0.0)
        settings += [f"shoulder_lift.angle={lift:.2f}", f"elbow_flex.angle={elbow:.2f}", "wrist_flex.angle=0"]
    return settings


def _filled_in(fault: str, robot: Robot, window: float, rng: Random) -> str:
    start = rng.triangular(0, window)
    return fault.format(
        j=rng.choice(robot.joint_names),
        t=f"{start:.3f}",
        span=f"{start:.3f}-{start + 10 ** rng.uniform(-2, 0.3):.3f}",
        p=round(rng.uniform(0.01, 0.1), 3),
        n=rng.randrange(len(robot.joints)),
    )


def _draw_command(name: Literal["run", "identify"], robot: Robot, safety: SafetyConfig, rng: Random) -> Command:
    is_arm = robot.kind == "arm"
    max_speed = rng.choice((0.6, 2.0)) if is_arm and name == "run" and rng.random() < 0.12 else MAX_SPEED
    safety = replace(safety, max_speed=max_speed)
    if name == "identify":
        return Command(name, safety=safety, recorded=True)
    styles: list[Style] = ["swing", "jump", "jump", "press", "curl"] if is_arm else ["walk", "walk", "walk", "swing"]
    mishaps: list[Mishap | None] = ["nan", "raise", "interrupt", "stall", None]
    return Command(
        style=rng.choice(styles),
        safety=safety,
        acceleration=50 if is_arm and rng.random() < 0.25 else None,
        mishap=rng.choices(mishaps, weights=(1, 1, 1, 2 if is_arm else 5, 10))[0],
        mishap_tick=rng.randrange(140),
        stall=round(0.1 * 20 ** rng.random(), 2),  # 0.1 to 2 s
        recorded=rng.random() < 0.25,
    )
