"""OSWorld's SDK, which runs in a process of its own."""
