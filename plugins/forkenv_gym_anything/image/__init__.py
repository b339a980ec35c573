"""The Linux machine that Gym Anything's environments expect, on the gvisor machine."""
