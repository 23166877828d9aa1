"""CIDEr-D, and the plain CIDEr from which it grew."""

import struct
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.data.references import ClipReferences
from capmetrics_lightning.kernels.clips import Clips, split_clips
from capmetrics_lightning.kernels.frequency_table import FrequencyTable
from capmetrics_lightning.kernels.ngram_rows import USUAL_ORDER, ngram_rows
from capmetrics_lightning.kernels.rows import Floats, Int64s, Rows, gather_rows
from capmetrics_lightning.kernels.tfidf import WeightedClips, pair_cosines
from capmetrics_lightning.metrics.lexical.base import TokenizedScorer
from capmetrics_lightning.metrics.lexical.frequencies import (
    FrequenciesChoice,
    choose_frequencies,
    host_table,
    table_objection,
)
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.ranking import ranking_note
from capmetrics_lightning.scoring.records import Records, Spans
from capmetrics_lightning.support.memory_cache import MemoryCache
from capmetrics_lightning.support.options import positive_number
from capmetrics_lightning.text.tokenizers.choice import Tokenizer, TokenizerChoice, joint_name
from capmetrics_lightning.text.tokenizers.word_hashes import (
    WORD_BYTES,
    content_hash,
    hash_captions,
    hash_references,
    hash_sentences,
)

SCALE = 10
# So many tell whether a fixed table fits the references.
_CLIPS_CHECKED = 200
_pack_int64 = struct.Struct("<q").pack


class _Weights(NamedTuple):
    """All that depends on the whole set of references, and is the same in every epoch.

    Attributes:
        first_references: The number of each clip's first reference.
        inverse_norms: ``USUAL_ORDER`` for each reference.
    """

    table: FrequencyTable
    first_references: Int64s
    inverse_norms: Floats


def _cache_size(_: object, weights: _Weights) -> int:
    # Only the last few sets are kept, however small, since a subset that changes each epoch never comes back.
    return max(2**26, 2 * weights.table.keys.nbytes + weights.inverse_norms.nbytes)


_weights: MemoryCache[tuple[str, bytes], _Weights] = MemoryCache(2**29, _cache_size)


class CIDErBase(TokenizedScorer):
    """All variants; ``sigma`` is None for those without a Gaussian penalty.

    The weights need the references of all ranks, so a sample's values are the length of its caption, the caption's word
    hashes, and what ``hash_clip`` gives for its references.
    """

    _penalises_length = True

    def __init__(
        self,
        *,
        sigma: float | None,
        frequencies: FrequenciesChoice,
        tokenizer: TokenizerChoice,
        name: str | None,
        **kwargs: Any,
    ) -> None:
        table, label = choose_frequencies(frequencies)
        settings = {"frequencies": label} if sigma is None else {"frequencies": label, "sigma": sigma}
        super().__init__(tokenizer=tokenizer, name=name, settings=settings, **kwargs)
        self.sigma = sigma
        self.frequencies = table
        if label.startswith("table-"):
            self._save_as(frequencies=table)

    @property
    def depends_on_corpus(self) -> bool:
        return self.frequencies is None

    def measure(self, batch: Batch) -> Measured:
        batch, tokenizer = self._with_tokenizer(batch)
        hashed, _ = hash_captions(tuple(batch.captions), tokenizer)
        rows = Rows.from_bytes(self._rows(batch, tokenizer, hashed))
        return Measured(rows, empty=[not words for words in hashed])

    def _rows(self, batch: Batch, tokenizer: Tokenizer, captions: list[bytes]) -> list[bytes]:
        samples = zip(captions, hash_references(batch.references, tokenizer, None), strict=True)
        return [_pack_int64(len(words) // WORD_BYTES) + words + clip for words, clip in samples]

    def _statistics(self, records: Records) -> Floats:
        return SCALE * self._in_shares(records, partial(self._means, records.spans))

    def _means(self, values: Spans, start: int, stop: int) -> Floats:
        parts = self._cosines(values, start, stop, self.sigma or 0.0)
        return np.concatenate([np.zeros((0, 1)), *(means for _, means in parts)])

    def _cosines(self, values: Spans, start: int, stop: int, sigma: float) -> Iterator[tuple[Floats, Floats]]:
        """Yield ``pair_cosines`` of these samples, a few at a time."""
        hashes, starts, middles, stops = _places(self._hashes(values))
        key = self.settings["frequencies"], content_hash(hashes[middles].tobytes())
        weights = _weights.get(key, lambda: self._weigh(split_clips(hashes, middles, stops)))
        candidates = gather_rows(hashes, starts[start:stop] + 1, middles[start:stop])
        for first, last, part in split_clips(hashes, middles[start:stop], stops[start:stop]).parts():
            norms = weights.inverse_norms[weights.first_references[start + first] * USUAL_ORDER :]
            references = WeightedClips(ngram_rows(part.sentences, USUAL_ORDER), part.bounds, norms)
            ngrams, clips = ngram_rows(candidates.between(first, last), USUAL_ORDER), np.arange(last - first)
            yield pair_cosines(ngrams, 1, clips, references, weights.table, sigma)

    def objection_to_references(self, clips: Sequence[ClipReferences]) -> str:
        if (objection := super().objection_to_references(clips)) or self.frequencies is None:
            return objection
        tokenizers = self.tokenizer.for_clips(clips)
        texts = [text for own, clip in zip(tokenizers, clips[:_CLIPS_CHECKED], strict=False) for text in own(clip)]
        return table_objection(self.frequencies, joint_name(tokenizers), Rows.from_bytes(hash_sentences(texts)).values)

    def _review(self, records: Records, statistics: Floats) -> None:
        hashes, _, middles, stops = _places(self._hashes(records.spans))
        if self.frequencies is not None:
            words = split_clips(hashes, middles[:_CLIPS_CHECKED], stops[:_CLIPS_CHECKED]).sentences.values
            if objection := table_objection(self.frequencies, self._tokenizer_name(records), words):
                self._withhold(objection)
        elif (hashes[middles] == hashes[middles[0]]).all():
            self._withhold(
                "It would be 0 for any caption: it weighs n-grams by how few clips have them (idf), and here all "
                "samples have the same references. Score the whole split together, or use fixed document frequencies: "
                "frequencies='coco-val', or DocumentFrequencies.build(references) "
                f"(--set {self.registry_name}.frequencies=coco-val on the command line)."
            )

    def _cannot_rank(self, records: Records, statistics: Floats) -> str:
        def lengths() -> tuple[Int64s, Floats]:
            hashes, starts, middles, stops = _places(self._hashes(records.spans))
            return hashes[starts], split_clips(hashes, middles, stops).mean_lengths()

        return ranking_note(self.name, statistics[:, 0], self.sigma, lengths) if self._penalises_length else ""

    def _hashes(self, values: Spans) -> Spans:
        """Return the values without what a subclass has added."""
        return values

    def _weigh(self, references: Clips) -> _Weights:
        table = FrequencyTable.counted(references) if self.frequencies is None else host_table(self.frequencies)
        parts = (part for _, _, part in references.parts())
        norms = [WeightedClips.of(part.sentences, part.bounds, table).inverse_norms for part in parts]
        return _Weights(table, references.bounds, np.concatenate(norms))


def _places(values: Spans) -> tuple[Int64s, Int64s, Int64s, Int64s]:
    """Return the hashes, and where each sample starts, where its references do, and where it stops."""
    hashes, starts, stops = values
    return hashes, starts, starts + 1 + hashes[starts], stops


class CIDErDScorer(CIDErBase):
    registry_name = "cider_d"

    def __init__(
        self,
        *,
        frequencies: FrequenciesChoice = "corpus",
        sigma: float = 6.0,
        tokenizer: TokenizerChoice = "auto",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        sigma = positive_number("sigma", sigma)
        super().__init__(sigma=sigma, frequencies=frequencies, tokenizer=tokenizer, name=name, **kwargs)


class CIDErPlainScorer(CIDErBase):
    registry_name = "cider_plain"
    _penalises_length = False

    def __init__(
        self,
        *,
        frequencies: FrequenciesChoice = "corpus",
        tokenizer: TokenizerChoice = "auto",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(sigma=None, frequencies=frequencies, tokenizer=tokenizer, name=name, **kwargs)
