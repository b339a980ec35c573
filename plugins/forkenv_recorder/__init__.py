"""A person does a task, and what they do becomes a run and the manifest's `actions`."""
