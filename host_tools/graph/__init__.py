"""Models as typed operations on tensors, and what those mean."""
