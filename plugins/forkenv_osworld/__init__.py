"""OSWorld: a driver for its desktops, and its task files for any driver."""
