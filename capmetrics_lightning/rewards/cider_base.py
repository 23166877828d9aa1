"""What the CIDEr rewards share: references that are indexed once."""

import copy
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.data.references import as_references
from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.eager import eager
from capmetrics_lightning.kernels.frequency_table import FrequencyTable
from capmetrics_lightning.kernels.ngram_rows import USUAL_ORDER
from capmetrics_lightning.kernels.rows import Floats, Int64s, Rows, bounds_of
from capmetrics_lightning.kernels.tfidf import WeightedClips
from capmetrics_lightning.metrics.lexical.frequencies import (
    DocumentFrequencies,
    FrequenciesChoice,
    choose_frequencies,
    frequencies_of,
    host_table,
    table_objection,
)
from capmetrics_lightning.rewards import index_file
from capmetrics_lightning.rewards.base import Captions, Reward
from capmetrics_lightning.rewards.words import TextWords, TokenWords
from capmetrics_lightning.scoring.ranking import ranking_note
from capmetrics_lightning.support.array_file import Arrays, checksum
from capmetrics_lightning.support.ids import sample_name, some
from capmetrics_lightning.support.pickling import State
from capmetrics_lightning.support.transfer import upload
from capmetrics_lightning.support.warning_types import ComparisonWarning, warn
from capmetrics_lightning.text.cleaning import Cleaning
from capmetrics_lightning.text.tokenizers.choice import shared_tokenizer
from capmetrics_lightning.text.tokenizers.word_hashes import hash_sentences

ReadReferences = tuple[dict[str, int], Rows, TextWords | TokenWords]
AnyIndexed = TypeVar("AnyIndexed", bound="IndexedReward")


class IndexedReward(Reward):
    """A reward over the tf-idf weighted n-grams of fixed references, from text or from token ids."""

    _name: ClassVar[str]
    _text_words: ClassVar[type[TextWords]] = TextWords

    @property
    def frequencies(self) -> DocumentFrequencies:
        """The table in use, to save or to give to another reward."""
        return frequencies_of(self._table, _table_tokenizer(self.signature))

    @eager
    def with_references(self: AnyIndexed, references: Mapping[Any, Any]) -> AnyIndexed:
        """Return a reward over these few clips that keeps this one's settings and document frequencies."""
        reward = copy.copy(self)
        counts, rows, reward._words = reward._read_references(references, self._words)
        reward._clips = {name: number for number, name in enumerate(counts)}
        reward._references = WeightedClips.of(rows, bounds_of(list(counts.values())), self._table)
        return reward

    def _read_references(self, references: Any, words: TextWords | TokenWords) -> ReadReferences:
        return words.references(references)

    @classmethod
    def _indexed(cls: type[AnyIndexed], *arguments: Any, **settings: Any) -> AnyIndexed:
        reward = cls.__new__(cls)
        reward._index(*arguments, **settings)
        return reward

    def _index(
        self, references: Any, words: TextWords | TokenWords, frequencies: FrequenciesChoice | None, **settings: float
    ) -> None:
        given, label = choose_frequencies("corpus" if frequencies is None else frequencies)
        if isinstance(words, TextWords):
            words.refuse_unreadable(references := as_references(references))
        counts, rows, words = self._read_references(references, words)
        if len(counts) < (2 if given is None else 1):
            raise ValueError(
                f"References of {len(counts)} clips give no document frequencies, and every reward would be 0. "
                "Pass those of the whole training split, or frequencies=."
            )
        fingerprint = checksum({"words": rows.values, "lengths": rows.lengths}, counts)
        clips = Clips(rows, bounds_of(list(counts.values())))
        signature = {**words.settings(list(counts)), **settings, "frequencies": label, "references": fingerprint}
        table = FrequencyTable.counted(clips) if given is None else host_table(given)
        if given is not None and (objection := table_objection(given, _table_tokenizer(signature), rows.values)):
            raise ValueError(objection)
        end = Rows.from_bytes(hash_sentences([words.end_word])).values
        if given is not None and words.append_eos and not table.share_known(end):
            table, signature["frequencies"] = _with_end_word(table, end), f"{label} and the end word"
        self._set_index(list(counts), words, WeightedClips.of(rows, clips.bounds, table), table, signature)

    def _set_index(
        self,
        ids: list[str],
        words: TextWords | TokenWords,
        references: WeightedClips,
        table: FrequencyTable,
        signature: dict[str, Any],
    ) -> None:
        super().__init__(self._name, signature)
        self.takes_tokens = isinstance(words, TokenWords)
        self._clips = {name: number for number, name in enumerate(ids)}
        self._words = words
        self._references = references
        self._table = table
        # A pickle holds the index, as the reward's file does.
        self._save_as(references=None, frequencies=None)
        if isinstance(words, TextWords):
            self._save_as(tokenizer=words.tokenizer.choice, clean=words.cleaning.choice)

    def _arrays(self) -> Arrays:
        return index_file.to_arrays(self._references, self._table)

    def _metadata(self) -> dict[str, Any]:
        stored: dict[str, Any] = {"signature": self.signature, "ids": list(self._clips)}
        if isinstance(self._words, TextWords):
            stored |= {"tokenizer": self._words.tokenizer.name, "tokenizers": self._words.by_clip}
        return stored

    def _saved_state(self) -> State:
        return super()._saved_state() | {"arrays": self._arrays(), "index": self._metadata()}

    @classmethod
    def _rebuild(cls: type[AnyIndexed], arguments: Mapping[str, Any], state: State) -> AnyIndexed:
        reward = cls.__new__(cls)
        reward._restore_index(arguments, state)
        return reward

    def _restore_index(self, arguments: Mapping[str, Any], state: State) -> None:
        stored, signature = state["index"], dict(state["index"]["signature"])
        words: TextWords | TokenWords
        if "eos_ids" in signature:
            words = TokenWords(*(signature[name] for name in ("eos_ids", "bos_ids", "pad_ids", "append_eos")))
        else:
            tokenizer = shared_tokenizer(arguments["tokenizer"])
            cleaning = Cleaning(arguments["clean"], for_reward=True)
            signature["clean"] = cleaning.signature.get("clean", "none")
            words = self._text_words(tokenizer, signature["append_eos"], cleaning, stored.get("tokenizers"))
        self._set_index(stored["ids"], words, *index_file.from_arrays(state["arrays"]), signature)
        self._load_saved_state(state)

    def _clip_numbers(self, names: list[str]) -> Int64s:
        numbers = list(map(self._clips.get, names))
        if None in numbers:
            raise ValueError(
                f"The reward has no references for {sample_name(numbers.index(None), names)}. It has "
                f"{len(self._clips)} ids, such as {some(list(self._clips), 3)}; build it from the training split."
            )
        return np.array(numbers, np.int64)

    def _warn_if_cannot_rank(self, rewards: Floats, rows: Rows, clips: Int64s) -> None:
        def lengths() -> tuple[Int64s, Floats]:
            unigrams, bounds = self._references.ngrams.lengths[::USUAL_ORDER], self._references.bounds
            means = np.array([unigrams[bounds[clip] : bounds[clip + 1]].mean() for clip in clips])
            return rows.lengths, means.repeat(rewards.shape[1])

        # Half of a step's samples often earn nothing, and looking at their lengths would slow each such step.
        if note := ranking_note(self.name, rewards, self.signature.get("sigma"), lengths, share=0.75):
            warn(ComparisonWarning, note, topic=f"{self.name} cannot rank")

    def _to_tensor(self, values: Floats, captions: Captions) -> Tensor:
        device = captions.device if isinstance(captions, Tensor) else self.device
        return upload(torch.from_numpy(values.astype(np.float32) if device.type == "mps" else values), device)


def _table_tokenizer(signature: dict[str, Any]) -> str:
    return "none" if "eos_ids" in signature else str(signature["tokenizer"])


def _with_end_word(table: FrequencyTable, end: Int64s) -> FrequencyTable:
    """Every document ends. A table that does not say so would pay merely ending the weight of a rare word."""
    place = table.keys.searchsorted(end)
    keys, counts = np.insert(table.keys, place, end), np.insert(table.counts, place, table.documents)
    return FrequencyTable.of(keys, counts, table.documents)
