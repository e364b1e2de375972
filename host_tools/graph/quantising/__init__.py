"""Makes integer graphs of real ones, and measures what they lose."""
