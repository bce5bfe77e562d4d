"""The parts of the soak. The method is in docs/emulator.md."""
