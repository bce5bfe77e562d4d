"""Parts of `tools/check_lerobot.py`. They need LeRobot."""
