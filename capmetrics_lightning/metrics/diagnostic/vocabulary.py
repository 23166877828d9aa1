"""How many words captions use."""

from torch import Tensor

from capmetrics_lightning.kernels.ragged import Ragged, sum_by
from capmetrics_lightning.metrics.diagnostic.base import Diagnostic
from capmetrics_lightning.text.tokenizers.word_hashes import hash_words


class VocabularySize(Diagnostic):
    """The number of distinct words in all captions; key ``vocabulary``. It takes ``tokenizer`` and ``name``.

    A sample scores its share: each word is divided evenly among the captions that use it.

    Example:
        >>> VocabularySize().evaluate(["a dog", "a cat and a dog"]).corpus
        {'vocabulary': 4.0}
    """

    registry_name = "vocabulary"
    resamplable = False

    @property
    def depends_on_corpus(self) -> bool:
        return True

    def _values(self, sentences: list[list[str]]) -> Ragged:
        return self._rows([hash_words(dict.fromkeys(words)) for words in sentences])

    def _statistics(self, values: Ragged) -> Tensor:
        words, owners = values.flatten()
        _, kinds, counts = words.unique(return_inverse=True, return_counts=True)
        return sum_by(owners, counts[kinds].double().reciprocal(), len(values))[:, None]

    @staticmethod
    def reduce(totals: Tensor, count: int) -> Tensor:
        # The shares of a whole corpus add up to a whole number, but for rounding.
        return totals if count == 1 else totals.round()
