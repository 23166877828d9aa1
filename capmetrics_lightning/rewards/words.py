"""From captions and references, as text or as token ids, to rows of word hashes."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from capmetrics_lightning.data.batch import warn_of_blank_references
from capmetrics_lightning.data.references import as_references
from capmetrics_lightning.kernels.padded_tfidf import ALIGNMENT
from capmetrics_lightning.kernels.rows import Int64s, Rows, gather_rows
from capmetrics_lightning.kernels.tokens import cut_padded, cut_rows
from capmetrics_lightning.metrics.lexical.frequencies import END_WORD, with_end_word
from capmetrics_lightning.rewards.samples import Shape, flat_texts, flat_tokens, special_ids, token_rows
from capmetrics_lightning.support.ids import by_clip_id
from capmetrics_lightning.text.cleaning import MarkupWatch
from capmetrics_lightning.text.tokenizers.choice import Tokenizer
from capmetrics_lightning.text.tokenizers.word_hashes import hash_numbers, hash_sentences

_START_REMEDY = "If rows start with the end id, name it in bos_id: 50256 for GPT-2, [2, 0] for BART."


@dataclass(frozen=True)
class TextWords:
    """Reads text."""

    tokenizer: Tokenizer
    append_eos: bool
    markup_watch: MarkupWatch = field(default_factory=MarkupWatch)

    @property
    def end_word(self) -> str:
        return END_WORD

    @property
    def settings(self) -> dict[str, Any]:
        return {"tokenizer": self.tokenizer.name, "append_eos": self.append_eos}

    def references(self, references: Mapping[Any, Any]) -> tuple[dict[str, int], Rows]:
        """Return how many references each id has, and one row a reference."""
        clips = as_references(references)
        warn_of_blank_references([clips[name] for name in clips], list(clips))
        rows = self._rows([text for clip in clips.values() for text in clip])
        return {name: len(clip) for name, clip in clips.items()}, rows

    def samples(self, captions: Any, ids: list[str] | None) -> tuple[Rows, Shape]:
        texts, shape = flat_texts(captions, ids)
        # A final "<eos>" is this reward's own end word.
        self.markup_watch.check([text.removesuffix(END_WORD) for text in texts] if self.append_eos else texts)
        return self._rows(texts), shape

    def _rows(self, texts: list[str]) -> Rows:
        tokenized = self.tokenizer.uncached(texts)
        return self._hashed(with_end_word(tokenized) if self.append_eos else tokenized)

    def _hashed(self, tokenized: Sequence[str]) -> Rows:
        return Rows.from_bytes(hash_sentences(tokenized))


@dataclass(frozen=True)
class TokenWords:
    """Reads token ids: padding is dropped, then the start ids, then all that follows the first end id."""

    eos_ids: Sequence[int]
    bos_ids: Sequence[int]
    pad_ids: Sequence[int]
    append_eos: bool

    @classmethod
    def of(cls, eos_id: Any, bos_id: Any, pad_id: Any, append_eos: bool) -> "TokenWords":
        """Check the options of ``from_token_ids``."""
        ends, starts = special_ids("eos_id", eos_id), special_ids("bos_id", bos_id, optional=True)
        return cls(ends, starts, special_ids("pad_id", pad_id, optional=True), bool(append_eos))

    @property
    def end_word(self) -> str:
        return str(self.eos_ids[0])

    @property
    def settings(self) -> dict[str, Any]:
        return {"tokenizer": "token ids", **asdict(self)}

    def references(self, references: Mapping[Any, Any]) -> tuple[dict[str, int], Rows]:
        """Return how many references each id has, and one row a reference."""
        if not isinstance(references, Mapping):
            raise TypeError(f"References must be a mapping from clip id to token ids, not {type(references).__name__}.")
        clips = by_clip_id(references, "references")
        for name, clip in clips.items():
            if not hasattr(clip, "__len__") or not len(clip):
                raise ValueError(f"There are no references for clip {name!r}. Give it a list of lists of token ids.")
        owners = [name for name, clip in clips.items() for _ in range(len(clip))]
        given = token_rows(
            [row for clip in clips.values() for row in clip], lambda row: f"A reference of clip {owners[row]!r}"
        )
        rows, ended, unpadded = self._cut(given)
        # Where references are stored with their end id, one that fills the longest row without it was cut short.
        cut_short = ended.any() & ~ended & (unpadded == given.lengths.max(initial=0))
        real = np.flatnonzero(rows.lengths > 1)
        counts = Counter(dict.fromkeys(clips, 0))
        counts.update(map(owners.__getitem__, real.tolist()))
        for name, count in counts.items():
            if not count:
                raise ValueError(f"All references of clip {name!r} end before their first word. {_START_REMEDY}")
        return dict(counts), self._hashed(rows, ~cut_short).select(real)

    def samples(self, captions: Any, ids: list[str] | None) -> tuple[Rows, Shape]:
        given, shape = flat_tokens(captions, ids)
        rows, ended, _ = self._cut(given)
        if len(rows.values) == len(ended) > 1:
            warnings.warn(f"Every sample of this batch ends before its first word. {_START_REMEDY}", stacklevel=2)
        return self._hashed(rows, ended), shape

    def padded_samples(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return the word hashes and the lengths of ``[B, K, T]`` token ids, without leaving their device."""
        size = max(1, -(-tokens.shape[2] // ALIGNMENT)) * ALIGNMENT
        words, lengths = cut_padded(
            tokens.long(), self.eos_ids, self.bos_ids, self._padding(), size, with_end=self.append_eos
        )
        return hash_numbers(words), lengths

    def _padding(self) -> list[int]:
        return [token for token in self.pad_ids if token not in self.eos_ids]

    def _cut(self, rows: Rows) -> tuple[Rows, NDArray[np.bool_], Int64s]:
        ends, starts, padding = (np.array(ids, np.int64) for ids in (self.eos_ids, self.bos_ids, self._padding()))
        return cut_rows(rows, ends, starts, padding)

    def _hashed(self, rows: Rows, ended: NDArray[np.bool_]) -> Rows:
        stops = rows.bounds[1:] - ~(ended & self.append_eos)
        return gather_rows(hash_numbers(rows.values), rows.bounds[:-1], stops)
