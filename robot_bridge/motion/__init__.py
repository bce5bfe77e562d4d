"""From a wanted pose to a safe target: kinematics, the collision guard and the limiter."""
