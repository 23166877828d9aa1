"""The events of many videos as columns, which spare a corpus one Python object an event."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.kernels.rows import Int64s, bounds_of

# Bounds the working memory. ActivityNet's validation set with a few predictions a video is one such part.
_PAIRS_AT_ONCE = 2**18


@dataclass(frozen=True)
class EventTable:
    """Events stand list after list, and lists video after video: the predicted events, then each annotation.

    Attributes:
        times: ``[events, 2]``, the start and the end.
        captions: One string an event.
        list_sizes: The number of events in each list.
        list_counts: The number of lists of each video.
    """

    times: NDArray[np.float64]
    captions: NDArray[np.object_]
    list_sizes: Int64s
    list_counts: Int64s

    def __len__(self) -> int:
        return len(self.list_counts)

    @cached_property
    def predicted_lists(self) -> Int64s:
        """The first list of each video."""
        return bounds_of(self.list_counts)[:-1]

    @cached_property
    def list_videos(self) -> Int64s:
        """The video of each list."""
        return np.repeat(np.arange(len(self)), self.list_counts)

    @cached_property
    def lists(self) -> Int64s:
        """The list of each event."""
        return np.repeat(np.arange(len(self.list_sizes)), self.list_sizes)

    @cached_property
    def videos(self) -> Int64s:
        """The video of each event."""
        return self.list_videos[self.lists]

    @cached_property
    def is_true(self) -> NDArray[np.bool_]:
        """Whether each event belongs to an annotation."""
        return np.not_equal(self.lists, self.predicted_lists[self.videos])

    @property
    def predicted_counts(self) -> Int64s:
        """The number of predicted events of each video."""
        return self.list_sizes[self.predicted_lists]

    @property
    def true_counts(self) -> Int64s:
        """The number of true events of each video."""
        return np.bincount(self.videos[self.is_true], minlength=len(self))

    def by_list(self) -> Iterator[slice]:
        """Yield the events of each list."""
        return (slice(*bounds) for bounds in pairwise(bounds_of(self.list_sizes).tolist()))

    def first_predictions(self, count: int) -> "EventTable":
        """Keep so many predicted events of each video."""
        sizes = self.list_sizes.copy()
        sizes[self.predicted_lists] = self.predicted_counts.clip(max=min(count, len(self.times)))
        return self._select(bounds_of(self.list_sizes)[:-1], sizes, self.list_counts)

    def by_start(self, *, annotations_too: bool) -> "EventTable":
        """Sort each list of predictions. Events that start together keep their order."""
        order = np.lexsort((np.where(self.is_true & (not annotations_too), 0, self.times[:, 0]), self.lists))
        return replace(self, times=self.times[order], captions=self.captions[order])

    def merged(self) -> "EventTable":
        """Join the annotations of each video into one."""
        sizes = np.stack([self.predicted_counts, self.true_counts], axis=1).ravel()
        return replace(self, list_sizes=sizes, list_counts=np.full(len(self), 2))

    def split_annotations(self) -> "EventTable":
        """Make a video of each annotation, with a copy of the predictions."""
        true = np.delete(np.arange(len(self.list_sizes)), self.predicted_lists)
        lists = np.stack([self.predicted_lists[self.list_videos[true]], true], axis=1).ravel()
        return self._select(bounds_of(self.list_sizes)[lists], self.list_sizes[lists], np.full(len(true), 2))

    def in_parts(self) -> Iterator["EventTable"]:
        """Yield consecutive videos that together have a bounded number of pairs of a predicted and a true event."""
        bounds, pairs = [0], 0
        for video, size in enumerate((self.predicted_counts * self.true_counts).tolist()):
            if pairs and pairs + size > _PAIRS_AT_ONCE:
                bounds.append(video)
                pairs = 0
            pairs += size
        for start, stop in pairwise([*bounds, len(self)]):
            lists = slice(*self.list_videos.searchsorted([start, stop]))
            events = slice(*self.videos.searchsorted([start, stop]))
            yield EventTable(
                self.times[events], self.captions[events], self.list_sizes[lists], self.list_counts[start:stop]
            )

    def _select(self, starts: Int64s, sizes: Int64s, list_counts: Int64s) -> "EventTable":
        events = joined_ranges(starts, sizes)
        return EventTable(self.times[events], self.captions[events], sizes, list_counts)


def joined_ranges(starts: Int64s, sizes: Int64s) -> Int64s:
    """Return the ranges that have these starts and sizes, end to end."""
    return np.arange(sizes.sum()) + np.repeat(starts - bounds_of(sizes)[:-1], sizes)
