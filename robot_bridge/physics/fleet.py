"""Until its importers have moved to `scene`."""

from robot_bridge.physics.scene import LINE_SEARCH_ITERATIONS, SOLVER_ITERATIONS
from robot_bridge.physics.scene import closed_loop_spec as fleet_spec

__all__ = ["LINE_SEARCH_ITERATIONS", "SOLVER_ITERATIONS", "fleet_spec"]
