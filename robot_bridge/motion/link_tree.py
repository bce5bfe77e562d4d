"""The tree of links in an MJCF, read without MuJoCo so that the robot's own computer stays light.

Frame 0 is the world, with the root where the file puts it. Frame j + 1 turns about its z axis with joint j.
"""

from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.files import read_bytes
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

Attributes = dict[str, str]
X, Y, Z = np.eye(3)


class Place(NamedTuple):
    frame: int
    transform: Array  # 4 x 4, within that frame.

    def moved(self, transform: Array) -> "Place":
        return Place(self.frame, self.transform @ transform)


class Geom(NamedTuple):
    name: str
    body: str
    place: Place
    type: str
    size: Array


@dataclass
class Tree:
    joints: dict[int, Place] = field(default_factory=dict)  # By index in the description; parents come first.
    masses: list[tuple[Place, float]] = field(default_factory=list)
    sites: dict[str, Place] = field(default_factory=dict)
    geoms: list[Geom] = field(default_factory=list)  # Those of the robot that collide.
    excluded: set[frozenset[str]] = field(default_factory=set)  # Pairs of bodies that may overlap.


def read_tree(robot: Robot) -> Tree:
    try:
        tree = _Reader(ElementTree.fromstring(read_bytes(robot.mjcf)), robot).tree
    except (ElementTree.ParseError, ValueError, LookupError, RecursionError) as error:
        raise InputError(f"cannot read the model {robot.mjcf}: {error}.\nCheck that MuJoCo opens it.") from None
    if missing := [name for index, name in enumerate(robot.joint_names) if index not in tree.joints]:
        raise InputError(f"{robot.mjcf} has no hinge named {', '.join(missing)}.\nName it as the description does.")
    return tree


class _Reader:
    def __init__(self, root: Element, robot: Robot) -> None:
        if root.find(".//include") is not None:
            raise InputError(f"{robot.mjcf} includes other files.\nSave the model as one file, as MjSpec.to_xml does.")
        compiler = {key: value for element in root.findall("compiler") for key, value in element.items()}
        self.angle_unit = 1.0 if compiler.get("angle") == "radian" else np.pi / 180
        self.euler_order = compiler.get("eulerseq", "xyz")
        self.robot = robot
        self.classes: dict[str, dict[str, Attributes]] = {"main": {}}
        self.tree = Tree(excluded={frozenset((e.attrib["body1"], e.attrib["body2"])) for e in root.iter("exclude")})
        for default in root.findall("default"):
            self._read_defaults(default, "main")
        for world in root.findall("worldbody"):
            self._read_children(world, Place(0, np.eye(4)), "", "main")

    def _read_defaults(self, default: Element, parent: str) -> None:
        inherited, name = self.classes[parent], default.get("class", "main")
        own = {child.tag: inherited.get(child.tag, {}) | child.attrib for child in default}
        self.classes[name] = inherited | own
        for child in default.findall("default"):
            self._read_defaults(child, name)

    def _attributes(self, element: Element, active: str) -> Attributes:
        return self.classes[element.get("class", active)].get(element.tag, {}) | element.attrib

    def _read_children(self, parent: Element, place: Place, body: str, active: str) -> None:
        for joint in parent.findall("joint"):
            place = self._add_joint(self._attributes(joint, active), place)
        for element in parent:
            attributes = self._attributes(element, active)
            if element.tag == "geom" and body:
                self._add_geom(attributes, place, body)
                continue
            here = place.moved(self._transform(attributes))
            if element.tag in ("body", "frame"):
                name = attributes.get("name", "unnamed") if element.tag == "body" else body
                self._read_children(element, here, name, attributes.get("childclass", active))
            elif element.tag == "inertial":
                self.tree.masses.append((here, float(attributes["mass"])))
            elif element.tag == "site":
                self.tree.sites[attributes.get("name", "")] = here

    def _add_joint(self, attributes: Attributes, body: Place) -> Place:
        """Returns the body's place in the joint's frame. A joint with no servo stays as it is drawn."""
        index = self.robot.find_joint(attributes.get("name", ""))
        if index is None or attributes.get("type", "hinge") != "hinge":
            return body
        shaft = _placed(_z_along(_numbers(attributes.get("axis", "0 0 1"))), _numbers(attributes.get("pos", "0 0 0")))
        drawn_at = float(attributes.get("ref", 0)) * self.angle_unit
        self.tree.joints[index] = body.moved(shaft @ _placed(_turn(Z, -drawn_at), np.zeros(3)))
        return Place(index + 1, np.linalg.inv(shaft))

    def _add_geom(self, attributes: Attributes, place: Place, body: str) -> None:
        if attributes.get("contype") == attributes.get("conaffinity") == "0":
            return
        kind = "mesh" if "mesh" in attributes else attributes.get("type", "sphere")
        size = np.append(_numbers(attributes.get("size", "")), np.zeros(3))[:3]
        transform = self._transform(attributes)
        if "fromto" in attributes:
            start, end = _numbers(attributes["fromto"]).reshape(2, 3)
            transform = _placed(_z_along(start - end), (start + end) / 2)
            size[1:] = size[0], np.linalg.norm(end - start) / 2
        elif kind in ("capsule", "cylinder"):
            size[1:] = size[0], size[1]
        self.tree.geoms.append(Geom(attributes.get("name", body), body, place.moved(transform), kind, size))

    def _transform(self, attributes: Attributes) -> Array:
        return _placed(self._rotation(attributes), _numbers(attributes.get("pos", "0 0 0")))

    def _rotation(self, attributes: Attributes) -> Array:
        if "euler" in attributes:
            rotation = np.eye(3)
            for letter, angle in zip(self.euler_order, _numbers(attributes["euler"]), strict=True):
                turn = _turn(np.eye(3)["xyz".index(letter.lower())], angle * self.angle_unit)
                rotation = rotation @ turn if letter.islower() else turn @ rotation
            return rotation
        if "axisangle" in attributes:
            values = _numbers(attributes["axisangle"])
            return _turn(values[:3], values[3] * self.angle_unit)
        if "xyaxes" in attributes:
            x, y = _numbers(attributes["xyaxes"]).reshape(2, 3)
            x, z = _unit(x), _unit(np.cross(x, y))
            return np.column_stack([x, np.cross(z, x), z])
        if "zaxis" in attributes:
            return _z_along(_numbers(attributes["zaxis"]))
        quaternion = _numbers(attributes.get("quat", "1 0 0 0"))
        return _turn(quaternion[1:], 2 * np.arctan2(np.linalg.norm(quaternion[1:]), quaternion[0]))


def _numbers(text: str) -> Array:
    return np.asarray_chkfinite(np.array(text.split(), float))


def _unit(vector: Array) -> Array:
    length = np.linalg.norm(vector)
    return vector / length if length > 1e-12 else X


def _turn(axis: Array, angle: float) -> Array:
    """Rodrigues' formula."""
    cross = np.cross(np.eye(3), _unit(axis))
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross


def _z_along(direction: Array) -> Array:
    axis = np.cross(Z, direction)
    return _turn(axis, np.arctan2(np.linalg.norm(axis), direction[2]))


def _placed(rotation: Array, position: Array) -> Array:
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = rotation, position
    return transform
