"""From captions and references, as text or as token ids, to rows of word hashes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from capmetrics_lightning.data.references import References, as_references
from capmetrics_lightning.kernels.padded_tfidf import ALIGNMENT
from capmetrics_lightning.kernels.rows import Int64s, Rows, gather_rows
from capmetrics_lightning.kernels.tokens import cut_padded, cut_rows
from capmetrics_lightning.metrics.lexical.frequencies import END_WORD, with_end_word
from capmetrics_lightning.rewards.samples import Shape, flat_texts, flat_tokens, special_ids, token_rows
from capmetrics_lightning.rewards.token_mistakes import TokenMistakes
from capmetrics_lightning.support.ids import by_clip_id
from capmetrics_lightning.support.warning_types import InputWarning, warn
from capmetrics_lightning.text.cleaning import REWARD_CLEANING, Cleaning
from capmetrics_lightning.text.tokenizers.choice import Tokenizer, joint_name, shared_tokenizer, tokenize_each
from capmetrics_lightning.text.tokenizers.language import (
    Language,
    clip_languages,
    common_objection,
    tokenizer_objection,
)
from capmetrics_lightning.text.tokenizers.word_hashes import hash_numbers, hash_sentences

_START_REMEDY = "If rows start with the end id, name it in bos_id: 50256 for GPT-2, [2, 0] for BART."


@dataclass(frozen=True)
class TextWords:
    """Reads text.

    Attributes:
        by_clip: Under ``"auto"``, the name of the tokenizer of each clip that does not get that of English.
    """

    tokenizer: Tokenizer
    append_eos: bool
    cleaning: Cleaning = REWARD_CLEANING
    by_clip: Mapping[str, str] | None = None
    end_word: ClassVar[str] = END_WORD

    def settings(self, ids: list[str]) -> dict[str, Any]:
        name = joint_name(self._tokenizers(ids))
        return {"tokenizer": name, "append_eos": self.append_eos, "clean": "none", **self.cleaning.signature}

    def references(self, references: Mapping[Any, Any]) -> tuple[dict[str, int], Rows, "TextWords"]:
        """Return how many references each id has, one row a reference, and the reader of those clips' captions."""
        clips = self.cleaning.references_by_id(as_references(references))
        tokenizers = self.tokenizer.for_clips(list(clips.values()))
        usual = self.tokenizer.for_language(Language.ENGLISH)
        by_clip = {name: own.name for name, own in zip(clips, tokenizers, strict=True) if own is not usual}
        by_text = [own for own, clip in zip(tokenizers, clips.values(), strict=True) for _ in clip]
        rows = self._rows([text for clip in clips.values() for text in clip], by_text)
        return {name: len(clip) for name, clip in clips.items()}, rows, replace(self, by_clip=by_clip)

    def refuse_unreadable(self, references: References) -> None:
        languages = clip_languages(list(self.cleaning.references_by_id(references).values()))
        if objection := common_objection(languages, partial(tokenizer_objection, self.tokenizer.name)):
            raise ValueError(f"The reward cannot read these references. {objection}")

    def samples(self, captions: Any, ids: list[str] | None) -> tuple[Rows, Shape]:
        texts, shape = flat_texts(captions, ids)
        by_clip = [self.tokenizer] * shape[0] if ids is None else self._tokenizers(ids)
        return self._rows(self.cleaning(texts), [own for own in by_clip for _ in range(shape[1])]), shape

    def _tokenizers(self, ids: list[str]) -> list[Tokenizer]:
        usual = self.tokenizer.for_language(Language.ENGLISH)
        if not self.by_clip:
            return [usual] * len(ids)
        return [shared_tokenizer(self.by_clip[name]) if name in self.by_clip else usual for name in ids]

    def _rows(self, texts: list[str], tokenizers: list[Tokenizer]) -> Rows:
        tokenized = tokenize_each(tokenizers, texts)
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
    # While a reward is made: whether ``bos_id`` was left out. Then, until the first samples: what to look for in those.
    may_lack_start: bool | None = None
    # Pickles of release 0.1 lack it, so the default must be a class attribute.
    unchecked: list[TokenMistakes] | None = None

    @classmethod
    def of(cls, eos_id: Any, bos_id: Any, pad_id: Any, append_eos: bool) -> "TokenWords":
        """Check the options of ``from_token_ids``."""
        ends, starts = special_ids("eos_id", eos_id), special_ids("bos_id", bos_id, optional=True)
        return cls(ends, starts, special_ids("pad_id", pad_id, optional=True), bool(append_eos), bos_id is None)

    @property
    def end_word(self) -> str:
        return str(self.eos_ids[0])

    def settings(self, ids: list[str]) -> dict[str, Any]:
        settings = ("eos_ids", "bos_ids", "pad_ids", "append_eos")
        return {"tokenizer": "token ids", **{name: getattr(self, name) for name in settings}}

    def references(self, references: Mapping[Any, Any]) -> tuple[dict[str, int], Rows, "TokenWords"]:
        """Return how many references each id has, one row a reference, and this reader."""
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
        counts = Counter(map(owners.__getitem__, real.tolist()))
        for name in clips:
            if name not in counts:
                raise ValueError(f"All references of clip {name!r} end before their first word. {_START_REMEDY}")
        reader = self
        if self.may_lack_start is not None:
            mistakes = TokenMistakes(rows, ended, self.eos_ids[0], self.bos_ids, may_lack_start=self.may_lack_start)
            reader = replace(self, may_lack_start=None, unchecked=[mistakes])
        return dict(counts), self._hashed(rows, ~cut_short).select(real), reader

    def samples(self, captions: Any, ids: list[str] | None) -> tuple[Rows, Shape]:
        given, shape = flat_tokens(captions, ids)
        rows, ended, _ = self._cut(given)
        if self.unchecked:
            for mistakes in self.unchecked[:]:
                mistakes.check_samples(rows, ended)
            self.unchecked.clear()
        if len(rows.values) == len(ended) > 1:
            warn(
                InputWarning,
                f"Every sample of this batch ends before its first word. {_START_REMEDY}",
            )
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
