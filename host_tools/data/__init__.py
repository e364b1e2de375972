"""Tables, and the samples, windows and splits that are made from them."""
