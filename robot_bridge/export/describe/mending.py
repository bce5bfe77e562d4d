"""Changes a copy of somebody's model until the guard and the simulator can use it."""

from collections import Counter, defaultdict
from itertools import combinations

import mujoco
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.frames.convert import move_scene
from robot_bridge.frames.frame import Frame
from robot_bridge.frames.match import PLAY_SUFFIX, remove_meshes
from robot_bridge.robot.mjcf import FLOOR, compile_spec
from robot_bridge.robot.model_faults import SAME_HEIGHT, UNUSABLE_SHAPES, PosedRobot
from robot_bridge.types import Array

# An STS3215 as TheRobotStudio/SO-ARM100 states it, for a model that has no servos.
STOCK_STIFFNESS, STOCK_TORQUE = 17.8, 2.94
STOCK_JOINT = {"damping": (0.6, 0, 0), "frictionloss": 0.052, "armature": 0.028}
THINNEST_BOX = 0.0005  # m, as a half size.
# The guard and the floor see such a shape. In simulation it meets no other link.
GUARDED_ONLY = {"contype": 0, "conaffinity": 1 << 15}
NESTING_POSES, NESTING_GAP = 24, 0.005  # m. The guard keeps about so much between links that are two joints apart.
PLANE = mujoco.mjtGeom.mjGEOM_PLANE


def servo_hinges(model: mujoco.MjModel) -> list[int]:
    """The ids of the hinges that have servos: those with actuators, or all if none has, in the largest mechanism."""
    hinges = np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE).tolist()
    driven = model.actuator_trnid[model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT, 0]
    servos = [joint for joint in hinges if joint in driven]
    servos = servos or [joint for joint in hinges if not model.joint(joint).name.endswith(PLAY_SUFFIX)]
    mechanisms = defaultdict(list)
    for joint in servos:
        mechanisms[model.body_rootid[model.jnt_bodyid[joint]]].append(joint)
    if not mechanisms:
        raise InputError("the model has no hinges.\nGive a model with one hinge for each servo.")
    *others, largest = sorted(mechanisms.values(), key=len)
    if others and len(others[-1]) == len(largest):
        raise InputError(f"the model has several mechanisms of {len(largest)} hinges.\nGive the file that holds one.")
    if sliding := [joint for joint in driven if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE]:
        raise InputError(
            f"an actuator drives the sliding joint {model.joint(sliding[0]).name}, but a servo turns.\n"
            "Model it as a hinge at the servo's shaft."
        )
    return largest


class ModelCopy:
    """A spec that is being mended. Each method makes one kind of change, where it is needed, and says so in `notes`."""

    def __init__(self, spec: mujoco.MjSpec) -> None:
        self.spec, self.notes = spec, list[str]()
        spec.compiler.fusestatic = False  # A URDF's base would become part of the world.
        defaults = mujoco.MjOption()  # Training models cut the solver short, and then gears that hold fell the robot.
        spec.option.iterations, spec.option.ls_iterations = defaults.iterations, defaults.ls_iterations
        model = compile_spec(spec)
        self.joints = [spec.joints[joint] for joint in servo_hinges(model)]
        for number, joint in enumerate(self.joints, 1):
            joint.name = joint.name or f"joint_{number}"

    def posed(self) -> PosedRobot:
        """The robot as it is now, in its first keyframe."""
        model = compile_spec(self.spec)
        posed = PosedRobot(model, [joint.id for joint in self.joints])
        posed.pose()
        return posed

    def state_masses(self) -> None:
        """Name each link and write its mass out, so that it no longer depends on shapes."""
        posed, guessed = self.posed(), []
        links = [(body, posed.model.body(body.id)) for body in self.spec.bodies if posed.bodies[body.id]]
        for body, compiled in links:
            body.name = body.name or f"link_{compiled.id}"
            if compiled.mass[0] and (not body.explicitinertial or self.spec.compiler.inertiafromgeom == 1):
                guessed += [body.name] if compiled.weldid[0] else []
                body.mass, body.inertia, body.explicitinertial = compiled.mass[0], compiled.inertia, True
                body.ipos, body.iquat, body.fullinertia = compiled.ipos, compiled.iquat, [np.nan] * 6
        self.spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO
        if guessed:
            self.notes.append(
                f"The masses of {', '.join(guessed)} come from their shapes. Weigh them: "
                "they set the scale of every measured torque."
            )

    def box_meshes(self) -> None:
        """Put a box around each mesh that collides, or around every mesh of a link that has no other shape."""
        posed = self.posed()
        model, solid_links = posed.model, posed.model.geom_bodyid[posed.shapes]
        boxes = []
        for geom in self.spec.geoms:
            compiled = model.geom(geom.id)
            body = compiled.bodyid[0]
            if posed.bodies[body] and compiled.type[0] in UNUSABLE_SHAPES:
                if geom.id in posed.shapes:
                    filters = {"contype": geom.contype, "conaffinity": geom.conaffinity, "friction": geom.friction}
                    boxes.append((geom.parent, _box_around(model, geom.id) | filters | {"name": geom.name}))
                elif body not in solid_links:
                    boxes.append((geom.parent, _box_around(model, geom.id) | GUARDED_ONLY))
        remove_meshes(self.spec)
        for link, box in boxes:
            link.add_geom(self.spec.default, type=mujoco.mjtGeom.mjGEOM_BOX, density=0, **box)
        if boxes:
            self.notes.append(f"{len(boxes)} meshes became boxes, which the guard can use.")

    def make_links_solid(self) -> None:
        """Let the shapes of a link collide if none of them does, as in a model that lists its contacts in pairs."""
        posed = self.posed()
        model = posed.model
        ghosts = posed.bodies[model.geom_bodyid] & ~np.isin(model.geom_bodyid, model.geom_bodyid[posed.shapes])
        # A walker's feet would otherwise press each other's switches as it hangs.
        guarded_only = np.flatnonzero(ghosts).tolist() + (posed.shapes if posed.floats else [])
        for geom in [geom for geom in self.spec.geoms if geom.id in guarded_only]:
            geom.contype, geom.conaffinity = GUARDED_ONLY.values()
        if ghosts.any():
            self.notes.append(f"{ghosts.sum()} shapes that were only for looks now collide, so that they are guarded.")

    def lay_floor(self) -> None:
        """Have one floor, at height 0. An arm without one stands on the underside of its base."""
        posed = self.posed()
        model, planes = posed.model, [geom for geom in self.spec.geoms if geom.type == PLANE]
        own = np.flatnonzero(posed.bodies[model.geom_bodyid]).tolist()
        base = [geom for geom in own if not model.body_weldid[model.geom_bodyid[geom]]]
        # A base that hovers over the floor stands on a real table, so the higher of the two counts.
        heights = [posed.data.geom_xpos[plane.id, 2] for plane in planes[:1]]
        heights += [min(map(posed.lowest, base))] if base else []
        height = max(heights, default=0.0)
        for plane in planes:
            self.spec.delete(plane)
        if abs(height) > SAME_HEIGHT:
            move_scene(self.spec, compile_spec(self.spec), Frame(base_position=(0, 0, -height)))
            self.notes.append(f"The scene moved by {-height:+.3f} m, so that the robot stands at height 0.")
        if (namesake := self.spec.geom(FLOOR)) is not None:
            self.spec.delete(namesake)
        every_kind = int(np.bitwise_or.reduce(np.r_[1, model.geom_contype, model.geom_conaffinity]))
        floor = {"size": (1, 1, 0.05), "priority": 1, "friction": (0.6, 0.005, 0.0001)}
        self.spec.worldbody.add_geom(name=FLOOR, type=PLANE, contype=every_kind, conaffinity=every_kind, **floor)
        if not planes:
            self.notes.append("A floor was added.")

    def add_servos(self) -> None:
        """Give a stock servo to each joint that has no position actuator."""
        posed = self.posed()
        lacking = [joint for joint in self.joints if not posed.has_position_actuator(joint.id)]
        for actuator in [self.spec.actuators[index] for joint in lacking for index in posed.drivers(joint.id)]:
            self.spec.delete(actuator)
        for joint in lacking:
            for name, value in STOCK_JOINT.items():
                setattr(joint, name, value)
            actuator = self.spec.add_actuator(name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            actuator.set_to_position(kp=STOCK_STIFFNESS)
            actuator.forcerange, actuator.ctrlrange, actuator.gear[0] = (-STOCK_TORQUE, STOCK_TORQUE), (0, 0), 1
        if lacking:
            for key in self.spec.keys:
                key.ctrl, key.act = [], []
            self.notes.append(f"{', '.join(joint.name for joint in lacking)} got stock position actuators.")

    def spare_nested_links(self, ranges: Array) -> None:
        """Exclude the links that are close in the chain and touch in most poses, as the parts around one servo do."""
        posed = self.posed()
        model, owners = posed.model, posed.model.geom_bodyid.tolist()
        close = [
            (inner, outer)
            for inner, outer in combinations(posed.shapes, 2)
            if model.body_weldid[owners[inner]]
            == _two_links_up(model, owners[outer])[1]
            != _two_links_up(model, owners[outer])[0]
        ]
        touches = Counter[tuple[int, int]]()
        for pose in np.random.default_rng(0).uniform(ranges[:, 0], ranges[:, 1], (NESTING_POSES, len(ranges))):
            posed.pose(pose)
            gaps = {pair: mujoco.mj_geomDistance(model, posed.data, *pair, 2 * NESTING_GAP, None) for pair in close}
            touches.update(
                {(owners[inner], owners[outer]) for (inner, outer), gap in gaps.items() if gap < NESTING_GAP}
            )
        nested = sorted(pair for pair, count in touches.items() if count > NESTING_POSES / 2)
        # MuJoCo spares a link and its parent, unless the parent is fixed to the world.
        fixed = np.flatnonzero(posed.bodies & (model.body_weldid == 0)).tolist()
        moving = np.flatnonzero(posed.bodies & (model.body_weldid > 0)).tolist()
        on_the_base = [(base, link) for base in fixed for link in moving if not _two_links_up(model, link)[0]]
        for first, second in nested + on_the_base:
            if (first << 16) + second not in model.exclude_signature:
                self.spec.add_exclude(bodyname1=model.body(first).name, bodyname2=model.body(second).name)
        if nested:
            names = ", ".join(f"{model.body(first).name} and {model.body(second).name}" for first, second in nested)
            self.notes.append(f"These touch in most poses, so only the ranges keep them apart: {names}.")

    def stand_up(self, home: Array) -> None:
        """Make the only keyframe one in which a legged robot stands on the floor at `home`."""
        posed = self.posed()
        posed.pose(home)
        qpos = posed.data.qpos.copy()
        qpos[posed.model.jnt_qposadr[posed.model.body_jntadr[posed.root]] + 2] -= min(map(posed.lowest, posed.shapes))
        ctrl = np.zeros(posed.model.nu)
        ctrl[[posed.drivers(joint)[0] for joint in posed.joints]] = home
        for key in list(self.spec.keys):
            self.spec.delete(key)
        self.spec.add_key(name="home", qpos=qpos, ctrl=ctrl)


def _two_links_up(model: mujoco.MjModel, body: int) -> tuple[int, int]:
    """The link that carries a body's own, and the one that carries that. The world and all fixed to it are 0."""
    parent = model.body_weldid[model.body_parentid[model.body_weldid[body]]]
    return parent, model.body_weldid[model.body_parentid[parent]]


def _box_around(model: mujoco.MjModel, geom: int) -> dict[str, Array]:
    """The smaller of the boxes along the mesh's principal axes and along its link's, in the link's frame."""
    mesh, own_axes = model.geom_dataid[geom], np.zeros(9)
    mujoco.mju_quat2Mat(own_axes, model.geom_quat[geom])
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    in_link = vertices @ own_axes.reshape(3, 3).T
    boxes = []
    for points, axes, quaternion in (
        (in_link, np.eye(3), (1, 0, 0, 0)),
        (vertices, own_axes.reshape(3, 3), model.geom_quat[geom]),
    ):
        low, high = points.min(axis=0), points.max(axis=0)
        place = model.geom_pos[geom] + axes @ (low + high) / 2
        boxes.append({"pos": place, "quat": np.array(quaternion), "size": np.maximum((high - low) / 2, THINNEST_BOX)})
    return min(boxes, key=lambda box: box["size"].prod())
