"""The QEMU process: finding it, its arguments, its monitor and its load."""
