"""Tuning a small controller under randomisation, and studying how wide that should be."""
