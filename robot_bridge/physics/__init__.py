"""MuJoCo plants driven by the servo law."""
