"""How each action is carried out: gaits, postures and jumps."""
