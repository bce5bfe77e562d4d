"""The motion that identifies a robot: planned, checked, and then played through a safe session."""
