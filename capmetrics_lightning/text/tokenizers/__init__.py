"""From captions to words, and from words to numbers."""
