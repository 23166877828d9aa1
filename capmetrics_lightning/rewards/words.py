"""From captions and references, as text or as token ids, to rows of word hashes."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.data.batch import warn_of_blank_references
from capmetrics_lightning.data.references import as_references
from capmetrics_lightning.kernels.ragged import Ragged, max_by, spread, starts_of, sum_by
from capmetrics_lightning.metrics.lexical.frequencies import END_WORD, with_end_word
from capmetrics_lightning.rewards.samples import Shape, flat_texts, flat_tokens, is_any_of, token_rows
from capmetrics_lightning.support.ids import by_clip_id
from capmetrics_lightning.text.tokenizers.choice import Tokenizer
from capmetrics_lightning.text.tokenizers.word_hashes import hash_numbers, hash_sentences

_START_REMEDY = "If rows start with the end id, name it in bos_id: 50256 for GPT-2, [2, 0] for BART."


@dataclass(frozen=True)
class TextWords:
    """Reads text."""

    tokenizer: Tokenizer
    append_eos: bool

    @property
    def end_word(self) -> str:
        return END_WORD

    @property
    def settings(self) -> dict[str, Any]:
        return {"tokenizer": self.tokenizer.name, "append_eos": self.append_eos}

    def references(self, references: Mapping[Any, Any]) -> tuple[dict[str, int], Ragged]:
        """Return how many references each id has, and one row a reference."""
        clips = as_references(references)
        warn_of_blank_references([clips[name] for name in clips], list(clips))
        rows = self._rows([text for clip in clips.values() for text in clip])
        return {name: len(clip) for name, clip in clips.items()}, rows

    def samples(self, captions: Any, ids: list[str] | None) -> tuple[Ragged, Shape]:
        texts, shape = flat_texts(captions, ids)
        return self._rows(texts), shape

    def _rows(self, texts: list[str]) -> Ragged:
        tokenized = self.tokenizer.uncached(texts)
        return Ragged.from_bytes(
            hash_sentences(with_end_word(tokenized) if self.append_eos else tokenized), torch.device("cpu")
        )


@dataclass(frozen=True)
class TokenWords:
    """Reads token ids: padding is dropped, then the start ids, then all that follows the first end id."""

    eos_ids: Sequence[int]
    bos_ids: Sequence[int]
    pad_ids: Sequence[int]
    append_eos: bool

    @property
    def end_word(self) -> str:
        return str(self.eos_ids[0])

    @property
    def settings(self) -> dict[str, Any]:
        return {"tokenizer": "token ids", **asdict(self)}

    def references(self, references: Mapping[Any, Any]) -> tuple[dict[str, int], Ragged]:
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
        unpadded = self._unpadded(given)
        rows = self._without_start(unpadded)
        lengths, ended = self._until_end(rows)
        # Where references are stored with their end id, one that fills the longest row without it was cut short.
        cut_short = ended.any() & ~ended & (unpadded.lengths == max(given.lengths.tolist(), default=0))
        with_end = lengths + (~cut_short & self.append_eos)
        real = lengths.nonzero().squeeze(1)
        counts = Counter(dict.fromkeys(clips, 0))
        counts.update(map(owners.__getitem__, real.tolist()))
        for name, count in counts.items():
            if not count:
                raise ValueError(f"All references of clip {name!r} end before their first word. {_START_REMEDY}")
        tokens = lengths.new_full((int(with_end[real].sum()),), self.eos_ids[0])
        tokens[spread(starts_of(with_end[real]), lengths[real])[1]] = rows.take(lengths).flatten()[0]
        return dict(counts), Ragged.from_lengths(hash_numbers(tokens), with_end[real])

    def samples(self, captions: Any, ids: list[str] | None) -> tuple[Ragged, Shape]:
        given, shape = flat_tokens(captions, ids)
        rows = self._without_start(self._unpadded(given))
        lengths, ended = self._until_end(rows)
        if len(rows) > 1 and not lengths.any():
            warnings.warn(f"Every sample of this batch ends before its first word. {_START_REMEDY}", stacklevel=2)
        tokens = rows.values.masked_fill(is_any_of(rows.values, self.eos_ids[1:]), self.eos_ids[0])
        return Ragged(hash_numbers(tokens), rows.starts, lengths + ended if self.append_eos else lengths), shape

    def _unpadded(self, rows: Ragged) -> Ragged:
        padding = [token for token in self.pad_ids if token not in self.eos_ids]
        if not padding:
            return rows
        tokens, owners = rows.flatten()
        real = ~is_any_of(tokens, padding)
        return Ragged.from_lengths(tokens[real], sum_by(owners, real.long(), len(rows)))

    def _without_start(self, rows: Ragged) -> Ragged:
        for bos_id in self.bos_ids if len(rows.values) else ():
            firsts = rows.values.index_select(0, rows.starts.clamp(max=len(rows.values) - 1))
            rows = rows.drop(((firsts == bos_id) & (rows.lengths > 0)).long())
        return rows

    def _until_end(self, rows: Ragged) -> tuple[Tensor, Tensor]:
        """Return the number of tokens before each row's first end id, and whether it has one."""
        owners, places = spread(rows.starts, rows.lengths)
        to_row_end = (rows.starts + rows.lengths).index_select(0, owners) - places
        tail = max_by(owners, to_row_end * is_any_of(rows.values.index_select(0, places), self.eos_ids), len(rows))
        return rows.lengths - tail, tail > 0
