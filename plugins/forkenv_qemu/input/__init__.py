"""Pointer and keyboard input, sent through QMP."""
