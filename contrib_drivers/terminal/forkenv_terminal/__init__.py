"""A real shell on a pseudo-terminal. It has no checkpoint hook: a machine saves it."""
