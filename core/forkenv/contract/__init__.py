"""What plugins see: the hooks, the values that pass through them, and the base classes."""
