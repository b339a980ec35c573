"""gVisor's `runsc`: finding it, telling it what to run, and watching it."""
