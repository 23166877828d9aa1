"""The document-frequency pickles of other projects, read without running anything that they name."""

import collections
import math
import pickle
from typing import Any

from capmetrics_lightning.support.storage import PathLike, local_copy

_ALLOWED: dict[tuple[str, str], Any] = {
    ("collections", "defaultdict"): collections.defaultdict,
    # Python 2 files say __builtin__.
    **{(module, kind.__name__): kind for module in ("builtins", "__builtin__") for kind in (float, int)},
    ("__builtin__", "long"): int,
}


class _PlainDataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it refers to {f'{module}.{name}'!r:.80}, which could run code")
        return _ALLOWED[module, name]


def read_frequency_pickle(path: PathLike, documents: int | None) -> tuple[dict[tuple[str, ...], int], int]:
    """Return the count of each n-gram and the number of documents.

    Args:
        path: Holds ``{"document_frequency": counts, "ref_len": documents}`` or the bare counts.
        documents: The number of documents, for a file that does not say.
    """
    with local_copy(path) as local, local.open("rb") as file:
        try:
            content = _PlainDataUnpickler(file, encoding="latin1").load()
        except Exception as error:
            raise ValueError(f"{path} is not a pickle of document frequencies: {error}.") from error
    if isinstance(content, dict) and "document_frequency" in content:
        content, documents = content["document_frequency"], documents or content.get("ref_len")
    if not isinstance(content, dict) or not content:
        raise ValueError(f"{path} holds no mapping from n-grams to document frequencies.")
    if documents is None:
        raise ValueError(f"{path} does not say how many documents were counted. Pass documents= (40504 for COCO val).")
    if not _is_count(documents, math.inf):
        raise ValueError(
            f"{path} gives {documents!r:.40} as its number of documents. If that is a logarithm, pass the number "
            "itself as documents=."
        )
    for ngram, count in content.items():
        if not (
            isinstance(ngram, tuple) and all(isinstance(word, str) for word in ngram) and _is_count(count, documents)
        ):
            raise ValueError(
                f"{path} has the entry {ngram!r:.80}: {count!r:.40}, where a tuple of strings and a whole number from "
                f"0 to {documents} belong."
            )
    # Looking an n-gram up in a default dict leaves a zero behind.
    return {ngram: int(count) for ngram, count in content.items() if count}, int(documents)


def _is_count(value: Any, highest: float) -> bool:
    return isinstance(value, int | float) and 0 <= value <= min(highest, 2**31 - 1) and value == int(value)
