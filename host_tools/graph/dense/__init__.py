"""The engine's dense networks: as graphs, in NumPy, and from a graph."""
