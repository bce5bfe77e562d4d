"""A model's geoms as convex solids with few faces, which a page can draw without GL."""

from typing import Any

import mujoco
import numpy as np

from robot_bridge.types import Array

Geom = mujoco.mjtGeom
MOST_SHAPES = 100
FIRST_HIDDEN_GROUP = 3  # As in MuJoCo's viewer.
DIRECTIONS = 40  # A round shape or a mesh keeps its outermost point in each of so many.
BOX_CORNERS = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
BOX_FACES = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
SOLIDS = Geom.mjGEOM_BOX, Geom.mjGEOM_SPHERE, Geom.mjGEOM_ELLIPSOID, Geom.mjGEOM_CAPSULE, Geom.mjGEOM_CYLINDER


def visible_geoms(model: mujoco.MjModel) -> Array:
    """The IDs of the geoms to draw, without the floor. Of more than MOST_SHAPES, the largest."""
    solid = np.flatnonzero(np.isin(model.geom_type, [int(kind) for kind in (*SOLIDS, Geom.mjGEOM_MESH)])).tolist()
    shown = [geom for geom in solid if model.geom_group[geom] < FIRST_HIDDEN_GROUP and _rgba(model, geom)[3]]
    return np.array(sorted(shown or solid, key=lambda geom: -model.geom_rbound[geom])[:MOST_SHAPES], int)


def shape_of(model: mujoco.MjModel, geom: int) -> dict[str, Any]:
    """A geom's `body`, `colour`, `corners` in that body's frame, and `faces`, each anticlockwise from outside."""
    if model.geom_type[geom] == Geom.mjGEOM_BOX:
        corners, faces = BOX_CORNERS * model.geom_size[geom], BOX_FACES
    else:
        corners, faces = _hull(_outermost_points(model, geom))
    rotation = np.empty(9)
    mujoco.mju_quat2Mat(rotation, model.geom_quat[geom])
    return {
        "body": int(model.geom_bodyid[geom]),
        "colour": (255 * _rgba(model, geom)[:3]).astype(int).tolist(),
        "corners": (model.geom_pos[geom] + corners @ rotation.reshape(3, 3).T).round(4).tolist(),
        "faces": faces,
    }


def _rgba(model: mujoco.MjModel, geom: int) -> Array:
    material = model.geom_matid[geom]
    return np.asarray(model.geom_rgba[geom] if material < 0 else model.mat_rgba[material])


def _outermost_points(model: mujoco.MjModel, geom: int) -> Array:
    """In the geom's frame. The directions lie on a Fibonacci spiral, which covers a sphere evenly."""
    z, angle = np.linspace(-1, 1, DIRECTIONS + 2)[1:-1], np.pi * (3 - np.sqrt(5)) * np.arange(DIRECTIONS)
    around = np.column_stack([np.cos(angle), np.sin(angle), np.zeros(DIRECTIONS)])
    directions = around * np.sqrt(1 - z**2)[:, None] + np.outer(z, (0, 0, 1))
    size = model.geom_size[geom]
    nearer_end = np.outer(np.sign(z), (0, 0, size[1]))
    match Geom(model.geom_type[geom]):
        case Geom.mjGEOM_MESH:
            mesh = model.geom_dataid[geom]
            vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
            points = vertices[(directions @ vertices.T).argmax(axis=1)]
        case Geom.mjGEOM_CYLINDER:
            points = size[0] * around + nearer_end
        case Geom.mjGEOM_CAPSULE:
            points = size[0] * directions + nearer_end
        case Geom.mjGEOM_ELLIPSOID:
            points = size * directions
        case _:
            points = size[0] * directions
    return np.asarray(points, float)


def _hull(points: Array) -> tuple[Array, list[list[int]]]:
    from scipy.spatial import ConvexHull  # It is slow to import, and most robots here are made of boxes.

    hull = ConvexHull(points, qhull_options="QJ")  # Which jiggles the points, so that a flat mesh has a hull too.
    first, second, third = points[hull.simplices].swapaxes(0, 1)
    is_outward = np.sum(np.cross(second - first, third - first) * hull.equations[:, :3], axis=1) > 0
    return points, np.where(is_outward[:, None], hull.simplices, hull.simplices[:, ::-1]).tolist()
