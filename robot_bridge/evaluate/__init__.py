"""Sweeps, metrics, comparison and tuning."""
