"""The client of the HTTP service inside an OSWorld guest."""
