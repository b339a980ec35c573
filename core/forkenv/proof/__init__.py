"""What is known of a step, and how two worlds are compared."""
