"""An X11 desktop in a Modal sandbox."""
