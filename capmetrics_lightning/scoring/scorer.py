"""A metric is per-sample statistics plus a reduction. A scorer is that, without state, ranks or torch."""

import inspect
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, Union, cast

import numpy as np

from capmetrics_lightning._version import __version__
from capmetrics_lightning.data.batch import Batch, Target, check_batch
from capmetrics_lightning.data.events import Event
from capmetrics_lightning.data.references import ClipReferences, References, fingerprint
from capmetrics_lightning.kernels.eager import eager
from capmetrics_lightning.kernels.forking import fork_safe
from capmetrics_lightning.kernels.rows import Floats, Int64s, Rows
from capmetrics_lightning.scoring.arrays import Array, is_array, to_host
from capmetrics_lightning.scoring.findings import FindingKinds, reported_findings
from capmetrics_lightning.scoring.language_checks import language_marks, language_objection
from capmetrics_lightning.scoring.measured import (
    Measured,
    check_measured,
    check_reduced,
    not_finite_note,
    with_checked_findings,
)
from capmetrics_lightning.scoring.records import Mark, Records, deduplicate, records_of
from capmetrics_lightning.scoring.report import Report, Statistics
from capmetrics_lightning.scoring.requirements import EncoderOption, Readiness, Requirements
from capmetrics_lightning.support.function_names import qualified_name
from capmetrics_lightning.support.memory_cache import MemoryCache
from capmetrics_lightning.support.pickling import Restorable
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

if TYPE_CHECKING:
    from torch import Tensor

Ids = Union[Sequence[Any], "Tensor"]
Predictions = Sequence[str] | Sequence[Sequence[Event]]
EventTarget = Sequence[Event] | Sequence[Sequence[Event]]
AnyTarget = Target | Sequence[EventTarget] | Mapping[Any, EventTarget]
AnyScorer = TypeVar("AnyScorer", bound="Scorer")
Method = TypeVar("Method", bound=Callable[..., Any])

ALL_SKIPPED = "All clips were skipped."
OUT_OF_MEMORY = (
    "The device has too little free memory for it, even one sample at a time. Give its model precision='bfloat16', or "
    "a lower batch_size or batch_tokens."
)
_latest_batches: MemoryCache[Any, tuple[References, Batch]] = MemoryCache(2, lambda *_: 1)


class WithheldError(Exception):
    """Carries the reason why a metric gives no score to the method that was asked for one."""


def scoring_method(method: Method) -> Method:
    """Decorate what users call, so that it works under ``torch.compile`` and in a fork, and gives each warning once."""
    return cast(Method, eager(fork_safe()(warns_once(method))))


class Scorer(Restorable, ABC):
    """Checks a batch, measures it, drops repeated ids, reduces and reports. ``CaptionMetric`` describes the options."""

    higher_is_better: bool | None = True

    registry_name: ClassVar[str]
    needs_references: bool = True
    # Whether it also scores a call that brings no references at all.
    can_lack_references: ClassVar[bool] = False
    needs_videos: bool = False
    takes_events: ClassVar[bool] = False
    asks_judge: ClassVar[bool] = False
    english_only: bool = False
    # Raised when a release changes the scores under equal settings. From 2 on, it shows in the signature.
    revision: int = 1
    # Whether a score that is known to be wrong is withheld. Rewards and pycocoevalcap's classes need a number.
    withholds: bool = True
    # Whether `reduce` gives the right score for a subset or resample of the corpus's statistics.
    resamplable: ClassVar[bool] = True
    # By verdict, the kinds of error that `measure` gives findings of.
    finding_kinds: ClassVar[FindingKinds] = {}
    # None says that making the metric is cheap, and fails if something is missing.
    requirements: ClassVar[Requirements | None] = None
    encoder_options: ClassVar[Mapping[str, EncoderOption]] = {}
    # Whether it has `fit(references, **options)`, `save(path)` and the option `weights`.
    can_be_fitted: ClassVar[bool] = False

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
            raise TypeError(f"{self._class_name} needs a name for its key, as in: registry_name = 'my_score'.")
        if name is not None and not (isinstance(name, str) and name):
            raise ValueError(f"name must be a string that is not empty, not {name!r}.")
        name, settings = name or self.registry_name, {"metric": self.registry_name, **(settings or {})}
        cleaning = DEFAULT_CLEANING if clean is True else Cleaning(clean)
        if not cleaning.is_default:
            identity += repr(cleaning.signature)
        # The revision stays out of the states' names, which are the keys of saved state dicts.
        self._init_state(repr((name, settings, identity)), kwargs)
        self.cleaning = cleaning
        self.name = name
        self.settings: dict[str, Any] = settings | ({"revision": self.revision} if self.revision > 1 else {})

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

    def _statistics(self, records: Records) -> Array:
        """Return float64 ``[samples, columns]``. A metric that needs the whole corpus works them out here."""
        if (records.lengths != records.lengths[0]).any():
            raise ValueError(f"{self._class_name}.measure must give the same number of columns for every batch.")
        return self._matrix(records)

    @staticmethod
    def reduce(totals: Array, count: int) -> Array:
        """Turn statistics ``[..., columns]``, summed over ``count`` samples, into scores ``[..., keys]``."""
        return totals / count

    # Knowing when a score would be wrong.

    def _review(self, records: Records, statistics: Array) -> None:
        """Call ``_withhold`` if the scores would be wrong. A metric that serves another is not asked."""

    def _cannot_rank(self, records: Records, statistics: Floats) -> str:
        """Return why the scores, though right, do not tell better captions from worse; or nothing."""
        return ""

    def _withhold(self, reason: str) -> None:
        """Give no score. Call it only once all samples are known, so that all ranks decide alike."""
        if self.withholds:
            raise WithheldError(reason)
        warn(InputWarning, f"{self.name} means little here. {reason}", topic=f"{self.name} means little")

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
            raise ValueError(f"{self._class_name} cannot read this text. {objection}")

    # What `evaluate`, the command and the callbacks ask.

    def with_defaults(self: AnyScorer, cleaning: Cleaning, tokenizer: TokenizerChoice | None = None) -> AnyScorer:
        """Return the metric, or a shallow copy with these options in place of those that it left to the default."""
        if cleaning.is_default or not self.cleaning.is_default:
            return self
        metric = self._copy_saved_as(clean=cleaning.choice)
        metric.cleaning = cleaning
        return metric

    def within_limit(self, predictions: Sequence[Any]) -> tuple[list[Any], list[int]]:
        """Cut runaway captions, and return their positions too. A metric over events cuts a text as it reads it."""
        if self.takes_events and all(isinstance(one, str) for one in predictions):
            return list(predictions), []
        return self.cleaning.within_limit(predictions)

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
            named.setdefault("name", inspect.signature(Scorer.__init__).parameters["name"])
        return named

    @classmethod
    def with_stored_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return these options, and those that follow from a file that they name."""
        return dict(options)

    @classmethod
    def readiness(cls) -> Readiness:
        if cls.requirements is not None:
            return cls.requirements.readiness()
        try:
            cls()
        except (ImportError, OSError) as error:
            return Readiness("not installed", str(error))
        except (RuntimeError, TypeError, ValueError) as error:
            return Readiness("needs an option", str(error))
        return Readiness("ready")

    # What users call.

    @scoring_method
    def evaluate(
        self, preds: Predictions, target: AnyTarget | None = None, *, ids: Ids | None = None, videos: Any = None
    ) -> Report:
        """Return a ``Report`` of these samples alone. No state is used, and no rank is waited for."""
        report = self._report(self._records(preds, target, ids, videos))
        # `compute` and `report` only warn, since they run inside training.
        if note := self._not_finite_note(report):
            raise ValueError(note)
        return report

    # What `CaptionMetric` does with tensors and ranks instead.

    def _init_state(self, kind: str, options: dict[str, Any]) -> None:
        if options:
            raise TypeError(f"{self._class_name} has no option {next(iter(options))!r}.")

    @classmethod
    def _array(cls, values: Array) -> Array:
        """Return an array as the kind that ``measure`` gives and ``reduce`` takes."""
        return values

    def _numbers(self, values: Array) -> tuple[Array, Int64s]:
        """Return what ``measure`` gave as flat int64, and how many belong to each sample."""
        if isinstance(values, Rows):
            return values.values, values.lengths
        return np.ascontiguousarray(values, np.float64).view(np.int64).ravel(), np.full(len(values), values.shape[1])

    def _matrix(self, records: Records) -> Array:
        return records.numbers.view(np.float64)[records.starts[:, None] + np.arange(records.lengths[0])]

    def _in_shares(self, records: Records, work: Callable[[int, int], Floats]) -> Floats:
        """Return the statistics that ``work(start, stop)`` gives for consecutive samples, for all of them."""
        return work(0, len(records))

    # From inputs to records to a report.

    @property
    def _class_name(self) -> str:
        return _public_name(type(self))

    def _checked(self, preds: Any, target: Any, ids: Any) -> Batch:
        needs_references = self.needs_references and not (self.can_lack_references and target is None)
        return check_batch(preds, target, ids, metric=self._class_name, needs_references=needs_references)

    def _prepared(self, preds: Any, target: Any, ids: Any, videos: Any) -> Batch:
        """Check, clean and mark a batch. The metrics of a pass get it in turn, and most can share that work."""
        is_plain = type(preds) is type(ids) is list and {*map(type, preds), *map(type, ids)} == {str}
        if is_plain and type(target) is References and type(self)._checked is Scorer._checked:
            key = id(target), tuple(preds), tuple(ids), self.cleaning, self.needs_references, self._depends_on_language
            # Holding the references keeps others from getting their id.
            _, batch = _latest_batches.get(key, lambda: (target, self._checked_and_marked(preds, target, ids)))
            # A user's `measure` may change its lists.
            batch = Batch(list(batch.captions), list(ids), list(batch.references), marks=list(batch.marks))
        else:
            batch = self._checked_and_marked(preds, target, ids)
        return replace(batch, videos=videos) if self.needs_videos else batch

    def _checked_and_marked(self, preds: Any, target: Any, ids: Any) -> Batch:
        batch = self._cleaned(self._checked(self.cleaning(preds), target, ids))
        if self._depends_on_language:
            batch = replace(batch, marks=list(map(operator.or_, batch.marks, language_marks(batch))))
        return batch

    def _cleaned(self, batch: Batch) -> Batch:
        """Clean the references, and mark the samples of which anything was cleaned."""
        captions, references = list(batch.captions), self.cleaning.references(batch.references)
        marks = [0] * len(captions)
        for position, caption in enumerate(captions) if CleanedCaption in map(type, captions) else ():
            if isinstance(caption, CleanedCaption):
                keeps_times = self.asks_judge and caption.timed != caption
                clip_texts = references[position] if references else ()
                captions[position] = caption.timed if keeps_times else self.cleaning.beside(caption, clip_texts)
                marks[position] = Mark.CLEANED * (captions[position] != caption.completion)
        for position, clip in enumerate(references) if self.cleaning.signature else ():
            if not clip[0]:
                marks[position] |= Mark.SKIPPED
            elif clip is not batch.references[position]:
                marks[position] |= Mark.CLEANED_REFERENCES
        return replace(batch, captions=captions, references=references, marks=marks)

    def _records(self, preds: Any, target: Any, ids: Any, videos: Any) -> Records:
        return self._measured_records(self._prepared(preds, target, ids, videos))

    def _measured_records(self, batch: Batch) -> Records:
        return self._recorded(batch, self.measure(batch) if batch.captions else Measured(np.zeros((0, 1))))

    def _recorded(self, batch: Batch, measured: Measured) -> Records:
        check_measured(measured, len(batch.captions), self._class_name)
        is_mean = self.reduce is Scorer.reduce and type(self)._statistics is Scorer._statistics
        if batch.captions and is_mean and is_array(measured.values):
            # For the mean, a column too many shows in the first batch and not at the end of the epoch.
            check_reduced(measured.values, measured.values, self.result_keys, self._class_name)
        measured = with_checked_findings(measured, self._class_name)
        return records_of(batch, measured, *self._numbers(measured.values))

    def _deduplicated(self, records: Records) -> tuple[Records, dict[str, int]]:
        scored, counts = deduplicate(records)
        if not (len(scored) or counts["skipped"]):
            raise ValueError(f"{self._class_name} has nothing to score: it was given no samples.")
        return scored, counts

    def _statistics_or_reason(self, records: Records) -> Array | str:
        """Return the statistics, on any device, or why there are none."""
        if not len(records):
            return ALL_SKIPPED
        if records.marked(Mark.OUT_OF_MEMORY):
            self._warn_withheld(OUT_OF_MEMORY)
            return OUT_OF_MEMORY
        try:
            if objection := self._language_objection(records.marks) if self._depends_on_language else "":
                self._withhold(objection)
            statistics = self._statistics(records)
            self._review(records, statistics)
        except WithheldError as reason:
            self._warn_withheld(str(reason))
            return str(reason)
        return statistics

    def _warn_withheld(self, reason: str) -> None:
        warn(WithheldWarning, f"{self.name} is withheld. {reason}", topic=f"{self.name} is withheld")

    def _ranking_notes(self, records: Records, statistics: Floats) -> dict[str, str]:
        if note := self._cannot_rank(records, statistics):
            warn(ComparisonWarning, note, topic=f"{self.name} cannot rank")
        return dict.fromkeys(self.result_keys, note) if note else {}

    def _reduced(self, totals: Array, count: int) -> Array:
        return check_reduced(self.reduce(self._array(totals), count), totals, self.result_keys, self._class_name)

    def _report(self, records: Records) -> Report:
        records, counts = self._deduplicated(records)
        statistics = self._statistics_or_reason(records)
        if isinstance(statistics, str):
            self._warn_withheld(statistics)
            return self._withheld_report(records, counts, statistics)
        statistics, keys, ids = to_host(statistics), self.result_keys, records.ids
        # Counts take half the time and room in a report's file without their decimal points.
        are_counts = np.array_equal(statistics, statistics.clip(0, 2**53).round())
        rows = dict(zip(ids, (statistics.astype(np.int64) if are_counts else statistics).tolist(), strict=True))
        columns = zip(keys, self._reduced(statistics, 1).T.tolist(), strict=True)
        report = Report(
            corpus=dict(zip(keys, self._reduced(statistics.sum(0), len(ids)).tolist(), strict=True)),
            samples={key: dict(zip(ids, column, strict=True)) for key, column in columns},
            captions=dict(zip(ids, records.captions, strict=True)),
            details={name: {self.name: text} for name, text in zip(ids, records.details, strict=True) if text},
            counts=counts,
            signature=self._signature(records),
            cannot_rank=self._ranking_notes(records, statistics),
            **reported_findings(self.name, ids, records.findings, self._finding_kinds(records)),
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

    def _finding_kinds(self, records: Records) -> FindingKinds:
        return self.finding_kinds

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
        if self.needs_references and (any(records.reference_digests) or not self.can_lack_references):
            signature["references"] = fingerprint(records.reference_digests)
        return signature | {"metrics": {self.name: dict(self.settings)}} | self.cleaning.signature

    def _not_finite_note(self, report: Report) -> str:
        # A metric that withholds its scores has no statistics.
        rows = (row for part in report.statistics.values() for row in part.rows.items())
        return not_finite_note(self.name, report.corpus.values(), rows)

    def _with_predictions(self, report: Report, records: Records) -> Report:
        """Add to a report what was predicted, where the captions alone do not tell."""
        return report


def _public_name(kind: type) -> str:
    """Users know ``BLEUScorer`` as ``BLEU``."""
    is_ours = kind.__module__.startswith("capmetrics_lightning.")
    return (kind.__name__.removesuffix("Scorer") or "CaptionMetric") if is_ours else kind.__name__


def reduction_name(kind: type[Scorer]) -> str:
    """Name ``reduce`` in a report. A subclass may keep its parent's registry name and still reduce otherwise."""
    owner = next(base for base in kind.__mro__ if "reduce" in vars(base))
    # Our own modules may move, and saved reports must outlast that.
    return _public_name(owner) if owner.__module__.startswith("capmetrics_lightning.") else qualified_name(owner)


def reduce_array(kind: type[Scorer], totals: Floats, count: int) -> Floats:
    """Call a metric's ``reduce`` on NumPy arrays, whether it takes those or tensors."""
    return to_host(kind.reduce(kind._array(totals), count))


def unchecked_statistics(scorer: Scorer, batch: Batch) -> Array:
    """Return the statistics of a batch for a metric that serves another, which has checked it and warned already."""
    return scorer._statistics(scorer._recorded(batch, scorer.measure(batch)))
