"""Inspect's `sandbox="forkenv"`."""
