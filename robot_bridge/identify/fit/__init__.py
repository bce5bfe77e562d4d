"""Fitting the servo law to logs, with intervals."""
