"""When a step ends: the pages' clock, and the requests that they still wait for."""
