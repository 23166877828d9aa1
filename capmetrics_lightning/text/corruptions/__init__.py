"""Seeded ways to spoil a caption.

Words are what lies between spaces, so tokenize first: a full stop or a capital in mid-sentence would give a corruption
away. Every function draws from the ``random.Random`` that it is given and from nothing else. It returns a caption
that differs from the original, or None where there is none, as when one word is to be shuffled.
"""
