"""The session that moves a robot, and the control loop."""
