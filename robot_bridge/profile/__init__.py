"""Identified parameters, their ranges, and units drawn from them."""
