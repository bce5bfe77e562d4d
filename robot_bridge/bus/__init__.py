"""The servo bus: packets, the register table, transports and the driver."""
