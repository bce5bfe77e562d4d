"""Recordings, and importers for other tools' logs."""
