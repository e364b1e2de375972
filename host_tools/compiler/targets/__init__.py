"""The back ends, which turn the low-level form into a part of a module."""
