"""From operations to the low-level form. Each one's code is written here, for every target."""
