"""The `miniwob` driver: the MiniWoB++ pages, with their own instructions and rewards."""
