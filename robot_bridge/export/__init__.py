"""Files for MuJoCo and training frameworks, and the audit of their randomisation."""
