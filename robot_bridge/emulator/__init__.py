"""Firmware, sensors and wire faults over a plant."""
