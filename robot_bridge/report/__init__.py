"""HTML reports and CSV tables."""
