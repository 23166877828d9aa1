"""EMScore's ``idf=`` option: a weight for every token of the vocabulary."""

import hashlib
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, Literal

import torch
from torch import Tensor

from capmetrics_lightning.data.references import as_references
from capmetrics_lightning.encoders.clip.encoder import CLIPEncoder, Vocabulary

IdfChoice = Literal["corpus", "uniform", "words"] | Sequence[str] | Mapping[Any, Sequence[str]]


def inverse_document_frequencies(tokens: Tensor, documents: Tensor, count: int, vocabulary: Vocabulary) -> Tensor:
    """Return float64 ``[vocabulary]`` for ``count`` sentences, given as tokens and the sentence of each."""
    distinct = torch.unique(documents * vocabulary.size + tokens) % vocabulary.size
    frequencies = torch.bincount(distinct, minlength=vocabulary.size).double()
    # The authors count padded rows, so token 0 is in every sentence. They then give the end token the mean weight.
    frequencies[0] = count
    weights = ((count + 1) / (frequencies + 1)).log()
    weights[vocabulary.end] = weights[frequencies > 0].mean()
    return weights


def choose_weights(idf: IdfChoice, encoder: CLIPEncoder) -> tuple[Tensor | None, str]:
    """Return fixed weights on the CPU, or None if they come from the samples, and a label for the signature."""
    vocabulary = encoder.vocabulary
    if isinstance(idf, str) and idf == "corpus":
        return None, idf
    if isinstance(idf, str) and idf in ("uniform", "words"):
        weights = torch.ones(vocabulary.size, dtype=torch.float64, device="cpu")
        if idf == "words":
            weights[vocabulary.start] = weights[vocabulary.end] = 0
        return weights, idf
    sentences: Any = list(chain.from_iterable(as_references(idf).values())) if isinstance(idf, Mapping) else idf
    is_list = isinstance(sentences, Sequence) and not isinstance(sentences, str)
    if not (is_list and len(sentences) > 1 and all(isinstance(sentence, str) for sentence in sentences)):
        raise ValueError(
            f"idf must be 'corpus', 'uniform', 'words', or two or more sentences to count, as a list or a References, "
            f"not {idf!r:.80}."
        )
    rows = [encoder.tokenize(sentence) for sentence in sentences]
    tokens = torch.tensor(list(chain.from_iterable(rows)), dtype=torch.int64, device="cpu")
    documents = torch.repeat_interleave(torch.tensor(list(map(len, rows)), dtype=torch.int64, device="cpu"))
    digest = hashlib.blake2b(repr(sorted(rows)).encode(), digest_size=8).hexdigest()
    return inverse_document_frequencies(tokens, documents, len(rows), vocabulary), f"{len(rows)} sentences {digest}"
