"""What a robot is and what is attached to it: its description, its sensors and the connection."""
