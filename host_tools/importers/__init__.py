"""Models of other libraries, as engine networks."""
