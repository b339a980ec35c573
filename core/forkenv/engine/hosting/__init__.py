"""A driver that runs inside a machine, while the engine stays outside."""
