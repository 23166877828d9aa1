"""How many captions are different."""

from torch import Tensor

from capmetrics_lightning.kernels.ragged import Ragged
from capmetrics_lightning.metrics.diagnostic.base import Diagnostic
from capmetrics_lightning.text.tokenizers.word_hashes import hash_whole


class DistinctCaptions(Diagnostic):
    """Distinct captions over all captions, from 0 to 1; key ``distinct_captions``. It takes ``tokenizer`` and ``name``.

    A sample scores one over the number of clips that have its caption.

    Example:
        >>> DistinctCaptions().evaluate(["A dog.", "a dog", "a cat", "a bird"]).corpus
        {'distinct_captions': 0.75}
    """

    registry_name = "distinct_captions"
    resamplable = False

    @property
    def depends_on_corpus(self) -> bool:
        return True

    def _values(self, sentences: list[list[str]]) -> Ragged:
        return self._rows([hash_whole(words) for words in sentences])

    def _statistics(self, values: Ragged) -> Tensor:
        _, kinds, counts = values.first().unique(return_inverse=True, return_counts=True)
        shares: Tensor = counts[kinds].double().reciprocal()
        return shares[:, None]
