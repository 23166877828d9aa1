"""CIDEr-R as a reward."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from capmetrics_lightning.data.batch import check_ids
from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.eager import eager
from capmetrics_lightning.kernels.ngram_rows import USUAL_ORDER, ngram_rows
from capmetrics_lightning.kernels.repetition import pair_penalties
from capmetrics_lightning.kernels.rows import Rows, bounds_of
from capmetrics_lightning.kernels.tfidf import pair_cosines
from capmetrics_lightning.metrics.lexical.cider import SCALE
from capmetrics_lightning.metrics.lexical.cider_r import NO_GAUSSIAN, mean_by_clip, word_runs
from capmetrics_lightning.metrics.lexical.frequencies import FrequenciesChoice
from capmetrics_lightning.rewards.base import Captions
from capmetrics_lightning.rewards.calling import reward_call
from capmetrics_lightning.rewards.cider_base import IndexedReward, ReadReferences
from capmetrics_lightning.rewards.words import TextWords, TokenWords
from capmetrics_lightning.scoring.scorer import Ids
from capmetrics_lightning.support.array_file import Arrays
from capmetrics_lightning.support.pickling import State
from capmetrics_lightning.support.warning_types import warns_once
from capmetrics_lightning.text.cleaning import Clean, Cleaning
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice, shared_tokenizer


class _WordsAndRuns(TextWords):
    """Gives the words of all texts and then their ``word_runs``, from one pass of the tokenizer."""

    def _hashed(self, tokenized: Sequence[str]) -> Rows:
        words, runs = super()._hashed(tokenized), word_runs(tokenized)
        return Rows(np.append(words.values, runs.values), np.append(words.bounds, runs.bounds[1:] + len(words.values)))


class CIDErRReward(IndexedReward):
    """``CIDErR`` against references that are indexed once, for captions too long for ``CIDErDReward``.

    The constructor is for text; ``from_token_ids`` is for token ids. Both score on the CPU, so token ids that are on a
    GPU are waited for. The arguments are those of ``CIDErDReward``, and the end of a caption counts as a word here too.

    Example:
        >>> reward = CIDErRReward({"a": ["a man plays with a dog"], "b": ["two cats sleep"]})
        >>> reward([["a man plays with a dog", "birds sing"]], ["a"])
        tensor([[10.,  0.]], dtype=torch.float64)
    """

    _name = "cider_r"
    _text_words = _WordsAndRuns

    def __init__(
        self,
        references: Mapping[Any, Sequence[str]],
        *,
        frequencies: FrequenciesChoice | None = None,
        append_eos: bool = True,
        tokenizer: TokenizerChoice = "auto",
        clean: Clean = True,
    ) -> None:
        words = _WordsAndRuns(shared_tokenizer(tokenizer), bool(append_eos), Cleaning(clean, for_reward=True))
        self._index(references, words, frequencies)

    @classmethod
    def from_token_ids(
        cls,
        references: Mapping[Any, Any],
        eos_id: int | Sequence[int],
        *,
        bos_id: int | Sequence[int] | None = None,
        pad_id: int | None = None,
        frequencies: FrequenciesChoice | None = None,
        append_eos: bool = True,
    ) -> "CIDErRReward":
        """Return a reward whose words are token ids, as ``CIDErDReward.from_token_ids`` does."""
        return cls._indexed(references, TokenWords.of(eos_id, bos_id, pad_id, append_eos), frequencies)

    @eager
    @reward_call
    @warns_once
    def __call__(self, captions: Captions, ids: Ids, *, videos: Any = None) -> Tensor:
        names = check_ids(ids)
        rows, (_, size) = self._words.samples(captions, names)
        (words, runs), clips = _words_and_runs(rows, self._words), self._clip_numbers(names)
        cosines, _ = pair_cosines(
            ngram_rows(words, USUAL_ORDER), size, clips, self._references, self._table, NO_GAUSSIAN
        )
        penalties = pair_penalties(runs, words.lengths, size, clips, self._runs, self._lengths)
        counts = self._runs.bounds[clips + 1] - self._runs.bounds[clips]
        rewards = SCALE * mean_by_clip(cosines * penalties, counts)
        self._warn_if_cannot_rank(rewards, words, clips)
        return self._to_tensor(rewards, captions)

    def _arrays(self) -> Arrays:
        runs, bounds = self._runs.sentences
        return super()._arrays() | {"runs": runs, "run_bounds": bounds, "lengths": self._lengths}

    def _load_saved_state(self, state: State) -> None:
        super()._load_saved_state(state)
        arrays = state["arrays"]
        self._runs = Clips(Rows(arrays["runs"], arrays["run_bounds"]), arrays["clip_bounds"])
        self._lengths = arrays["lengths"]

    def _read_references(self, references: Any, words: TextWords | TokenWords) -> ReadReferences:
        counts, rows, words = words.references(references)
        rows, runs = _words_and_runs(rows, words)
        self._runs, self._lengths = Clips(runs, bounds_of(list(counts.values()))), rows.lengths
        return counts, rows, words


def _words_and_runs(rows: Rows, words: TextWords | TokenWords) -> tuple[Rows, Rows]:
    half = len(rows.bounds) // 2
    return (rows, rows) if isinstance(words, TokenWords) else (rows.between(0, half), rows.between(half, 2 * half))
