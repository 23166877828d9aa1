"""WEmbSim, the cosine of mean word vectors."""

from collections.abc import Collection
from typing import Any, Literal

import numpy as np

from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.metrics.semantic.word_vector_base import Bags, WordVectorMetric
from capmetrics_lightning.scoring.requirements import Requirements
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.text.lexicon.word_vectors.shared import DEFAULT_PIPELINE, DEFAULT_VECTORS
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice

_COMBINATIONS: dict[str, np.ufunc] = {"mean": np.add, "max": np.fmax, "min": np.fmin}


class WEmbSim(WordVectorMetric):
    """WEmbSim (Sharif et al., 2020), from 0 to 1: the absolute cosine of two texts' mean word vectors.

    Stop words and words without a vector are dropped. A caption with no word left scores 0 and is counted as
    ``empty``. Such a reference is left out, and a clip with no other is skipped. It follows the definition in the
    survey of Inácio and Lopes (2023), whose own figures are one minus this score.

    Args:
        vectors: A word2vec, GloVe or fastText file, or ``"spacy:"`` and a pipeline. The survey uses fastText's
            ``crawl-300d-2M.vec``. With spaCy's vectors, the default, the key is ``wembsim_spacy``.
            The default gives many words one vector; ``"spacy:en_core_web_lg"`` agrees with people better.
        combine: How the scores against several references become one.
        stop_words: Replaces NLTK's English list.
        tokenizer: ``"ptb"``, ``"unicode"``, ``"chinese"``, ``"none"`` (tokenized already) or a function of one caption.
        name: Replaces the key.

    Example:
        >>> WEmbSim().score(["A dog is on the grass."], [["the grass and a dog", "it is"]])  # doctest: +SKIP
        {'wembsim_spacy': tensor([1.], dtype=torch.float64)}
    """

    registry_name = "wembsim"
    requirements = Requirements(
        extras=("semantic",),
        pipeline=DEFAULT_PIPELINE,
        remark="With spaCy's vectors, as wembsim_spacy. For other vectors: --set wembsim.vectors=FILE",
    )

    def __init__(
        self,
        vectors: PathLike = DEFAULT_VECTORS,
        *,
        combine: Literal["mean", "max", "min"] = "mean",
        stop_words: Collection[str] | None = None,
        tokenizer: TokenizerChoice = "ptb",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        if combine not in _COMBINATIONS:
            raise ValueError(f"combine must be 'mean', 'max' or 'min', not {combine!r}.")
        settings = {"combine": combine}
        super().__init__(
            vectors=vectors, stop_words=stop_words, tokenizer=tokenizer, name=name, settings=settings, **kwargs
        )
        self.combine = combine

    def _compare(self, bags: Bags) -> Floats:
        cosines = np.abs(bags.mean_vector_cosines(undefined=np.nan)).clip(max=1)
        if self.combine == "mean":
            cosines = np.nan_to_num(cosines / np.add.reduceat(~np.isnan(cosines), bags.first_pairs)[bags.pairs[:, 0]])
        scores: Floats = np.nan_to_num(_COMBINATIONS[self.combine].reduceat(cosines, bags.first_pairs))
        return scores
