"""The two ways to get frames: `screendump` and D-Bus."""
