"""A robot's own model as somebody else might have written it."""

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from robot_bridge.frames.frame import Frame


def random_frame(robot, rng):
    names = robot.joint_names
    if robot.kind != "arm":
        base = {}
    else:
        turn = Rotation.from_euler("z", rng.uniform(-3, 3)).as_quat(scalar_first=True)
        base = {"base_position": rng.uniform(-0.5, 0.5, 3).tolist(), "base_quaternion": turn.tolist()}
    zeros = rng.choice([-1, 1], len(names)) * rng.uniform(0.1, 3, len(names))
    return Frame(
        directions={name: -1 for name in names if rng.random() < 0.5},
        zeros=dict(zip(names, zeros, strict=True)),
        **base,
    )


def disguised(robot, frame, rng, names=None, stretch=1.0, mass_error=0.0):
    """MJCF in `frame`, in degrees, with a random frame for each body. `stretch` scales every distance."""
    model = mujoco.MjModel.from_xml_path(str(robot.mjcf))
    data, joints = mujoco.MjData(model), [model.joint(name).id for name in robot.joint_names]
    data.qpos[model.jnt_qposadr[joints]] = frame.offsets(robot.joint_names)
    mujoco.mj_kinematics(model, data)
    names = dict(zip(joints, names or robot.joint_names, strict=True))

    def text(values):
        return " ".join(f"{value:.10g}" for value in values)

    def their(point):
        return frame.point_to_theirs(stretch * point)

    def body_xml(body, parent_turn, parent_place):
        free = body == 1 and robot.kind == "legged"
        turn = Rotation.identity() if free else Rotation.random(rng=rng)
        place = their(data.xpos[body]) + (0 if free else rng.uniform(-0.03, 0.03, 3))
        centre = their(data.xipos[body]) + rng.uniform(-mass_error, mass_error, 3)
        principal = turn.inv() * Rotation.from_matrix(frame.rotation.T @ data.ximat[body].reshape(3, 3))
        xml = f"""<body name="Part {body}" pos="{text(parent_turn.inv().apply(place - parent_place))}"
            quat="{text((parent_turn.inv() * turn).as_quat(scalar_first=True))}">{"<freejoint/>" * free}
          <inertial mass="{model.body_mass[body]}" pos="{text(turn.inv().apply(centre - place))}"
            quat="{text(principal.as_quat(scalar_first=True))}" diaginertia="{text(model.body_inertia[body])}"/>"""
        for joint in set(joints) & set(np.flatnonzero(model.jnt_bodyid == body)):
            own = [model.joint(joint).name]
            axis = turn.inv().apply(frame.signs(own) * data.xaxis[joint] @ frame.rotation)
            anchor = turn.inv().apply(their(data.xanchor[joint]) - place) + rng.uniform(-0.02, 0.02) * axis
            limits = np.degrees(np.sort(frame.to_theirs(model.jnt_range[joint], own)))
            xml += f'<joint name="{names[joint]}" pos="{text(anchor)}" axis="{text(axis)}" range="{text(limits)}"/>'
        children = np.flatnonzero(model.body_parentid == body).tolist()
        return xml + "".join(body_xml(child, turn, place) for child in children) + "</body>"

    home = frame.to_theirs(robot.home + 0.1, robot.joint_names)
    trunk = "0 0 1 1 0 0 0 " * (robot.kind == "legged")
    actuators = "".join(
        f'<position name="drive {name}" joint="{name}" ctrlrange="{text([angle - 0.5, angle + 0.25])}"/>'
        for name, angle in zip(names.values(), home, strict=True)
    )
    return f"""<mujoco>
      <default><joint damping="0.6" frictionloss="0.05" armature="0.03"/><position kp="17"/></default>
      <worldbody>{body_xml(1, Rotation.identity(), np.zeros(3))}</worldbody>
      <actuator>{actuators}</actuator>
      <keyframe><key qpos="{trunk}{text(home)}" ctrl="{text(home)}"/></keyframe>
    </mujoco>"""
