"""Where steering commands come from: a keyboard, a gamepad or a function."""
