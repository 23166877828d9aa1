"""The base class: a metric is per-sample statistics plus a reduction, and all else is written here once."""

import copy
import inspect
import math
import operator
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from capmetrics_lightning._version import __version__
from capmetrics_lightning.data.batch import Batch, Target, check_batch
from capmetrics_lightning.data.events import Event
from capmetrics_lightning.data.references import ClipReferences, fingerprint
from capmetrics_lightning.kernels.eager import eager
from capmetrics_lightning.kernels.forking import fork_safe
from capmetrics_lightning.kernels.ragged import Ragged
from capmetrics_lightning.metrics.gathering import gather_together, rank_and_size
from capmetrics_lightning.metrics.state import RecordKeeper
from capmetrics_lightning.scoring.language_checks import language_marks, language_objection
from capmetrics_lightning.scoring.measured import Measured, check_measured, check_reduced, not_finite_note
from capmetrics_lightning.scoring.records import Mark, Records, records_of, settle
from capmetrics_lightning.scoring.report import Report, Statistics
from capmetrics_lightning.scoring.requirements import EncoderOption, Requirements
from capmetrics_lightning.support.function_names import qualified_name
from capmetrics_lightning.support.pickling import State
from capmetrics_lightning.support.transfer import upload
from capmetrics_lightning.support.warning_types import (
    ComparisonWarning,
    InputWarning,
    WithheldWarning,
    warn,
    warns_once,
)
from capmetrics_lightning.text.cleaning import DEFAULT_CLEANING, Clean, CleanedCaption, Cleaning
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice
from capmetrics_lightning.text.tokenizers.language import Language, clip_languages, common_objection, english_objection

Ids = Sequence[Any] | Tensor
Predictions = Sequence[str] | Sequence[Sequence[Event]]
EventTarget = Sequence[Event] | Sequence[Sequence[Event]]
AnyTarget = Target | Sequence[EventTarget] | Mapping[Any, EventTarget]
Result = Tensor | dict[str, Tensor]

# Under this key, `score` of a reward's metric adds the positions of the captions that it cut, on the host.
CUT_CAPTIONS = "cut captions"
# An edited function, or a later release, is no reason to end a resumed job. The signature shows the change.
_MAY_CHANGE = ("code", "design", "judge", "nltk", "revision")
_ALL_SKIPPED = "All clips were skipped."


class WithheldError(Exception):
    """Carries the reason why a metric gives no score to the method that was asked for one."""


class CaptionMetric(RecordKeeper):
    """A ``torchmetrics.Metric`` whose result does not depend on batch size, sample order or number of ranks.

    ``update``, ``forward`` and ``score`` take the same arguments, and a metric ignores those it does not need:

    - ``preds``: one caption a sample; for a metric that ``takes_events``, one list of ``Event``.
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
    higher_is_better: bool | None = True
    full_state_update: bool = False

    registry_name: ClassVar[str]
    needs_references: bool = True
    needs_videos: bool = False
    takes_events: ClassVar[bool] = False
    english_only: bool = False
    # Raised when a release changes the scores under equal settings. From 2 on, it shows in the signature.
    revision: int = 1
    # Whether a score that is known to be wrong is withheld. Rewards and pycocoevalcap's classes need a number.
    withholds: bool = True
    # Whether this is the copy from `for_reward`. It marks a sample as truncated only if the caption itself was cut.
    is_reward: bool = False
    # Whether `reduce` gives the right score for a subset or resample of the corpus's statistics.
    resamplable: ClassVar[bool] = True
    # None says that making the metric is cheap, and fails if something is missing.
    requirements: ClassVar[Requirements | None] = None
    encoder_options: ClassVar[Mapping[str, EncoderOption]] = {}
    # Whether it has `fit(references, **options)`, `save(path)` and the option `weights`.
    can_be_fitted: ClassVar[bool] = False
    # Whether its own `_statistics` takes values in host memory, instead of on the metric's device.
    _scores_on_host: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # Nothing would call it, and the class would give its parent's scores under its own name.
        if "_measure" in vars(cls) and "measure" not in vars(cls):
            raise TypeError(f"{cls.__name__} defines _measure, but the hook is named measure. Rename it.")

    def __init__(
        self,
        *,
        name: str | None = None,
        clean: Clean = True,
        settings: Mapping[str, Any] | None = None,
        identity: str = "",
        **kwargs: Any,
    ) -> None:
        if not hasattr(self, "registry_name"):
            raise TypeError(f"{type(self).__name__} needs a name for its key, as in: registry_name = 'my_score'.")
        if name is not None and not (isinstance(name, str) and name):
            raise ValueError(f"name must be a string that is not empty, not {name!r}.")
        name, settings = name or self.registry_name, {"metric": self.registry_name, **(settings or {})}
        cleaning = DEFAULT_CLEANING if clean is True else Cleaning(clean)
        if not cleaning.is_default:
            identity += repr(cleaning.signature)
        super().__init__(repr((name, settings, identity)), **kwargs)
        self.cleaning = cleaning
        # The revision stays out of the states' names, which are the keys of saved state dicts.
        self.name = name
        self.settings: dict[str, Any] = settings | ({"revision": self.revision} if self.revision > 1 else {})

    def _saved_state(self) -> State:
        return {"settings": self.settings}

    @classmethod
    def _rebuild(cls, arguments: Mapping[str, Any], state: State) -> Any:
        metric = super()._rebuild(arguments, state)
        metric = metric.for_reward() if state["flags"].get("is_reward") else metric
        before, now = state["settings"], metric.settings
        if changed := [key for key in before if key not in _MAY_CHANGE and before[key] != now.get(key, before[key])]:
            raise ValueError(
                f"The model or file of this {cls.__name__} has changed since it was saved: {changed[0]} was "
                f"{before[changed[0]]!r:.80} and is {now[changed[0]]!r:.80}. Make the metric anew."
            )
        return metric

    # What a metric supplies.

    @property
    def result_keys(self) -> tuple[str, ...]:
        """The names of the scores, in the order of ``reduce``."""
        return (self.name,)

    @property
    def lower_is_better(self) -> tuple[str, ...]:
        """The keys of which less is better, in a metric whose other keys follow ``higher_is_better``."""
        return ()

    @property
    def depends_on_corpus(self) -> bool:
        """Whether a sample's score changes with the samples that are scored with it."""
        return False

    @abstractmethod
    def measure(self, batch: Batch) -> Measured:
        """Return the statistics of a checked batch of one or more samples, without a collective."""

    def _statistics(self, values: Ragged) -> Tensor:
        """Turn the values of a whole corpus of one or more samples into float64 ``[samples, columns]``."""
        return values.to_matrix().view(torch.float64)

    def _shared_statistics(self, values: Ragged, rank: int, ranks: int) -> Tensor | None:
        """Return this rank's consecutive share of ``_statistics``, or None if every rank is to work out all of it."""
        return None

    def _review(self, records: Records, statistics: Tensor) -> None:
        """Call ``_withhold`` if the scores would be wrong. A metric that serves another is not asked."""

    def _cannot_rank(self, records: Records, statistics: Tensor) -> str:
        """Return why the scores, though right, do not tell better captions from worse; or nothing."""
        return ""

    def _withhold(self, reason: str) -> None:
        """Give no score. Call it only once all samples are known, so that all ranks decide alike."""
        if self.withholds:
            raise WithheldError(reason)
        warn(InputWarning, f"{self.name} means little here. {reason}", topic=f"{self.name} means little")

    def for_reward(self) -> "CaptionMetric":
        """Return the copy that a reward scores with. No caption may gain by what the metric cannot read or judge."""
        metric = self.clone()
        metric.withholds, metric.is_reward = False, True
        metric.cleaning = Cleaning(self.cleaning.choice, for_reward=True)
        return metric

    @staticmethod
    def reduce(totals: Tensor, count: int) -> Tensor:
        """Turn statistics ``[..., columns]``, summed over ``count`` samples, into scores ``[..., keys]``."""
        return totals / count

    def rehearse(self, preds: Any, target: Any, *, ids: Any, videos: Any) -> None:
        """Take a batch of a sanity check, whose result nobody will read. Raise whatever ``update`` would."""
        self.update(preds, target, ids=ids, videos=videos)

    def objection_to(self, language: Language) -> str:
        """Return why the metric cannot score text in this language, or nothing."""
        return english_objection(language) if self.english_only else ""

    def objection_to_references(self, clips: Sequence[ClipReferences]) -> str:
        """Return why a reward must not train against these cleaned references, or nothing."""
        return common_objection(clip_languages(clips), self.objection_to)

    @property
    def _depends_on_language(self) -> bool:
        return self.english_only

    def _language_objection(self, marks: Sequence[int], *, splits_by_references: bool = False) -> str:
        return language_objection(
            marks, self.objection_to, has_references=self.needs_references, splits_by_references=splits_by_references
        )

    def _check_language(self, batch: Batch) -> None:
        """Refuse text that the metric cannot read, where there is no score to withhold."""
        if self._depends_on_language and (objection := self._language_objection(language_marks(batch))):
            raise ValueError(f"{type(self).__name__} cannot read this text. {objection}")

    # What `evaluate`, the command and the callbacks ask.

    def with_defaults(self, cleaning: Cleaning, tokenizer: TokenizerChoice | None = None) -> "CaptionMetric":
        """Return the metric, or a shallow copy with these options in place of those that it left to the default."""
        if cleaning.is_default or not self.cleaning.is_default:
            return self
        metric = copy.copy(self)
        metric.cleaning = cleaning
        metric._save_as(clean=cleaning.choice)
        return metric

    def withheld_report(self, captions: Mapping[str, str], reason: str) -> Report:
        """Return a report without scores, for a reason that only the caller knows."""
        self._warn_withheld(reason)
        counts = {"scored": len(captions)}
        signature = {"version": __version__, "clips": len(captions), "metrics": {self.name: dict(self.settings)}}
        return Report(
            {}, {}, dict(captions), {}, counts, signature | self.cleaning.signature, {}, withheld={self.name: reason}
        )

    # What the command line asks before it makes the metric.

    @classmethod
    def option_parameters(cls) -> dict[str, inspect.Parameter]:
        """Return the options that the class documents, by name. Of its ``**kwargs``, only ``name`` is one."""
        _, *parameters = inspect.signature(cls.__init__).parameters.values()
        named = {found.name: found for found in parameters if found.kind < found.VAR_KEYWORD}
        if len(named) < len(parameters):
            named.setdefault("name", inspect.signature(CaptionMetric.__init__).parameters["name"])
        return named

    @classmethod
    def with_stored_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return these options, and those that follow from a file that they name."""
        return dict(options)

    @classmethod
    def readiness(cls) -> tuple[bool, str]:
        """Return whether the metric would run here with its default options, and the next step or a remark."""
        if cls.requirements is not None:
            step = cls.requirements.next_step()
            return not step, step or cls.requirements.remark
        try:
            cls()
        except (ImportError, OSError, RuntimeError, TypeError, ValueError) as error:
            return False, str(error)
        return True, ""

    # What users call.

    @eager
    @fork_safe()
    @warns_once
    def update(
        self, preds: Predictions, target: AnyTarget | None = None, *, ids: Ids | None = None, videos: Any = None
    ) -> None:
        """Add a batch. Bad input raises before the state changes."""
        self._append(self._records(preds, target, ids, videos))

    @eager
    @fork_safe()
    @warns_once
    def forward(
        self, preds: Predictions, target: AnyTarget | None = None, *, ids: Ids | None = None, videos: Any = None
    ) -> Result:
        """Add a batch and return the value of that batch alone, without a collective."""
        for state in self._state_types:
            # A MetricCollection shares the lists of identical metrics, yet calls forward on each of them.
            setattr(self, state, list(getattr(self, state)))
        self.update(preds, target, ids=ids, videos=videos)
        self._catch_up()
        if self.depends_on_corpus:
            warn(
                ComparisonWarning,
                f"{type(self).__name__} depends on all the clips that are scored together, so neither its value for a "
                "batch nor a mean of such values is the epoch's score. Use update() and compute().",
            )
        newest = (getattr(self, state)[-1] for state in self._state_types)
        self._forward_cache = result = self._result(settle(Records.unpack(*newest))[0])  # type: ignore[assignment]
        return result

    @eager
    @fork_safe()
    @warns_once
    def compute(self) -> Result:
        """Return the score of all ranks' samples: a float64 scalar, or a dict of them. Every rank must call it."""
        scored, _ = self._settled(self._state())
        if not len(scored):
            self._warn_withheld(_ALL_SKIPPED)
        return self._result(scored)

    @eager
    @fork_safe()
    @warns_once
    def report(self) -> Report:
        """Return a ``Report`` of all ranks' samples. Every rank must call it."""
        with self.sync_context(dist_sync_fn=self.dist_sync_fn, should_sync=self.sync_on_compute):
            report = self._report(self._state())
        if note := self._not_finite_note(report):
            warn(WithheldWarning, note, topic=f"{self.name} is not finite")
        return report

    @eager
    @fork_safe()
    @warns_once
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
        if isinstance(statistics, Tensor) and not skipped:
            scores = upload(self._reduced(statistics, 1), self.work_device)
        else:
            scores = self._not_a_number(len(records), len(self.result_keys))
            if isinstance(statistics, Tensor):
                rows = upload(torch.tensor(scored, device="cpu"), scores.device)
                scores[rows] = upload(self._reduced(statistics, 1), scores.device)
        cut = records.marked(Mark.TRUNCATED) if self.is_reward else []
        found = dict(zip(self.result_keys, scores.T.contiguous(), strict=True))
        return found | {CUT_CAPTIONS: torch.tensor(cut, device="cpu")} if cut else found

    @eager
    @fork_safe()
    @warns_once
    def evaluate(
        self, preds: Predictions, target: AnyTarget | None = None, *, ids: Ids | None = None, videos: Any = None
    ) -> Report:
        """Return a ``Report`` of these samples alone. No state is used, and no rank is waited for."""
        report = self._report(self._records(preds, target, ids, videos))
        # `compute` and `report` only warn, since they run inside training.
        if note := self._not_finite_note(report):
            raise ValueError(note)
        return report

    @property
    def work_device(self) -> torch.device:
        """Where scores are worked out: the metric's device, unless that has no float64."""
        return torch.device("cpu") if self.device.type == "mps" else self.device

    # From inputs to records to results.

    @property
    def _measures_statistics(self) -> bool:
        return type(self)._statistics is CaptionMetric._statistics

    def _checked(self, preds: Any, target: Any, ids: Any) -> Batch:
        return check_batch(preds, target, ids, metric=type(self).__name__, needs_references=self.needs_references)

    def _prepared(self, preds: Any, target: Any, ids: Any, videos: Any) -> Batch:
        batch = self._cleaned(self._checked(self.cleaning(preds), target, ids))
        if self._depends_on_language:
            batch = replace(batch, marks=list(map(operator.or_, batch.marks, language_marks(batch))))
        return replace(batch, videos=videos) if self.needs_videos else batch

    def _cleaned(self, batch: Batch) -> Batch:
        """Clean the references, and mark the samples of which anything was cleaned."""
        captions, references = list(batch.captions), self.cleaning.references(batch.references)
        marks = [0] * len(captions)
        for position, caption in enumerate(captions) if CleanedCaption in map(type, captions) else ():
            if isinstance(caption, CleanedCaption):
                captions[position] = self.cleaning.beside(caption, references[position] if references else ())
                marks[position] = Mark.CLEANED * (captions[position] != caption.completion)
        for position, clip in enumerate(references) if self.cleaning.signature else ():
            if not clip[0]:
                marks[position] |= Mark.SKIPPED
            elif clip is not batch.references[position]:
                marks[position] |= Mark.CLEANED_REFERENCES
        return replace(batch, captions=captions, references=references, marks=marks)

    def _records(self, preds: Any, target: Any, ids: Any, videos: Any) -> Records:
        batch = self._prepared(preds, target, ids, videos)
        with torch.no_grad(), torch.autocast(self.work_device.type, enabled=False):
            measured = self.measure(batch) if batch.captions else Measured(self._not_a_number(0, 1))
        return self._recorded(batch, measured)

    def _recorded(self, batch: Batch, measured: Measured) -> Records:
        check_measured(measured, len(batch.captions), type(self).__name__)
        is_mean = self.reduce is CaptionMetric.reduce and self._measures_statistics
        if batch.captions and is_mean and isinstance(measured.values, Tensor):
            # For the mean, a column too many shows in the first batch and not at the end of the epoch.
            check_reduced(measured.values, measured.values, self.result_keys, type(self).__name__)
        return records_of(batch, measured)

    def _settled(self, records: Records) -> tuple[Records, dict[str, int]]:
        scored, counts = settle(records)
        if not (len(scored) or counts["skipped"]):
            raise ValueError(f"{type(self).__name__} has nothing to score: it was given no samples.")
        return scored, counts

    def _statistics_or_reason(self, records: Records) -> Tensor | str:
        """Return the statistics, or why there are none."""
        if not len(records):
            return _ALL_SKIPPED
        try:
            if objection := self._language_objection(records.marks) if self._depends_on_language else "":
                self._withhold(objection)
            return self._reviewed(records)
        except WithheldError as reason:
            self._warn_withheld(str(reason))
            return str(reason)

    def _warn_withheld(self, reason: str) -> None:
        warn(WithheldWarning, f"{self.name} is withheld. {reason}", topic=f"{self.name} is withheld")

    def _ranking_notes(self, records: Records, statistics: Tensor) -> dict[str, str]:
        if note := self._cannot_rank(records, statistics):
            warn(ComparisonWarning, note, topic=f"{self.name} cannot rank")
        return dict.fromkeys(self.result_keys, note) if note else {}

    def _reviewed(self, records: Records) -> Tensor:
        """Return the statistics of one or more samples, on any device."""
        if not self._measures_statistics:
            records = records.to(torch.device("cpu") if self._scores_on_host else self.work_device)
            rank, ranks = rank_and_size(self.process_group) if records.is_gathered else (0, 1)
            share = self._shared_statistics(records.values, rank, ranks) if ranks > 1 else None
            if share is None:
                statistics = self._statistics(records.values)
            else:
                [shares] = gather_together([share.flatten()], self.process_group)
                statistics = torch.cat(shares).view(len(records), -1)
        elif (records.lengths == records.lengths[0]).all():
            statistics = records.matrix()
        else:
            raise ValueError(f"{type(self).__name__}.measure must give the same number of columns for every batch.")
        self._review(records, statistics)
        return statistics

    def _reduced(self, totals: Tensor, count: int) -> Tensor:
        return check_reduced(self.reduce(totals, count), totals, self.result_keys, type(self).__name__)

    def _result(self, records: Records) -> Result:
        if isinstance(statistics := self._statistics_or_reason(records), Tensor):
            statistics = statistics.cpu()
            self._ranking_notes(records, statistics)
            scores = self._reduced(statistics.sum(0), len(records))
            rows = ((name, statistics[position].tolist()) for position, name in enumerate(records.ids))
            if note := not_finite_note(self.name, scores.tolist(), rows):
                warn(WithheldWarning, note, topic=f"{self.name} is not finite")
            scores = upload(scores, self.work_device)
        else:
            scores = self._not_a_number(len(self.result_keys))
        return scores[0] if self.result_keys == (self.name,) else dict(zip(self.result_keys, scores, strict=True))

    def _report(self, records: Records) -> Report:
        records, counts = self._settled(records)
        statistics = self._statistics_or_reason(records)
        if isinstance(statistics, str):
            self._warn_withheld(statistics)
            return self._withheld_report(records, counts, statistics)
        statistics, keys, ids = statistics.cpu(), self.result_keys, records.ids
        rows = dict(zip(ids, statistics.tolist(), strict=True))
        columns = zip(keys, self._reduced(statistics, 1).T.tolist(), strict=True)
        report = Report(
            corpus=dict(zip(keys, self._reduced(statistics.sum(0), len(ids)).tolist(), strict=True)),
            samples={key: dict(zip(ids, column, strict=True)) for key, column in columns},
            captions=dict(zip(ids, records.captions, strict=True)),
            details={name: {self.name: text} for name, text in zip(ids, records.details, strict=True) if text},
            counts=counts,
            signature=self._signature(records),
            cannot_rank=self._ranking_notes(records, statistics),
            statistics={
                self.name: Statistics(
                    self.registry_name,
                    list(keys),
                    rows,
                    reduction_name(type(self)),
                    self.resamplable,
                    self.higher_is_better,
                    list(self.lower_is_better) or None,
                )
            },
        )
        return self._with_predictions(report, records)

    def _withheld_report(self, records: Records, counts: dict[str, int], reason: str) -> Report:
        captions, signature = dict(zip(records.ids, records.captions, strict=True)), self._signature(records)
        report = Report(
            {},
            {},
            captions,
            {},
            counts,
            signature,
            {},
            differing_counts={self.name: counts},
            withheld={self.name: reason},
        )
        return self._with_predictions(report, records)

    def _signature(self, records: Records) -> dict[str, Any]:
        signature: dict[str, Any] = {"version": __version__, "clips": len(records)}
        if self.needs_references:
            signature["references"] = fingerprint(records.reference_digests)
        return signature | {"metrics": {self.name: dict(self.settings)}} | self.cleaning.signature

    def _not_finite_note(self, report: Report) -> str:
        # A metric that withholds its scores has no statistics.
        rows = (row for part in report.statistics.values() for row in part.rows.items())
        return not_finite_note(self.name, report.corpus.values(), rows)

    def _with_predictions(self, report: Report, records: Records) -> Report:
        """Add to a report what was predicted, where the captions alone do not tell."""
        return report

    def _not_a_number(self, *shape: int) -> Tensor:
        return torch.full(shape, math.nan, dtype=torch.float64, device=self.work_device)


def reduction_name(kind: type[CaptionMetric]) -> str:
    """Name ``reduce`` in a report. A subclass may keep its parent's registry name and still reduce otherwise."""
    owner = next(base for base in kind.__mro__ if "reduce" in vars(base))
    # Our own modules may move, and saved reports must outlast that.
    return owner.__qualname__ if owner.__module__.startswith("capmetrics_lightning.") else qualified_name(owner)


def unchecked_statistics(metric: CaptionMetric, batch: Batch) -> Tensor:
    """Return the statistics of a batch for a metric that serves another, which has checked it and warned already."""
    values = metric.measure(batch).values
    if isinstance(values, Ragged):
        values = metric._statistics(values if metric._scores_on_host else values.to(metric.work_device))
    return upload(values.double(), metric.work_device)
