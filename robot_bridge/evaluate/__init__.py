"""Rollouts of policies on simulated robots, their scores and the verdict."""
