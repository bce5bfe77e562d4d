"""The servo law, for Numba and for any array library."""
