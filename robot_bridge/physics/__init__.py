"""The simulator, its scenes and sensors, and replays of logs."""
