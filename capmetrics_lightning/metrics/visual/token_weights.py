"""EMScore's ``idf=`` option: a weight for every token of the vocabulary."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from capmetrics_lightning.encoders.clip.encoder import CLIPEncoder
from capmetrics_lightning.encoders.clip.model import Vocabulary
from capmetrics_lightning.metrics.idf_corpus import read_corpus, sentence_frequencies

IdfChoice = Literal["corpus", "uniform", "words"] | Sequence[str] | Mapping[Any, Sequence[str]]


def inverse_document_frequencies(tokens: Tensor, documents: Tensor, count: int, vocabulary: Vocabulary) -> Tensor:
    """Return float64 ``[vocabulary]`` for ``count`` sentences, given as tokens and the sentence of each."""
    frequencies = sentence_frequencies(tokens, documents, vocabulary.size)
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
    tokens, documents, count, label = read_corpus(idf, encoder.tokenize, "'corpus', 'uniform', 'words'")
    return inverse_document_frequencies(tokens, documents, count, vocabulary), label
