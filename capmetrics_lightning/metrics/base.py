"""The base of all public metrics: a scorer with tensor state on its device, joined across ranks."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torchmetrics import MetricCollection
from torchmetrics.utilities.plot import plot_single_or_multi_val

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.encoders.shared_model import offload_models
from capmetrics_lightning.kernels.ragged import Ragged
from capmetrics_lightning.kernels.rows import Floats, Int64s
from capmetrics_lightning.metrics.gathering import gather_together, rank_and_size
from capmetrics_lightning.metrics.out_of_memory import ReductionOutOfMemory, in_parts_that_fit
from capmetrics_lightning.metrics.state import RecordState, unpack
from capmetrics_lightning.scoring.arrays import Array, to_host
from capmetrics_lightning.scoring.measured import Measured, not_finite_note
from capmetrics_lightning.scoring.records import Mark, Records, deduplicate, records_of
from capmetrics_lightning.scoring.report import Report
from capmetrics_lightning.scoring.scorer import ALL_SKIPPED, AnyTarget, Ids, Predictions, Scorer, scoring_method
from capmetrics_lightning.support.device_memory import if_it_fits
from capmetrics_lightning.support.pickling import State
from capmetrics_lightning.support.transfer import CPU, as_tensor, upload
from capmetrics_lightning.support.warning_types import (
    ComparisonWarning,
    WithheldWarning,
    warn,
)
from capmetrics_lightning.text.cleaning import Cleaning

Result = Tensor | dict[str, Tensor]

# Under this key, `score` of a reward's metric adds the positions of the captions that it cut, on the host.
CUT_CAPTIONS = "cut captions"
# An edited function, or a later release, is no reason to end a resumed job. The signature shows the change.
_MAY_CHANGE = ("code", "design", "judge", "nltk", "revision")


class CaptionMetric(Scorer, RecordState):
    """A ``torchmetrics.Metric`` whose result does not depend on batch size, sample order or number of ranks.

    ``update``, ``forward`` and ``score`` take the same arguments, and a metric ignores those it does not need:

    - ``preds``: one caption a sample; for a metric that ``takes_events``, one list of ``Event`` or a timed text.
    - ``target``: one list of references a sample, or a ``References`` in which ids are looked up.
    - ``ids``: one string or integer a sample. They let ``compute`` drop the copies that a distributed sampler adds.
    - ``videos``: for metrics that look at the video.

    Args:
        name: Replaces the registry name in result keys, so that two settings of a metric can stand side by side.
        settings: Every option that changes the scores, as strings and numbers. They make up the signature.
        clean: How the caption is found in a language model's output: True, a ``CaptionCleaner`` or a function of a
            string. References then lose their start and end markers, and blank ones are dropped. False scores all text
            as it is, as pycocoevalcap does.
        identity: Tells apart instances whose settings look equal and are not, such as those given two lambdas.
        kwargs: Passed on to ``torchmetrics.Metric``.
    """

    is_differentiable: bool = False
    full_state_update: bool = False

    # Whether this is the copy from `for_reward`. It marks a sample as truncated only if the caption itself was cut.
    is_reward: bool = False
    # The one score that `compute` and `forward` return, in a member of `by_key`.
    _only_key: str | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # Nothing would call it, and the class would give its parent's scores under its own name.
        if "_measure" in vars(cls) and "measure" not in vars(cls):
            raise TypeError(f"{cls.__name__} defines _measure, but the hook is named measure. Rename it.")

    # What users call.

    @scoring_method
    def update(
        self, preds: Predictions, target: AnyTarget | None = None, *, ids: Ids | None = None, videos: Any = None
    ) -> None:
        """Add a batch. Bad input raises before the state changes."""
        self._append(self._records(preds, target, ids, videos))

    @scoring_method
    def forward(
        self, preds: Predictions, target: AnyTarget | None = None, *, ids: Ids | None = None, videos: Any = None
    ) -> Result:
        """Add a batch and return the value of that batch alone, without a collective."""
        for state in self._state_types:
            # A MetricCollection shares the lists of identical metrics, yet calls forward on each of them.
            setattr(self, state, list(getattr(self, state)))
        self.update(preds, target, ids=ids, videos=videos)
        self._await_pending()
        if self.depends_on_corpus:
            warn(
                ComparisonWarning,
                f"{type(self).__name__} depends on all the clips that are scored together, so neither its value for a "
                "batch nor a mean of such values is the epoch's score. Use update() and compute().",
            )
        newest = (getattr(self, state)[-1] for state in self._state_types)
        self._forward_cache = result = self._result(deduplicate(unpack(*newest))[0])  # type: ignore[assignment]
        return result

    @scoring_method
    def compute(self) -> Result:
        """Return the score of all ranks' samples: a float64 scalar, or a dict of them. Every rank must call it."""
        scored, _ = self._deduplicated(self._state())
        if not len(scored):
            self._warn_withheld(ALL_SKIPPED)
        return self._result(scored)

    @scoring_method
    def report(self) -> Report:
        """Return a ``Report`` of all ranks' samples. Every rank must call it."""
        with self.sync_context(dist_sync_fn=self.dist_sync_fn, should_sync=self.sync_on_compute):
            report = if_it_fits(lambda: self._report(self._state()))
            if report is None:
                raise ReductionOutOfMemory(f"{self.name} ran out of memory on the samples of all batches.")
        if note := self._not_finite_note(report):
            warn(WithheldWarning, note, topic=f"{self.name} is not finite")
        return report

    @scoring_method
    def score(
        self, preds: Predictions, target: AnyTarget | None = None, *, ids: Ids | None = None, videos: Any = None
    ) -> dict[str, Tensor]:
        """Return each sample's scores in input order. No state is used, nothing is dropped, and no rank is waited for.

        A sample that the metric was told to skip scores NaN, as all do if the metric is withheld.
        """
        records = self._records(preds, target, ids, videos)
        skipped = records.marked(Mark.SKIPPED)
        scored = sorted(set(range(len(records))).difference(skipped))
        statistics = self._statistics_or_reason(records.select(scored) if skipped else records)
        if not isinstance(statistics, str) and not skipped:
            scores = upload(self._reduced(statistics, 1), self.work_device)
        else:
            scores = self._not_a_number(len(records), len(self.result_keys))
            if not isinstance(statistics, str):
                rows = upload(torch.tensor(scored, device="cpu"), scores.device)
                scores[rows] = upload(self._reduced(statistics, 1), scores.device)
        cut = records.marked(Mark.TRUNCATED) if self.is_reward else []
        found = dict(zip(self.result_keys, scores.T.contiguous(), strict=True))
        return found | {CUT_CAPTIONS: torch.tensor(cut, device="cpu")} if cut else found

    def by_key(self) -> MetricCollection:
        """Return a copy for each key, whose ``compute`` gives that score alone. The copies share their work.

        Lightning's ``log_dict`` and ``MetricTracker`` need one number from each member of a collection.

        Example:
            >>> from capmetrics_lightning import BLEU, RougeL
            >>> list(MetricCollection([BLEU(max_order=2).by_key(), RougeL()]))
            ['bleu_1', 'bleu_2', 'RougeL']
        """
        members = {key: self.clone() for key in self.result_keys}
        for key, member in members.items():
            # torchmetrics forbids setting the direction on an instance.
            direction = False if key in self.lower_is_better else self.higher_is_better
            vars(member).update(_only_key=key, higher_is_better=direction)
        return MetricCollection(dict(members))

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Draw a result of ``compute`` or ``forward``, or a list of them; by default the present score.

        Returns:
            The figure and the axes, as for every metric of torchmetrics.
        """
        values, direction = self.compute() if val is None else val, self.higher_is_better
        return plot_single_or_multi_val(values, ax=ax, higher_is_better=direction, name=self._only_key or self.name)

    @property
    def work_device(self) -> torch.device:
        """Where scores are worked out: the metric's device, unless that has no float64."""
        return torch.device("cpu") if self.device.type == "mps" else self.device

    # What rewards and callbacks ask.

    def for_reward(self) -> "CaptionMetric":
        """Return the copy that a reward scores with. No caption may gain by what the metric cannot read or judge."""
        metric = self.clone()
        metric.withholds, metric.is_reward = False, True
        metric.cleaning = Cleaning(self.cleaning.choice, for_reward=True)
        return metric

    def rehearse(self, preds: Any, target: Any, *, ids: Any, videos: Any) -> None:
        """Take a batch of a sanity check, whose result nobody will read. Raise whatever ``update`` would."""
        self.update(preds, target, ids=ids, videos=videos)

    # A scorer's steps, with tensors and ranks.

    def _init_state(self, kind: str, options: dict[str, Any]) -> None:
        RecordState.__init__(self, kind, **options)

    @classmethod
    def _array(cls, values: Array) -> Tensor:
        return as_tensor(values)

    def _records(self, preds: Any, target: Any, ids: Any, videos: Any) -> Records:
        with torch.no_grad(), torch.autocast(self.work_device.type, enabled=False):
            return super()._records(preds, target, ids, videos)

    def _measured_records(self, batch: Batch) -> Records:
        records = in_parts_that_fit(super()._measured_records, batch)
        if records is None and self.is_reward and self.device != CPU:
            raise torch.OutOfMemoryError(f"{self.name} does not fit on {self.device}.")
        if records is None:
            # Generating the next batch needs the room.
            offload_models()
            # The mark is part of the state, from which all ranks learn of it.
            size = len(batch.captions)
            marked = replace(batch, marks=[marks | Mark.OUT_OF_MEMORY for marks in batch.marks or [0] * size])
            return records_of(marked, Measured(None), *self._numbers(np.zeros((size, 1))))
        return records

    def _numbers(self, values: Array) -> tuple[Tensor, Int64s]:
        if isinstance(values, Ragged):
            return values.values, to_host(values.lengths)
        if not isinstance(values, Tensor):
            numbers, lengths = super()._numbers(values)
            return torch.from_numpy(numbers), lengths
        # Bit patterns are immune to the casts of Lightning's true-half modes.
        numbers = (values.cpu() if values.is_mps else values).double().contiguous().view(torch.int64).flatten()
        return numbers, np.full(len(values), values.shape[1], np.int64)

    def _matrix(self, records: Records) -> Tensor:
        width, numbers = int(records.lengths[0]), cast(Tensor, records.numbers).view(torch.float64)
        if len(numbers) == width * len(records) and (records.starts[1:] > records.starts[:-1]).all():
            return numbers.view(-1, width)
        return numbers[upload(torch.from_numpy(records.starts[:, None] + np.arange(width)), numbers.device)]

    def _in_shares(self, records: Records, work: Callable[[int, int], Floats]) -> Floats:
        rank, ranks = rank_and_size(self.process_group) if records.is_gathered else (0, 1)
        if ranks == 1:
            return work(0, len(records))
        # What a rank has cached decides what can fail in its work, so one that fails must come to the exchange too.
        share, failure = np.zeros(0), None
        try:
            share = work(len(records) * rank // ranks, len(records) * (rank + 1) // ranks).ravel()
        except Exception as error:
            failure = error
        message = np.frombuffer(bytearray(b"" if failure is None else ascii(failure).encode()), np.uint8)
        shares, messages = gather_together([torch.from_numpy(share), torch.from_numpy(message)], self.process_group)
        for other, text in enumerate(messages):
            if len(text):
                raise failure or RuntimeError(f"{self.name} failed on rank {other}: {bytes(text.tolist()).decode()}")
        return to_host(torch.cat(shares)).reshape(len(records), -1)

    def _result(self, records: Records) -> Result:
        if isinstance(statistics := self._statistics_or_reason(records), str):
            scores = self._not_a_number(len(self.result_keys))
        else:
            statistics = to_host(statistics)
            self._ranking_notes(records, statistics)
            scores = self._reduced(statistics.sum(0), len(records))
            rows = ((name, statistics[position].tolist()) for position, name in enumerate(records.ids))
            if note := not_finite_note(self.name, scores.tolist(), rows):
                warn(WithheldWarning, note, topic=f"{self.name} is not finite")
            scores = upload(scores, self.work_device)
        by_key = dict(zip(self.result_keys, scores, strict=True))
        return by_key[self._only_key or self.name] if self._only_key or list(by_key) == [self.name] else by_key

    def _not_a_number(self, *shape: int) -> Tensor:
        return torch.full(shape, math.nan, dtype=torch.float64, device=self.work_device)

    # Pickling.

    def _saved_state(self) -> State:
        return {"settings": self.settings, "key": self._only_key}

    @classmethod
    def _rebuild(cls, arguments: Mapping[str, Any], state: State) -> Any:
        metric = super()._rebuild(arguments, state)
        metric = metric.for_reward() if state["scalars"].get("is_reward") else metric
        vars(metric)["_only_key"] = state.get("key")
        before, now = state["settings"], metric.settings
        # A metric follows the weights of a model that the user holds.
        free = (*_MAY_CHANGE, "checksum") if str(now.get("model")).endswith(" module") else _MAY_CHANGE
        if changed := [key for key in before if key not in free and before[key] != now.get(key, before[key])]:
            raise ValueError(
                f"The weights or files of this {cls.__name__} have changed since it was saved: {changed[0]} was "
                f"{before[changed[0]]!r:.80} and is {now[changed[0]]!r:.80}. Make the metric anew."
            )
        return metric
