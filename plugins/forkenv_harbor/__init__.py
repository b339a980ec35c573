"""Harbor's task folders as a task format."""
