"""Diagnosis, ID assignment and calibration."""
