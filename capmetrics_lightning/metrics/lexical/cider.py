"""CIDEr-D, and the plain CIDEr from which it grew."""

import warnings
from typing import Any

from torch import Tensor

from capmetrics_lightning.kernels.tfidf import WeightedIndex
from capmetrics_lightning.metrics.lexical.base import Corpus, CountingMetric
from capmetrics_lightning.metrics.lexical.frequencies import (
    FrequenciesChoice,
    choose_frequencies,
    warn_of_foreign_table,
)
from capmetrics_lightning.support.options import positive_number
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice, shared_tokenizer

SCALE = 10


class _CIDEr(CountingMetric):
    """Both variants; ``sigma`` is None for the plain one."""

    def __init__(
        self,
        *,
        sigma: float | None,
        frequencies: FrequenciesChoice,
        tokenizer: TokenizerChoice,
        name: str | None,
        **kwargs: Any,
    ) -> None:
        table, label = choose_frequencies(frequencies, shared_tokenizer(tokenizer).name)
        settings = {"frequencies": label} if sigma is None else {"frequencies": label, "sigma": sigma}
        super().__init__(tokenizer=tokenizer, name=name, settings=settings, **kwargs)
        self.sigma = sigma
        self.frequencies = table

    @property
    def depends_on_corpus(self) -> bool:
        return self.frequencies is None

    def _count(self, corpus: Corpus) -> Tensor:
        if self.depends_on_corpus and (corpus.reference_hashes == corpus.reference_hashes[0]).all():
            warnings.warn(
                f"{type(self).__name__} is 0 for every caption here: it weighs n-grams by how few clips have them, "
                "and the references of a single clip give no such weights (idf). Score the whole split together, or "
                "use fixed document frequencies: frequencies='coco-val', or DocumentFrequencies.build(references).",
                stacklevel=2,
            )

        def weigh() -> WeightedIndex:
            table = None if self.frequencies is None else self.frequencies._on(corpus.clips.device)
            if table is not None:
                warn_of_foreign_table(table, corpus.references()[0].flatten()[0])
            return WeightedIndex.build(corpus.ngram_index(), table)

        weighted = corpus.prepared(("tfidf", self.settings["frequencies"]), weigh)
        clipped = self.sigma is not None
        return SCALE * weighted.similarity(corpus.candidates, corpus.clips, clipped=clipped, sigma=self.sigma)[:, None]


class CIDErD(_CIDEr):
    """CIDEr-D (Vedantam et al., 2015), from 0 to 10: what papers and pycocoevalcap's ``Cider`` call CIDEr.

    It is ten times the cosine of tf-idf weighted n-grams, averaged over one to four words and over the references.
    Counts are clipped to the reference's, and a Gaussian penalises a difference in length. The corpus score is the
    mean. Papers often print it times 100.

    Args:
        frequencies: Where the idf comes from. ``"corpus"`` counts the references of the clips being scored, as
            published results do; a clip's score then depends on the other clips. ``"coco-val"``, a
            ``DocumentFrequencies`` or the path of one is fixed, and can score a single caption.
        sigma: The width of the length penalty, in words.
        tokenizer: ``"ptb"``, ``"unicode"``, ``"chinese"``, ``"none"`` (tokenized already) or a function of one caption.
        name: Replaces the key ``cider_d``.

    Example:
        >>> CIDErD().score(["a b", "c d e f", "g"], [["a b"], ["c d e f"], ["g"]])
        {'cider_d': tensor([ 5.0000, 10.0000,  2.5000], dtype=torch.float64)}
    """

    registry_name = "cider_d"

    def __init__(
        self,
        *,
        frequencies: FrequenciesChoice = "corpus",
        sigma: float = 6.0,
        tokenizer: TokenizerChoice = "ptb",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        sigma = positive_number("sigma", sigma)
        super().__init__(sigma=sigma, frequencies=frequencies, tokenizer=tokenizer, name=name, **kwargs)


class CIDErPlain(_CIDEr):
    """CIDEr without clipping or length penalty, from 0 to 10, as in its authors' code, which does not stem.

    Papers that say CIDEr nearly always mean ``CIDErD``.

    Args:
        frequencies: As for ``CIDErD``.
        tokenizer: ``"ptb"``, ``"unicode"``, ``"chinese"``, ``"none"`` (tokenized already) or a function of one caption.
        name: Replaces the key ``cider_plain``.

    Example:
        >>> CIDErPlain().score(["a a", "b"], [["a"], ["b"]])
        {'cider_plain': tensor([2.5000, 2.5000], dtype=torch.float64)}
    """

    registry_name = "cider_plain"

    def __init__(
        self,
        *,
        frequencies: FrequenciesChoice = "corpus",
        tokenizer: TokenizerChoice = "ptb",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(sigma=None, frequencies=frequencies, tokenizer=tokenizer, name=name, **kwargs)
