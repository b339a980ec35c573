"""The driver `harness`: an installed agent is a part of the world, and its model is the agent."""
