"""A real virtual machine, on QEMU."""
