"""Seeded ways to spoil a caption.

Words are what lies between spaces, so tokenize first: a full stop or a capital in mid-sentence would give a corruption
away. Every function draws from the ``random.Random`` that it is given and from nothing else. It returns a caption
that differs from the original, or None where there is none, as when one word is to be shuffled.
"""

from capmetrics_lightning.text.corruptions.negatives import (
    PartOfSpeechSwaps,
    Tagger,
    drop_words,
    other_clips_caption,
    permute_words,
    repeat_words,
    replace_words,
    shuffle_words,
    spacy_tagger,
)

__all__ = [
    "PartOfSpeechSwaps",
    "Tagger",
    "drop_words",
    "other_clips_caption",
    "permute_words",
    "repeat_words",
    "replace_words",
    "shuffle_words",
    "spacy_tagger",
]
