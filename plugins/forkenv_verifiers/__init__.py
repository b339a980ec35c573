"""The `image_match` verifier, which compares pictures."""
