"""The driver `shell`: an agent runs commands, and reads their output."""
