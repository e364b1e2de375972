"""Transfer learning: a graph whose last dense layer learns, while all before it stays frozen."""
