"""Until its importers have moved to `vector_sim`."""

from robot_bridge.physics.vector_sim import VectorSim

Plants = VectorSim
