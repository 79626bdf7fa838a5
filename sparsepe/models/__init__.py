"""Models: checked once, and immutable from then on."""
