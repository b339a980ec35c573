"""The `playwright` driver: a real Chromium whose sessions can be resumed and forked."""
