"""Contracts, observations, actions and inference."""
