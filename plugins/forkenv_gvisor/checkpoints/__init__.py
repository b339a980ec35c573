"""A saved sandbox on disk, and whether this computer can restore it."""
