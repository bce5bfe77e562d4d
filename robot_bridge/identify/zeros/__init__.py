"""Measures an arm's zeros against gravity. NumPy alone, since it runs on the robot's computer."""
