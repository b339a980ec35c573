"""Carrying out actions: finding elements, and delivering pointer and keyboard events."""
