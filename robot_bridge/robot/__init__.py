"""A robot in SI units: its description, calibration, sensors, kinematics and safety rules."""
