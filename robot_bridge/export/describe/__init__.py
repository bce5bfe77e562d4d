"""Makes a robot's description, and a model that suits it, from somebody's MJCF."""
