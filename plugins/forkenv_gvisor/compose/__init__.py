"""Reading a compose file, whose services all run in one sandbox."""
