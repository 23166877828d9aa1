"""Fixed document frequencies for CIDEr."""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from capmetrics_lightning.data.coco_distribution import coco_captions
from capmetrics_lightning.data.frequency_pickle import read_frequency_pickle
from capmetrics_lightning.data.references import as_references
from capmetrics_lightning.kernels.clips import read_clips
from capmetrics_lightning.kernels.frequency_table import FrequencyTable
from capmetrics_lightning.kernels.ngram_rows import USUAL_ORDER, ngram_rows
from capmetrics_lightning.kernels.rows import Int64s, Rows
from capmetrics_lightning.support.array_file import Arrays, checksum, load_arrays, save_arrays
from capmetrics_lightning.support.disk_cache import cached_arrays
from capmetrics_lightning.support.memory_cache import remembered
from capmetrics_lightning.support.pickling import as_data, brief_in_yaml, plain
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.warning_types import InputWarning, warn
from capmetrics_lightning.text.cleaning import Clean, Cleaning
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice, is_built_in, joint_name, shared_tokenizer
from capmetrics_lightning.text.tokenizers.word_hashes import hash_clip, hash_words

_KIND = "document frequencies"
_FORMAT_VERSION = 1
# Raise it when the tokenizer changes its output on a COCO caption.
_COCO_VAL_VERSION = 1
_FEWEST_WORDS = 20

# The name that self-critical.pytorch's tables give it.
END_WORD = "<eos>"


def with_end_word(tokenized: list[str]) -> list[str]:
    """Close each sentence with the end word, unless it is there already."""
    return [text if text.endswith(END_WORD) else f"{text} {END_WORD}" for text in tokenized]


@brief_in_yaml
class DocumentFrequencies:
    """In how many clips of a fixed corpus each n-gram of one to four words occurs.

    With such a table, the CIDEr of a caption does not depend on the captions scored with it. Make one with ``build``,
    ``load``, ``from_pickle`` or ``coco_val``.

    Attributes:
        documents: The number of clips that were counted.
        tokenizer: The name of the tokenizer that split their references.
        fingerprint: Stands for the contents in a signature.

    Example:
        >>> table = DocumentFrequencies.build({"a": ["A dog runs."], "b": ["A cat.", "A cat sleeps."]})
        >>> table.documents, len(table)
        (2, 11)
    """

    def __init__(self, arrays: Arrays, tokenizer: str) -> None:
        self._arrays = arrays
        self.documents = int(arrays["documents"][0])
        self.tokenizer = tokenizer
        self.fingerprint = f"{self.documents}-{checksum(arrays, {})}"

    @classmethod
    def build(
        cls,
        references: Mapping[Any, Sequence[str]],
        *,
        tokenizer: TokenizerChoice = "auto",
        append_eos: bool = False,
        clean: Clean = True,
    ) -> "DocumentFrequencies":
        """Count the references, usually those of the training split. Each clip is one document.

        Args:
            references: The captions of each clip.
            tokenizer: That of the metric or reward that will use the table.
            append_eos: Count an end word after each reference, as ``CIDErDReward`` needs by default.
            clean: False counts blank references, and start and end markers, too.
        """
        texts = list(Cleaning(clean).references_by_id(as_references(references)).values())
        tokenizers = shared_tokenizer(tokenizer).for_clips(texts)
        tokenized = (own.uncached(list(clip)) for own, clip in zip(tokenizers, texts, strict=True))
        clips = [hash_clip(with_end_word(clip) if append_eos else clip) for clip in tokenized]
        if len(set(clips)) < 2:
            raise ValueError(
                "Document frequencies need at least two clips with different references, or every n-gram weighs 0. "
                "Count a whole split, or use frequencies='coco-val'."
            )
        return frequencies_of(FrequencyTable.counted(read_clips(Rows.from_bytes(clips))), joint_name(tokenizers))

    @classmethod
    def load(cls, path: PathLike) -> "DocumentFrequencies":
        """Read a file that ``save`` wrote. Nothing is unpickled."""
        arrays, settings = load_arrays(path, kind=_KIND, version=_FORMAT_VERSION)
        return cls(arrays, settings["tokenizer"])

    @classmethod
    def from_pickle(cls, path: PathLike, *, documents: int | None = None) -> "DocumentFrequencies":
        """Import a table of self-critical.pytorch or of the CIDEr authors, through an unpickler that runs no code.

        Args:
            path: A pickle keyed by words, or by token ids as decimal strings.
            documents: The number of documents that were counted, for a file that does not say.
        """
        frequencies, documents = read_frequency_pickle(path, documents)
        frequencies = {ngram: count for ngram, count in frequencies.items() if 1 <= len(ngram) <= USUAL_ORDER}
        ngrams = Rows.from_bytes(list(map(hash_words, frequencies)))
        parts, orders = ngram_rows(ngrams, USUAL_ORDER), ngrams.lengths
        keys = parts.values[parts.bounds[np.arange(len(orders)) * USUAL_ORDER + orders - 1]]
        counts, order = np.fromiter(frequencies.values(), dtype=np.int32), keys.argsort()
        return frequencies_of(FrequencyTable.of(keys[order], counts[order], documents), "none")

    @staticmethod
    @remembered(1)
    def coco_val() -> "DocumentFrequencies":
        """Return the table of the 40,504 COCO 2014 validation images, which is built once and cached on disk."""

        def build() -> Arrays:
            return DocumentFrequencies.build(coco_captions("val"), tokenizer="ptb", clean=False)._arrays

        return DocumentFrequencies(cached_arrays("coco-val-frequencies", _COCO_VAL_VERSION, build), "ptb")

    def save(self, path: PathLike) -> None:
        """Write a safetensors file, atomically."""
        save_arrays(path, self._arrays, kind=_KIND, version=_FORMAT_VERSION, settings={"tokenizer": self.tokenizer})

    def __len__(self) -> int:
        return len(self._arrays["keys"])

    def __repr__(self) -> str:
        return f"DocumentFrequencies({len(self)} n-grams in {self.documents} documents, tokenizer={self.tokenizer!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_data("DocumentFrequencies", plain(self._arrays), self.tokenizer)

    def __copy__(self) -> "DocumentFrequencies":
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> "DocumentFrequencies":
        return self

    @functools.cached_property
    def _table(self) -> FrequencyTable:
        return FrequencyTable.of(self._arrays["keys"], self._arrays["counts"], self.documents)


def frequencies_of(table: FrequencyTable, tokenizer: str) -> DocumentFrequencies:
    """Return the kernels' table as users hold it."""
    documents = np.array([table.documents], dtype=np.int64)
    return DocumentFrequencies({"keys": table.keys, "counts": table.counts, "documents": documents}, tokenizer)


def host_table(frequencies: DocumentFrequencies) -> FrequencyTable:
    """Return the table as compiled functions read it."""
    return frequencies._table


def table_objection(frequencies: DocumentFrequencies, tokenizer: str, words: Int64s) -> str:
    """Return why a table does not fit references with this tokenizer and these word hashes, or nothing."""
    if frequencies._table.share_known(words) < 0.5:
        objection = (
            "The document frequencies lack most words of the references, so nearly all n-grams weigh alike. Were they "
            "counted on token ids instead of words or the reverse, or with another vocabulary or language?"
        )
        if len(words) >= _FEWEST_WORDS:
            return objection
        # A few words may well all be rare.
        warn(InputWarning, objection)
    theirs = frequencies.tokenizer
    # Text that is tokenized already may have been tokenized in any way.
    if "none" in (theirs, tokenizer) or set(theirs.split("+")) & set(tokenizer.split("+")):
        return ""
    objection = (
        f"The document frequencies were counted with the tokenizer {theirs}, but the text is split by {tokenizer}. "
        "Words that they split differently get too much weight; use one tokenizer for both."
    )
    if is_built_in(theirs) and is_built_in(tokenizer):
        return objection
    # A user's function may split just as the other does.
    warn(InputWarning, objection)
    return ""


FrequenciesChoice = str | os.PathLike[str] | DocumentFrequencies


def choose_frequencies(choice: FrequenciesChoice) -> tuple[DocumentFrequencies | None, str]:
    """Return the table that a ``frequencies=`` option names, if any, and what the signature calls it."""
    if choice == "corpus":
        return None, "corpus"
    if choice == "coco-val":
        table, label = DocumentFrequencies.coco_val(), "coco-val"
    else:
        if not isinstance(choice, DocumentFrequencies | str | os.PathLike):
            raise TypeError(
                f"frequencies cannot be a {type(choice).__name__}. Count it with DocumentFrequencies.build."
            )
        try:
            table = choice if isinstance(choice, DocumentFrequencies) else DocumentFrequencies.load(choice)
        except FileNotFoundError:
            raise FileNotFoundError(
                f"frequencies={str(choice)!r} is not 'corpus', 'coco-val' or a saved DocumentFrequencies file."
            ) from None
        label = f"table-{table.fingerprint}"
    return table, label
