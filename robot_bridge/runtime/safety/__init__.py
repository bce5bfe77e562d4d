"""The rules for starting, watching and stopping a robot."""
