"""Saving a VM's memory and disk, and the cached start states."""
