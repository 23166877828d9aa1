"""LEIC's critic, and the way in which it reads a text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from capmetrics_lightning.support.memory_cache import remembered
from capmetrics_lightning.text.parsing.concepts import word_tokenizer

PADDING, START, END, UNKNOWN = range(4)
SPECIALS = 4
# The end token takes the last of 15 steps. The authors' code loses it in longer texts, and then reads zeros.
MOST_WORDS = 14
HUMAN = 1

_MOST_FREQUENT = 10_000
_SKETCH_WIDTH = 8192


@remembered(2**18)
def words_of(text: str) -> tuple[str, ...]:
    """Return NLTK's tokens in lower case, without punctuation.

    >>> words_of("A dog's ball (red). It rolls!")
    ('a', 'dog', "'s", 'ball', 'red', 'it', 'rolls')
    """
    # Without its downloaded sentence splitter, NLTK parts only the last full stop from its word.
    tokens = word_tokenizer().tokenize(text.lower())
    return tuple(token.rstrip(".") for token in tokens if any(map(str.isalnum, token)))


def frequent_words(texts: Iterable[str]) -> list[str]:
    """Return the vocabulary. Words that occur once stay out, or a small corpus would never train ``UNKNOWN``."""
    counts = Counter(word for text in texts for word in words_of(text))
    ranked = sorted(counts, key=lambda word: (-counts[word], word))
    return [word for word in ranked[:_MOST_FREQUENT] if counts[word] > 1]


class CompactBilinear(nn.Module):
    """A count sketch of the outer product of two vectors (Gao et al., 2016), as a convolution of their sketches."""

    places: Tensor
    signs: Tensor

    def __init__(self, left: int, right: int, width: int) -> None:
        super().__init__()
        self.sizes, self.width = [left, right], width
        self.register_buffer("places", torch.randint(width, (left + right,)))
        self.register_buffer("signs", torch.randint(2, (left + right,)) * 2.0 - 1)

    def forward(self, joined: Tensor) -> Tensor:
        sides = zip((joined * self.signs).split(self.sizes, 1), self.places.split(self.sizes), strict=True)
        left, right = (
            torch.fft.rfft(joined.new_zeros(len(joined), self.width).index_add(1, places, values))
            for values, places in sides
        )
        pooled: Tensor = torch.fft.irfft(left * right, self.width)
        return pooled


class Critic(nn.Module):
    """From an image, a reference and a candidate to the logits of "machine" and "human".

    Attributes:
        fitted_on: The digests of the references that it learned from.
    """

    fitted_on: Tensor

    def __init__(
        self, vocabulary: Sequence[str], *, word_width: int, image_width: int, width: int, bilinear: bool, clips: int
    ) -> None:
        super().__init__()
        self.numbers = {word: SPECIALS + rank for rank, word in enumerate(vocabulary)}
        self.embedding = nn.Embedding(SPECIALS + len(vocabulary), word_width)
        nn.init.normal_(self.embedding.weight, std=0.4)
        self.lstm = nn.LSTM(word_width, width, batch_first=True)
        # The forget gate starts open, as in TensorFlow. From torch's start, little but the last word reaches the end.
        nn.init.ones_(self.lstm.get_parameter("bias_hh_l0")[width : 2 * width])
        self.image = nn.Linear(image_width, width) if image_width else None
        self.dropout = nn.Dropout(0.5)
        context = 2 * width if image_width else width
        if bilinear:
            self.head = nn.Sequential(CompactBilinear(context, width, _SKETCH_WIDTH), nn.Linear(_SKETCH_WIDTH, 2))
        else:
            self.head = nn.Sequential(nn.Linear(context + width, width), nn.ReLU(), nn.Linear(width, 2))
        self.register_buffer("fitted_on", torch.zeros(clips, dtype=torch.int64))

    @cached_property
    def known_clips(self) -> frozenset[int]:
        """``fitted_on``, read from its device once."""
        return frozenset(self.fitted_on.tolist())

    def read(self, texts: Sequence[Sequence[str]]) -> Tensor:
        """Return the state of the LSTM at each text's end token. Equal texts are read once."""
        rows = {words: row for row, words in enumerate(dict.fromkeys(map(tuple, texts)))}
        numbered = [[*(self.numbers.get(word, UNKNOWN) for word in words[:MOST_WORDS]), END] for words in rows]
        padded = [[*tokens, *[PADDING] * MOST_WORDS][: MOST_WORDS + 1] for tokens in numbered]
        device = self.fitted_on.device
        embedded = self.dropout(self.embedding(torch.tensor(padded, dtype=torch.int64, device=device)))
        lengths = torch.tensor(list(map(len, numbered)), dtype=torch.int64, device="cpu")
        _, (states, _) = self.lstm(pack_padded_sequence(embedded, lengths, batch_first=True, enforce_sorted=False))
        read: Tensor = states[0, torch.tensor([rows[tuple(words)] for words in texts], device=device)]
        return read

    def forward(
        self, images: Tensor | None, references: Sequence[Sequence[str]], candidates: Sequence[Sequence[str]]
    ) -> Tensor:
        parts = list(self.dropout(self.read([*references, *candidates])).split(len(candidates)))
        if self.image is not None:
            parts.insert(0, self.image(images))
        logits: Tensor = self.head(torch.cat(parts, 1))
        return logits
