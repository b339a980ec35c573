"""Building and keeping the root file systems that a manifest may name."""
