"""The ways in which a robot's MJCF can be unfit for its description. Each check yields sentences that give the cure."""

from collections.abc import Iterator, Sequence

import mujoco
import numpy as np

from robot_bridge.robot.compiled_model import compiled_model
from robot_bridge.robot.description import Robot
from robot_bridge.robot.mjcf import FLOOR
from robot_bridge.types import Array

MAX_SHAPES = 128
UNUSABLE_SHAPES = [int(getattr(mujoco.mjtGeom, f"mjGEOM_{kind}")) for kind in ("MESH", "SDF", "HFIELD")]
SAME_ANGLE = np.radians(1)
SAME_HEIGHT = 0.001  # m
IMU_TURN = np.radians(5)
TRUNK_LEAN = np.radians(30)
STANDING_GAP = 0.02  # m between the soles and the floor. Published keyframes have about half as much.
HOME_OVERLAP, REST_OVERLAP = 0.001, 0.005  # m. At rest an arm lies on the table or on itself.
LARGEST_ROBOT, HEAVIEST_ROBOT = 3.0, 30.0  # m and kg. More means other units.


class PosedRobot:
    """A robot within a compiled model, whose `joints` are its servos' hinges.

    Attributes:
        root: The id of its outermost body.
        floats: Whether that body has a free joint.
        shapes: The ids of its geoms that collide.
        data: The model's state, as `pose` last left it.
    """

    def __init__(self, model: mujoco.MjModel, joints: Sequence[int]) -> None:
        self.model, self.joints, self.data = model, list(joints), mujoco.MjData(model)
        roots = model.body_rootid[model.jnt_bodyid[self.joints]]
        self.root = int(roots[0])
        self.floats = self.root in model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
        self.bodies = np.isin(model.body_rootid, roots)
        collides = (model.geom_contype | model.geom_conaffinity) > 0
        self.shapes = np.flatnonzero(self.bodies[model.geom_bodyid] & collides).tolist()

    def pose(self, angles: Array | None = None) -> None:
        """Take the first keyframe, if there is one, and then put the joints at `angles`, in rad."""
        mujoco.mj_resetDataKeyframe(self.model, self.data, 0)
        if angles is not None:
            self.data.qpos[self.model.jnt_qposadr[self.joints]] = angles
        mujoco.mj_kinematics(self.model, self.data)

    def overlaps(self, depth: float) -> list[tuple[int, int]]:
        """The pairs of geoms that overlap by more than `depth` m, where one is the robot's and neither is loose."""
        model = self.model
        mujoco.mj_collision(model, self.data)
        is_own, is_fixed = self.bodies[model.geom_bodyid], model.body_weldid[model.geom_bodyid] == 0
        deep = self.data.contact.geom[self.data.contact.dist < -depth].tolist()
        return sorted({(a, b) for a, b in deep if is_own[[a, b]].any() and (is_own | is_fixed)[[a, b]].all()})

    def lowest(self, geom: int) -> float:
        """The height of the lowest corner of the box around a geom, in m."""
        centre, half_size = self.model.geom_aabb[geom].reshape(2, 3)
        up = self.data.geom_xmat[geom, 6:]
        return float(self.data.geom_xpos[geom, 2] + up @ centre - np.abs(up) @ half_size)

    def name(self, geom: int) -> str:
        """A geom's name, or else its body's."""
        return str(self.model.geom(geom).name or self.model.body(self.model.geom_bodyid[geom]).name or f"geom {geom}")

    def drivers(self, joint: int) -> list[int]:
        """The ids of the actuators on a joint."""
        on_joints = self.model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT
        return np.flatnonzero(on_joints & (self.model.actuator_trnid[:, 0] == joint)).tolist()

    def has_position_actuator(self, joint: int) -> bool:
        """Whether a joint has just one actuator, which takes an angle."""
        drivers, model = self.drivers(joint), self.model
        return (
            len(drivers) == 1 and model.actuator_biasprm[drivers[0], 1] < 0 and model.actuator_gear[drivers[0], 0] == 1
        )

    def imu_fault(self, name: str) -> str | None:
        """What is wrong with the site `name` as the IMU's, if anything. It leaves the robot in its first keyframe."""
        self.pose()
        site = self.data.site(name)
        if self.model.body_weldid[self.model.site_bodyid[site.id]] != self.model.body_weldid[self.root]:
            return f"The IMU's site, {name}, is on a link that a joint moves. Put the IMU and its site on the trunk."
        turn = np.arccos(np.clip((site.xmat @ self.data.xmat[self.root] - 1) / 2, -1, 1))
        if turn > IMU_TURN:
            return (
                f"The IMU's site, {name}, is turned by {np.degrees(turn):.0f}° from the trunk. Give it x forward, "
                "y left and z up, which is how its readings are reported."
            )
        return None


def model_faults(robot: Robot) -> list[str]:
    """Every reason why the robot's MJCF and description cannot be used together. Raises InputError if it is no MJCF."""
    model = compiled_model(robot.mjcf)
    hinges = np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE).tolist()
    found = {robot.find_joint(model.joint(joint).name): joint for joint in hinges}
    if missing := [name for index, name in enumerate(robot.joint_names) if index not in found]:
        return [f"It has no hinge named {', '.join(missing)}. Name the joints alike in both files."]
    posed = PosedRobot(model, [found[index] for index in range(len(robot.joints))])
    faults = [fault for check in (_units, _joints, _sites, _floor, _shapes, _mounting) for fault in check(robot, posed)]
    return faults or list(_poses(robot, posed))  # A pose means little until all else is right.


def _units(robot: Robot, posed: PosedRobot) -> Iterator[str]:
    posed.pose()
    mass, size = (
        posed.model.body_mass[posed.bodies & (posed.model.body_weldid > 0)].sum(),
        np.ptp(posed.data.xipos[posed.bodies], axis=0).max(),
    )
    if mass > HEAVIEST_ROBOT or size > LARGEST_ROBOT:
        yield f"Its links weigh {mass:.3g} kg and span {size:.3g} m, which these servos cannot move. Use kg and m."


def _joints(robot: Robot, posed: PosedRobot) -> Iterator[str]:
    model = posed.model
    for joint, index in zip(robot.joints, posed.joints, strict=True):
        (low, high), (least, most) = joint.range, model.jnt_range[index]
        both = f"{joint.name} has the range {low:.3g} to {high:.3g} rad, and in the model {least:.3g} to {most:.3g}"
        # An arm's calibration takes a gripper's zero from its closed end, and any other from the middle.
        shift = low - least if joint.gripper else (low + high - least - most) / 2
        if high - low > 2 * np.pi + SAME_ANGLE:
            yield f"{joint.name} has the range {low:g} to {high:g}, which is over a turn. Give it in radians."
        elif model.jnt_limited[index] and max(least - low, high - most) > SAME_ANGLE:
            yield f'{both}. Make them agree. An MJCF is in degrees unless it says <compiler angle="radian"/>.'
        elif model.jnt_limited[index] and robot.kind == "arm" and abs(shift) > SAME_ANGLE:
            yield f"{both}, so calibration would put its zero {np.degrees(abs(shift)):.0f}° off. Make them agree."
        for key, angle in joint.model_dump(include={"home", "rest", "stand", "stand_tall", "stand_tallest"}).items():
            if angle is not None and not low - SAME_ANGLE <= angle <= high + SAME_ANGLE:
                yield f"{joint.name} has its {key} at {angle:g}, outside its range. Give it a {key} inside."
        if not posed.has_position_actuator(index):
            yield f"{joint.name} does not have just one position actuator, with gear 1. Give it one."


def _sites(robot: Robot, posed: PosedRobot) -> Iterator[str]:
    model = posed.model
    own_sites = [model.site(site).name for site in np.flatnonzero(posed.bodies[model.site_bodyid])]
    for key in ("tip_site", "payload_site", "imu_site"):
        if (name := getattr(robot, key)) and name not in own_sites:
            yield f"The robot has no site {name!r}. Add it to the model, or correct {key}."
    if robot.imu_site in own_sites and (fault := posed.imu_fault(str(robot.imu_site))):
        yield fault
    for foot in robot.foot_geoms:
        if not any(model.geom(geom).name.startswith(foot) for geom in posed.shapes):
            yield f"The robot has no geom {foot!r} that collides. Name its sole so, or correct foot_geoms."


def _floor(robot: Robot, posed: PosedRobot) -> Iterator[str]:
    if robot.kind == "bench":
        return
    model, floor = posed.model, mujoco.mj_name2id(posed.model, mujoco.mjtObj.mjOBJ_GEOM, FLOOR)
    if floor < 0 or model.geom_type[floor] != mujoco.mjtGeom.mjGEOM_PLANE:
        yield f'It has no floor. Add <geom name="{FLOOR}" type="plane" size="1 1 0.05" priority="1"/> to its worldbody.'
        return
    posed.pose()
    if abs(posed.data.geom_xpos[floor, 2]) > SAME_HEIGHT or posed.data.geom_xmat[floor, 8] < np.cos(SAME_ANGLE):
        yield "Its floor is not level at height 0, where the guard takes it to be. Move the floor and the robot there."
    meets = model.geom_contype & model.geom_conaffinity[floor] | model.geom_conaffinity & model.geom_contype[floor]
    if posed.shapes and not meets[posed.shapes].any() and floor not in np.r_[model.pair_geom1, model.pair_geom2]:
        yield "Nothing of the robot collides with its floor. Correct their contype and conaffinity."


def _shapes(robot: Robot, posed: PosedRobot) -> Iterator[str]:
    model = posed.model
    if unusable := [posed.name(geom) for geom in posed.shapes if model.geom_type[geom] in UNUSABLE_SHAPES]:
        yield (
            f"The guard cannot use the meshes of {', '.join(dict.fromkeys(unusable))}. Give those links boxes or "
            'capsules, and give the meshes contype="0" conaffinity="0".'
        )
    if len(posed.shapes) > MAX_SHAPES:
        yield f"It has {len(posed.shapes)} collision shapes. Merge some: the limit is {MAX_SHAPES}."
    if robot.kind != "bench" and not model.body_weldid[model.geom_bodyid[posed.shapes]].any():
        yield "No link has a collision shape, so nothing can be guarded. Give each a box or a capsule."


def _mounting(robot: Robot, posed: PosedRobot) -> Iterator[str]:
    if robot.kind == "arm" and posed.floats:
        yield 'An arm stands still, but its base has a free joint. Remove that, or say kind = "legged".'
    if robot.kind == "legged" and not posed.floats:
        yield 'A legged robot moves about, but its trunk has no free joint. Add one, or say kind = "bench".'
    gravity = posed.model.opt.gravity
    if not np.allclose(gravity, mujoco.MjOption().gravity, atol=0.1):
        yield f"Its gravity is {gravity.tolist()}. Remove that option, and draw the robot with z up."


def _poses(robot: Robot, posed: PosedRobot) -> Iterator[str]:
    if robot.kind == "legged":
        posed.pose()
        gap = min(map(posed.lowest, posed.shapes))
        if posed.data.xmat[posed.root, 8] < np.cos(TRUNK_LEAN):
            yield "Its trunk does not start with z up. Give the body with the free joint x forward, y left and z up."
        elif abs(gap) > STANDING_GAP:
            yield f"Its soles start at a height of {gap:.3f} m. Give it a first keyframe that stands on the floor."
    poses = {"home": (robot.home, HOME_OVERLAP), "rest": (robot.rest, REST_OVERLAP)} if robot.kind != "bench" else {}
    for key, (angles, depth) in poses.items():
        posed.pose(angles)
        # A walker's height follows its legs, so only its own shapes count.
        pairs = [pair for pair in posed.overlaps(depth) if robot.kind == "arm" or set(pair) <= set(posed.shapes)]
        for first, second in pairs[:1]:
            yield (
                f"At {key}, {posed.name(first)} and {posed.name(second)} overlap. Choose another {key}, or if they "
                "are links that nest by design, <exclude> their bodies."
            )
