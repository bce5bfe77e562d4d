"""Firmware, sensors and wire faults over the simulator."""
