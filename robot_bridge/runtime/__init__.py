"""The control loop and its command sources."""
