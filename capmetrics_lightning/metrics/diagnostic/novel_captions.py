"""Captions that the training set does not have."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.data.batch import as_list
from capmetrics_lightning.data.references import as_references
from capmetrics_lightning.metrics.diagnostic.base import Diagnostic
from capmetrics_lightning.scoring.arrays import Array
from capmetrics_lightning.support.array_file import checksum
from capmetrics_lightning.text.cleaning import Clean, Cleaning
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice, shared_tokenizer
from capmetrics_lightning.text.tokenizers.word_hashes import hash_whole


class NovelCaptionsScorer(Diagnostic):
    registry_name = "novel_captions"

    def __init__(
        self,
        training: Mapping[Any, Sequence[str]] | Sequence[str] | None = None,
        *,
        tokenizer: TokenizerChoice = "auto",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        if training is None:
            raise ValueError(
                "novel_captions needs the training captions. Pass NovelCaptions(training_references), or "
                "--set novel_captions.training=@FILE."
            )
        known = training if _are_hashes(training) else _known_hashes(training, tokenizer, kwargs.get("clean", True))
        super().__init__(
            tokenizer=tokenizer, name=name, settings={"training": checksum({"known": known}, {})}, **kwargs
        )
        self._known = known
        self._save_as(training=known)

    def with_defaults(self, cleaning: Cleaning, tokenizer: TokenizerChoice | None = None) -> Any:
        """The tokenizer stays that of the training captions."""
        return super().with_defaults(cleaning)

    def _values(self, sentences: list[list[str]]) -> Array:
        hashes = _sentence_hashes(sentences)
        return self._column((self._known.searchsorted(hashes) == self._known.searchsorted(hashes, "right")).tolist())


def _are_hashes(training: Any) -> TypeGuard[NDArray[np.int64]]:
    """A pickle holds these in place of the training captions."""
    return isinstance(training, np.ndarray) and training.dtype == np.int64


def _known_hashes(training: Any, tokenizer: TokenizerChoice, clean: Clean) -> NDArray[np.int64]:
    if not isinstance(training, Mapping):
        training = {number: [caption] for number, caption in enumerate(as_list(training, "training", "caption"))}
    clips = Cleaning(clean).references_by_id(as_references(training))
    tokenized = shared_tokenizer(tokenizer)([caption for clip in clips.values() for caption in clip])
    return np.unique(_sentence_hashes([text.split() for text in tokenized]))


def _sentence_hashes(sentences: list[list[str]]) -> NDArray[np.int64]:
    return np.frombuffer(b"".join(hash_whole(words) for words in sentences), dtype=np.int64)
