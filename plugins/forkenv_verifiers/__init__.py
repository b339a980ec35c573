"""Verifiers that look at pictures: `image_match` compares them, and `judge` asks a model."""
