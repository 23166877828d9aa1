"""The length of captions."""

from torch import Tensor

from capmetrics_lightning.metrics.diagnostic.base import Diagnostic


class CaptionLength(Diagnostic):
    """The mean number of words in a caption; key ``length``. It takes ``tokenizer`` and ``name``.

    Example:
        >>> CaptionLength().evaluate(["A dog runs.", "Cats."]).corpus
        {'length': 2.0}
    """

    registry_name = "length"
    higher_is_better = None

    def _values(self, sentences: list[list[str]]) -> Tensor:
        return self._column(list(map(len, sentences)))
