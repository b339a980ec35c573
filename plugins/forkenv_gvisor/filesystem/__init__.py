"""What a sandbox sees of this computer."""
