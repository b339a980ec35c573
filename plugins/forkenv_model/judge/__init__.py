"""The `judge` verifier: what a model is shown of an episode, and how its marks are read."""
