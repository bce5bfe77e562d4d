"""Excitation, fitting and uncertainty."""
