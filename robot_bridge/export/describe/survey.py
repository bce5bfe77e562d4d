"""Reads off a model what a description states: ranges, poses, sites and feet."""

import copy
import re

import mujoco
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.robot.model_faults import HOME_OVERLAP, SAME_ANGLE, PosedRobot
from robot_bridge.types import Array

CLEARANCE = 0.03  # m between an arm at home and its table.
HOME_CANDIDATES = 2000
OFF_THE_STOPS = 0.1  # The share of its range that each joint of an arm keeps from either end at home.
SINKING_STEPS, SINKING_DAMPING = 8000, 0.3  # Steps of 2 ms, and N m s/rad: slow enough to leave no swing.
SOLE_HEIGHT = 0.01  # m above the lowest point, within which a limb's end is a foot.
SIDES = "left", "right"
TIP = re.compile(r"tip|tcp|tool|grip|effector|(^|_)ee($|_)", re.IGNORECASE)
GRIPPER = re.compile(r"grip|jaw|claw|finger", re.IGNORECASE)


def joint_ranges(posed: PosedRobot) -> Array:
    """Shape (joints, 2), in rad: each joint's limits, or else those of its actuator's control."""
    model, ranges = posed.model, []
    for joint in posed.joints:
        stated = [model.jnt_range[joint]] if model.jnt_limited[joint] else []
        if posed.has_position_actuator(joint):
            stated += [model.actuator_ctrlrange[one] for one in posed.drivers(joint) if model.actuator_ctrllimited[one]]
        if not stated or np.ptp(stated[0]) > 2 * np.pi + SAME_ANGLE:
            raise InputError(
                f"the joint {model.joint(joint).name} has no range of one turn or less.\n"
                "Give it the range between its real stops: calibration takes its zero from that."
            )
        ranges.append(stated[0])
    return np.array(ranges)


def drawn_pose(posed: PosedRobot, ranges: Array) -> Array:
    """The angles of the first keyframe, or else those at which the model is drawn, held to `ranges`."""
    posed.pose()
    return np.clip(posed.data.qpos[posed.model.jnt_qposadr[posed.joints]], *ranges.T)


def clear_pose(posed: PosedRobot, ranges: Array, wanted: Array) -> Array:
    """`wanted`, or the nearest of many poses in which an arm is off its stops and clear of its table and itself."""
    model, margins = posed.model, OFF_THE_STOPS * np.ptp(ranges, axis=1)
    low, high = ranges[:, 0] + margins, ranges[:, 1] - margins
    moving = [geom for geom in posed.shapes if model.body_weldid[model.geom_bodyid[geom]]]
    candidates = np.vstack(
        [np.clip(wanted, low, high), np.random.default_rng(0).uniform(low, high, (HOME_CANDIDATES, len(low)))]
    )
    heights = []
    for pose in candidates:
        posed.pose(pose)
        heights.append([posed.lowest(geom) for geom in moving])
    # A turret is as low as it is in any pose.
    least_heights = np.minimum(CLEARANCE, np.max(heights, axis=0) - HOME_OVERLAP)
    for index in np.argsort(np.linalg.norm(candidates - candidates[0], axis=1)):
        posed.pose(candidates[index])
        if (heights[index] >= least_heights).all() and not posed.overlaps(0):
            return np.asarray(candidates[index])
    raise InputError(
        "the arm has no pose that is clear of its table and of itself.\n"
        'Check its shapes. If it is clamped with no table in reach, give `kind="bench"`.'
    )


def limp_pose(posed: PosedRobot, ranges: Array, start: Array) -> Array:
    """Where the robot comes to lie when it sinks slowly from `start` with no torque."""
    model, dofs = copy.copy(posed.model), posed.model.jnt_dofadr[posed.joints]
    model.opt.timestep, model.opt.integrator = 0.002, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION
    model.dof_damping[dofs], model.dof_frictionloss[dofs] = SINKING_DAMPING, 0.02
    model.jnt_limited[posed.joints], model.jnt_range[posed.joints] = True, ranges
    sinking = PosedRobot(model, posed.joints)
    sinking.pose(start)
    mujoco.mj_step(model, sinking.data, SINKING_STEPS)
    return np.clip(sinking.data.qpos[model.jnt_qposadr[posed.joints]], *ranges.T)


def own_sites(posed: PosedRobot) -> list[str]:
    """The names of the robot's sites, from its root outwards."""
    names = [posed.model.site(site).name for site in np.flatnonzero(posed.bodies[posed.model.site_bodyid])]
    return [name for name in names if name]


def tip_site(posed: PosedRobot) -> str | None:
    """Of the sites on the last two links, the last that is named like a tip, or else the last of all."""
    model = posed.model
    links = model.jnt_bodyid[posed.joints[-2:]]
    sites = [name for name in own_sites(posed) if model.body_weldid[model.site(name).bodyid[0]] in links]
    return next(reversed([name for name in sites if TIP.search(name)] or sites), None)


def imu_site(posed: PosedRobot) -> str | None:
    """The site of the model's gyro, or else one that is named like an IMU."""
    model = posed.model
    of_gyros = [model.site(site).name for site in model.sensor_objid[model.sensor_type == mujoco.mjtSensor.mjSENS_GYRO]]
    sites = own_sites(posed)
    return next(
        iter([name for name in sites if name in of_gyros] or [name for name in sites if "imu" in name.casefold()]), None
    )


def soles(posed: PosedRobot) -> list[int]:
    """The lowest geom of each link that stands on the floor in the first keyframe, from left to right."""
    posed.pose()
    ground, by_link = min(map(posed.lowest, posed.shapes)), dict[int, int]()
    for geom in sorted(posed.shapes, key=posed.lowest):
        if posed.lowest(geom) < ground + SOLE_HEIGHT:
            by_link.setdefault(posed.model.body_weldid[posed.model.geom_bodyid[geom]], geom)
    return sorted(by_link.values(), key=lambda geom: -posed.data.geom_xpos[geom, 1])
