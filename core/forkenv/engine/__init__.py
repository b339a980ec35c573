"""Running episodes: the environment, the step loop, restoring and playing."""
