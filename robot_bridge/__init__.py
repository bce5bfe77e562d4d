"""Measure a Feetech STS3215 robot, match a simulator to it, and run ONNX policies on it. See `robot_bridge.api`."""
