"""References that come with the batches: pooling those of a clip's rows, and checking them against the callback's."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import chain, zip_longest
from operator import or_
from typing import Any, NamedTuple

from capmetrics_lightning.data.references import ClipReferences
from capmetrics_lightning.evaluation.ranks import Ranks
from capmetrics_lightning.scoring.default_set import default_metric_names, reference_traits
from capmetrics_lightning.scoring.records import conflict_rank, warn_of_conflicts
from capmetrics_lightning.text.cleaning import DEFAULT_CLEANING, Cleaning
from capmetrics_lightning.video.segment import VideoSegment

_FILES = (str, os.PathLike, VideoSegment)
_FEWEST_ROWS = 6
_WORD = re.compile(r"\w+")


class Row(NamedTuple):
    """A sample as its rank has seen it. ``batch`` counts that rank's batches."""

    id: str
    caption: str
    references: Sequence[str]
    batch: int


class BatchReferences:
    """The rows of one pass on this rank, kept in case a clip turns out to have several.

    Attributes:
        rows: What this rank is to score; after ``pool``, one row with all references for each of its clips.
        by_id: The references of the clips that this rank knows.
        videos: The files that the steps named, by id. Frames are not kept.
        has_split_clips: Whether an id is known to have come with different references.
    """

    def __init__(self, ranks: Ranks, cleaning: Cleaning) -> None:
        self.rows: list[Row] = []
        self.by_id: dict[str, Any] = {}
        self.videos: dict[str, Any] = {}
        self.has_split_clips = False
        self._ranks, self._cleaning = ranks, cleaning

    def add(self, ids: list[str], captions: list[str], clips: list[ClipReferences], videos: Any) -> None:
        batch = self.rows[-1].batch + 1 if self.rows else 0
        for name, caption, clip in zip(ids, captions, clips, strict=True):
            self.rows.append(Row(name, caption, clip, batch))
            self.has_split_clips |= self.by_id.setdefault(name, clip) != clip
        if isinstance(videos, list | tuple) and all(isinstance(video, _FILES) for video in videos):
            self.videos.update(zip(ids, videos, strict=False))

    def pool(self) -> dict[str, int]:
        """Join the rows of each clip if any has several, and return the counts of that. Every rank must call it."""
        if self._ranks.several:
            parts = self._ranks.gather([self.has_split_clips, {name: clip.digest for name, clip in self.by_id.items()}])
            pairs = {pair for _, digests in parts for pair in digests.items()}
            self.has_split_clips = any(is_split for is_split, _ in parts) or len(pairs) > len(dict(pairs))
        if not self.has_split_clips:
            return {}
        by_rank = [[Row(*row) for row in part] for part in self._ranks.gather(self.rows)]
        lists: dict[str, list[tuple[str, ...]]] = {}
        for row in _without_padding(by_rank):
            # Blanks would make a row's one reference look like several.
            texts = filter(str.strip, row.references) if self._cleaning.signature else row.references
            lists.setdefault(row.id, []).append(tuple(texts))
        self.by_id = {name: ClipReferences(_pooled(found) or [""]) for name, found in lists.items()}
        seen = [(row.id, row.caption, rank) for rank, part in enumerate(by_rank) for row in part]
        # The metrics choose among the captions of an id in the same way.
        order = {caption: conflict_rank(self._cleaning(caption)) for caption in {caption for _, caption, _ in seen}}
        seen.sort(key=lambda one: order[one[1]], reverse=True)
        kept = {name: (caption, rank) for name, caption, rank in seen}
        losers = [name for name, caption, _ in seen if order[caption] != order[kept[name][0]]]
        warn_of_conflicts(losers)
        own = self._ranks.rank
        self.rows = [Row(name, caption, self.by_id[name], 0) for name, (caption, rank) in kept.items() if rank == own]
        return {"repeated": len(seen) - len(kept) - len(losers), "conflicting": len(losers)}

    def look_like_one_row_a_reference(self) -> bool:
        """Tell whether rows without ids each have one reference and mostly repeat captions. Every rank must call it."""
        rows = list(chain(*self._ranks.gather([(row.caption, len(row.references)) for row in self.rows])))
        is_repetitive = len(rows) >= _FEWEST_ROWS and 2 * len({caption for caption, _ in rows}) <= len(rows)
        return is_repetitive and all(count == 1 for _, count in rows)

    def default_metric_names(self) -> list[str]:
        """Return the default metrics for the references of all ranks. Every rank must call it."""
        own = dict(
            zip(self.by_id, reference_traits(DEFAULT_CLEANING.references(list(self.by_id.values()))), strict=True)
        )
        by_id = {name: traits for part in self._ranks.gather(own) for name, traits in part.items()}
        return default_metric_names(list(by_id.values()))


def _pooled(lists: list[tuple[str, ...]]) -> Sequence[str]:
    if len(set(lists)) == 1:
        return lists[0]
    # With a row for each reference, equal rows are annotators who wrote the same. Longer lists may overlap.
    if all(len(references) <= 1 for references in lists):
        return sorted(chain(*lists))
    return sorted(reduce(or_, map(Counter, lists)).elements())


def _without_padding(by_rank: Sequence[Sequence[Row]]) -> list[Row]:
    """Samplers even out the ranks with the first rows again. Ranks take turns by sample, or by batch in Accelerate."""
    by_sample = [row for turn in zip_longest(*by_rank) for row in turn if row is not None]
    by_batch = sorted(chain(*by_rank), key=lambda row: row.batch)
    if len(by_rank) == 1:
        return by_sample
    one_round = len(by_rank) * max(sum(row.batch == 0 for row in rows) for rows in by_rank)
    return min(_unpadded(by_sample, len(by_rank)), _unpadded(by_batch, one_round), key=len)


def _unpadded(rows: list[Row], one_round: int) -> list[Row]:
    contents = [(row.id, tuple(row.references)) for row in rows]
    sizes = range(min(one_round, len(rows)) - 1, 0, -1)
    return rows[: next((-size for size in sizes if contents[-size:] == contents[:size]), None)]


def are_of_other_clips(given: Any, used: Mapping[str, Sequence[str]], ids: Sequence[str]) -> list[bool]:
    """Tell for each sample that brings references whether none is like those in use, as when two splits share ids."""
    rows = zip(ids, given if isinstance(given, list) else (), strict=False)
    return [
        not any(_is_like(text, own) for text in row for own in used[name])
        for name, row in rows
        if name in used
        and isinstance(row, list | ClipReferences)
        and row
        and all(isinstance(text, str) for text in row)
    ]


def _is_like(text: str, other: str) -> bool:
    """A loader may have changed the case, cut a reference short, or replaced its rare words."""
    words, others = (set(_WORD.findall(one.lower())) for one in (text, other))
    return len(words & others) >= 0.7 * min(len(words), len(others))
