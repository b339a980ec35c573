"""A running world, with what the core does for every driver: set-up, state and verifying."""
