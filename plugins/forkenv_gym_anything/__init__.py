"""Gym Anything's environment folders, for any driver with a desktop and a shell."""
