"""Fits a robot that walked on the floor."""
