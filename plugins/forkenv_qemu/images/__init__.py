"""The disks that a guest boots from, and building the Debian desktop."""
