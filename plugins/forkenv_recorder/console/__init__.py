"""A fork in the person's own terminal, for worlds that have no screen."""
