"""The servo law."""
