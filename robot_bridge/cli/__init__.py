"""The command line: parse, call `robot_bridge.api`, print."""
