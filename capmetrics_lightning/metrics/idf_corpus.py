"""Counting the sentences that a token occurs in, for metrics that weigh a model's tokens by idf."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.data.references import as_references


def sentence_frequencies(tokens: Tensor, sentences: Tensor, vocabulary_size: int) -> Tensor:
    """Return float64 ``[vocabulary]``, given tokens and the sentence of each."""
    distinct = torch.unique(sentences * vocabulary_size + tokens) % vocabulary_size
    return torch.bincount(distinct, minlength=vocabulary_size).double()


def read_corpus(idf: Any, tokenize: Callable[[str], list[int]], other_choices: str) -> tuple[Tensor, Tensor, int, str]:
    """Return the tokens of an ``idf=`` corpus, the sentence of each, the number of sentences, and a signature."""
    sentences: Any = list(chain.from_iterable(as_references(idf).values())) if isinstance(idf, Mapping) else idf
    is_list = isinstance(sentences, Sequence) and not isinstance(sentences, str)
    if not (is_list and len(sentences) > 1 and all(isinstance(sentence, str) for sentence in sentences)):
        raise ValueError(
            f"idf must be {other_choices}, or two or more sentences to count, as a list or a References, "
            f"not {idf!r:.80}."
        )
    rows = list(map(tokenize, sentences))
    tokens = torch.tensor(list(chain.from_iterable(rows)), dtype=torch.int64, device="cpu")
    owners = torch.repeat_interleave(torch.tensor(list(map(len, rows)), dtype=torch.int64, device="cpu"))
    digest = hashlib.blake2b(repr(sorted(rows)).encode(), digest_size=8).hexdigest()
    return tokens, owners, len(rows), f"{len(rows)} sentences {digest}"
