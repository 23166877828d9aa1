"""Dealing a data set's batches out to the ranks, which tell each other of an error before each round."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from capmetrics_lightning.callbacks.hugging_face.model_inputs import Row
from capmetrics_lightning.evaluation.ranks import Ranks


@dataclass(frozen=True)
class RowBatch:
    """Rows from ``start`` on, with the model's inputs. One that is not ``is_own`` only keeps the ranks in step."""

    start: int
    rows: list[Row]
    inputs: Mapping[str, Any]
    is_own: bool


@dataclass(frozen=True)
class RankBatches:
    """The batches are those of one process, so that padding is too. ``prepare`` turns rows into the model's inputs."""

    rows: Any
    size: int
    ranks: Ranks
    prepare: Callable[[list[Row]], Mapping[str, Any]] | None

    def deal(self, *, in_step: bool) -> Iterator[RowBatch]:
        """Yield this rank's batches. With ``in_step``, all ranks get equally many, which use the same layers."""
        starts, rank = range(0, len(self.rows), self.size), self.ranks.rank
        for first in range(0, len(starts), self.ranks.size):
            round_, batch = starts[first : first + self.ranks.size], None
            with self.ranks.holding_errors():
                if rank < len(round_) or in_step:
                    batch = self._batch(round_[rank % len(round_)], rank < len(round_))
            kinds = self.ranks.gather(batch and sorted(batch.inputs))[: len(round_)]
            if None in kinds and kinds.index(None) != rank:
                # Reading the bad rows here too gives this rank the error itself, and not only word of it.
                with self.ranks.holding_errors():
                    self._batch(round_[kinds.index(None)], False)
            self.ranks.raise_held_error()
            if in_step and any(kind != kinds[0] for kind in kinds):
                # Pictures, videos and text alone take different ways through a model.
                for owner, start in enumerate(round_):
                    yield self._batch(start, owner == rank)
            elif batch is not None:
                yield batch

    def _batch(self, start: int, is_own: bool) -> RowBatch:
        rows = [self.rows[index] for index in range(start, min(start + self.size, len(self.rows)))]
        return RowBatch(start, rows, self.prepare(rows) if self.prepare else {}, is_own)
