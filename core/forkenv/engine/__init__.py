"""Running episodes: the environment, the step loop, judging, and agents that play."""
