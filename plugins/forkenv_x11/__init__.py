"""A real X11 desktop: frames through XDamage and MIT-SHM, input through XTest."""
