"""The servo bus: frames, the register table, transports and the driver."""
