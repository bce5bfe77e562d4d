"""Identified parameters, their ranges, and simulated robots drawn from them."""
