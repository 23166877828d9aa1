"""The result of an evaluation, and its file."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, SupportsIndex

from capmetrics_lightning.data.events import Event, EventReferences
from capmetrics_lightning.data.events.batch import reference_digest
from capmetrics_lightning.data.events.submission import from_results, to_results
from capmetrics_lightning.data.formats.json_layouts import REPORT_FORMAT
from capmetrics_lightning.data.references import References, fingerprint
from capmetrics_lightning.scoring.display import data_frame, html_table
from capmetrics_lightning.scoring.findings import Findings, from_plain, to_plain
from capmetrics_lightning.support.atomic import write_text
from capmetrics_lightning.support.pickling import as_data
from capmetrics_lightning.support.storage import PathLike, read_bytes
from capmetrics_lightning.text.cleaning import DEFAULT_CLEANING

# Version 2 adds `events` and `lower_is_better`.
_VERSIONS = (1, 2)
# Optional in every version.
_NOTED = ("differing_counts", "epoch", "step", "checkpoint", "withheld", "cannot_rank", "finding_kinds")
_REQUIRED = ("corpus", "samples", "captions", "details", "counts", "signature", "statistics")
_HEADLINES = ("soda_c", "dense_meteor", "paragraph_cider_d")


@dataclass(frozen=True)
class Statistics:
    """The numbers behind one metric's scores, from which it can score any resample of the clips.

    Attributes:
        metric: The metric's registry name.
        keys: The names of its scores.
        rows: The statistics of each clip, by id.
        reduction: The class whose ``reduce`` turns sums of rows into scores; if empty, the registered one.
        resamplable: Whether a selection of the rows gives the score of those clips.
        higher_is_better: The direction of the scores; None if neither is better.
        lower_is_better: The keys of which less is better all the same, if there are any.
    """

    metric: str
    keys: list[str]
    rows: dict[str, list[float]]
    reduction: str = ""
    resamplable: bool = True
    higher_is_better: bool | None = True
    lower_is_better: list[str] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return as_data("Statistics", **vars(self))

    def directions(self) -> dict[str, bool | None]:
        """Return, by key, whether higher is better."""
        return {key: False if key in (self.lower_is_better or ()) else self.higher_is_better for key in self.keys}


@dataclass(frozen=True, repr=False)
class Report:
    """Scores, and all that is needed to check, compare and explain them.

    Attributes:
        corpus: The score of the whole set, by key.
        samples: The score of each clip, by key and id. A score that is not defined, here or in ``corpus``, is NaN.
        captions: What was scored, by id. Timed events stand one a line, with rounded times.
        details: Explanations, by id and metric name, from the metrics that give them.
        counts: How many clips were ``scored``; how many copies were dropped as ``repeated`` or ``conflicting``; how
            many captions were ``empty`` or ``truncated``; how many clips were ``skipped``; how many captions were
            ``cleaned``, and how many clips had ``cleaned_references``. Metrics over timed events
            count videos, and add those that were ``unpredicted`` or ``unparsed``. Where metrics differ, each entry is
            the highest count, so the entries need not add up; ``counts_by_metric`` has each metric's own.
        signature: What must be equal for two scores to be comparable: the library's ``version``, the number of
            ``clips``, a fingerprint of the ``references``, and the settings of each of the ``metrics``.
        statistics: What each metric measured, by metric name.
        events: From metrics over timed events, the prediction of each video that had one; otherwise None.
        differing_counts: The counts of each metric, if they are not all equal. Read ``counts_by_metric``.
        epoch: With ``step``, when in training the scored weights were made. Equality ignores all from
            ``differing_counts`` on.
        checkpoint: The file that the weights were loaded from, in a pass outside training.
        withheld: By metric name, why a metric has no scores here.
        cannot_rank: By key, why a score, though right, does not tell better captions from worse. Such a key chooses no
            best epoch and gets no mark in a table.
        findings: The records from which ``details`` are written. ``findings.to_pandas()`` gives them as a table.
        finding_kinds: By metric name and verdict, the kinds of error that were looked for.
    """

    corpus: dict[str, float]
    samples: dict[str, dict[str, float]]
    captions: dict[str, str]
    details: dict[str, dict[str, str]]
    counts: dict[str, int]
    signature: dict[str, Any]
    statistics: dict[str, Statistics]
    events: dict[str, list[Event]] | None = None
    differing_counts: dict[str, dict[str, int]] | None = None
    epoch: float | None = None
    step: int | None = None
    checkpoint: str | None = None
    withheld: dict[str, str] = field(default_factory=dict)
    cannot_rank: dict[str, str] = field(default_factory=dict)
    findings: Findings = field(default_factory=Findings)
    finding_kinds: dict[str, dict[str, list[str]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.findings, Findings):
            vars(self)["findings"] = from_plain(
                one if isinstance(one, dict) else one._asdict() for one in self.findings
            )

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if type(self) is not Report:
            return super().__reduce_ex__(protocol)
        return as_data("Report", **vars(self) | {"findings": to_plain(self.findings)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickles of earlier releases lack these.
        vars(self).update({"withheld": {}, "cannot_rank": {}, "findings": Findings(), "finding_kinds": {}, **state})

    @property
    def predictions(self) -> dict[str, Any]:
        """What was scored, by id: the ``events`` if there are any, and else the ``captions``."""
        return self.captions if self.events is None else self.events

    @property
    def counts_by_metric(self) -> dict[str, dict[str, int]]:
        """The ``counts`` of each metric, by its name."""
        if self.differing_counts is not None:
            return self.differing_counts
        # Slices, and reports of the first release, tell only by their rows that a metric skipped clips.
        scored = {name: len(part.rows) for name, part in self.statistics.items()}
        fewest = min(scored.values(), default=0)
        clips = max(self.counts["scored"], fewest + self.counts.get("skipped", 0))
        return {name: {**self.counts, "scored": count, "skipped": clips - count} for name, count in scored.items()}

    def describe_counts(self) -> str:
        """Return the counts that are not 0 in words, metric by metric where those differ."""
        groups: dict[str, list[str]] = {}
        for name, counts in self.counts_by_metric.items():
            text = ", ".join(f"{count} {kind}" for kind, count in counts.items() if count)
            groups.setdefault(text, []).append(name)
        return "; ".join(text if len(groups) == 1 else f"{text} ({', '.join(names)})" for text, names in groups.items())

    def notes(self) -> list[str]:
        """Return ``withheld`` and ``cannot_rank`` in words."""
        withheld = [f"{name} is withheld. {reason}" for name, reason in self.withheld.items()]
        return [*withheld, *dict.fromkeys(self.cannot_rank.values())]

    def __eq__(self, other: object) -> bool:
        return self._content() == other._content() if isinstance(other, Report) else NotImplemented

    def __repr__(self) -> str:
        scores = [f"{key}={value:.6f}" for key, value in self.corpus.items()]
        scores += [f"{name} withheld" for name in self.withheld]
        return f"Report({self.counts['scored']} clips: {', '.join(scores)})"

    def _repr_html_(self) -> str:
        grid = [["", "score", "settings"]]
        for name, part in self.statistics.items():
            settings = self.signature["metrics"][name].items()
            shown = ", ".join(f"{option}={value}" for option, value in settings if (option, value) != ("metric", name))
            grid += [[key, f"{self.corpus[key]:.4f}", shown] for key in part.keys]
        signature = ", ".join(f"{part}={value}" for part, value in self.signature.items() if part != "metrics")
        return html_table(grid, [*self.notes(), f"Clips: {self.describe_counts()}. Signature: {signature}."])

    def to_pandas(self) -> Any:
        """Return a ``DataFrame`` by id, with the caption and each score; NaN where a metric skipped the clip.

        The corpus scores of BLEU and METEOR are not the means of their columns.
        """
        rows = [
            {"caption": caption, **{key: scores.get(name, math.nan) for key, scores in self.samples.items()}}
            for name, caption in self.captions.items()
        ]
        return data_frame(rows, list(self.captions), "id")

    def save(self, path: PathLike) -> None:
        """Write the whole report as JSON, atomically. JSON has no NaN, so such a score is written as null."""
        content = {"format": REPORT_FORMAT, "version": _VERSIONS[-1], **self._content()}
        content |= {name: getattr(self, name) for name in _NOTED if getattr(self, name) not in (None, {})}
        content |= {"findings": to_plain(self.findings)} if self.findings else {}
        write_text(path, json.dumps(content, default=_without_defaults, separators=(",", ":")) + "\n")

    @classmethod
    def load(cls, path: PathLike) -> "Report":
        """Read a file that ``save`` wrote."""
        stored = read_bytes(path)
        try:
            content = json.loads(stored)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path} is damaged or is not a saved Report: {error}") from error
        if not isinstance(content, dict) or content.get("format") != REPORT_FORMAT:
            raise ValueError(f"{path} is not a saved Report. Load a file that Report.save wrote.")
        if content.get("version") not in _VERSIONS:
            raise ValueError(
                f"{path} has report format version {content.get('version')!r} and this release reads up to "
                f"version {_VERSIONS[-1]}. Upgrade capmetrics_lightning."
            )
        parts: dict[str, Any]
        try:
            parts = {name: dict(content[name]) for name in _REQUIRED}
            if "events" in content:
                parts["events"] = from_results(content["events"])
            parts["statistics"] = {name: Statistics(**part) for name, part in parts["statistics"].items()}
            parts["findings"] = from_plain(content.get("findings", ()))
            parts["corpus"] = _from_null(parts["corpus"])
            parts["samples"] = {key: _from_null(scores) for key, scores in parts["samples"].items()}
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is a damaged Report: {error!r}") from error
        parts.update({name: content[name] for name in _NOTED if name in content})
        return cls(**parts)

    def _content(self) -> dict[str, Any]:
        samples = {key: _to_null(scores) for key, scores in self.samples.items()}
        content = {name: part for name, part in vars(self).items() if name not in (*_NOTED, "findings")}
        content |= {"corpus": _to_null(self.corpus), "samples": samples}
        events = content.pop("events", None)
        return content if events is None else {**content, "events": to_results(events)}


def _to_null(scores: dict[str, float]) -> dict[str, float | None]:
    return {name: None if math.isnan(score) else score for name, score in scores.items()}


def _from_null(scores: dict[str, float | None]) -> dict[str, float]:
    return {name: math.nan if score is None else score for name, score in scores.items()}


def _without_defaults(statistics: Statistics) -> dict[str, Any]:
    return {
        part.name: value for part in fields(statistics) if (value := getattr(statistics, part.name)) != part.default
    }


def score_directions(*reports: Report) -> dict[str, bool | None]:
    """Return, by key, whether higher is better; None if neither is."""
    parts = (part for report in reports for part in report.statistics.values())
    return {key: way for part in parts for key, way in part.directions().items()}


def main_keys(name: str, keys: Sequence[str]) -> Sequence[str]:
    """Return those of a metric's keys that are scores in their own right, and not parts of one."""
    return [name] if name in keys else keys


def lower_bleu_keys(report: Report) -> set[str]:
    """Return BLEU-1 to 3, by which nobody chooses a system or an epoch."""
    return {key for part in report.statistics.values() if part.metric == "bleu" for key in part.keys[:-1]}


def default_headline(keys: Sequence[str]) -> str:
    """Return the key that ranks clips unless the user names another. Of two CIDErs, it is the one listed first."""
    ciders = [key for key in keys if key in ("cider_d", "cider_r")]
    return next(iter(ciders + [key for key in _HEADLINES if key in keys]), keys[0])


def other_references_notes(report: Report, references: References | EventReferences | None) -> list[str]:
    """Return a note if the report was scored against other references than these."""
    scored_against = report.signature.get("references")
    if references is None or scored_against is None:
        return []
    ids = [clip for clip in report.captions if clip in references]
    if scored_against == fingerprint(reference_digest(references, clip) for clip in ids):
        return []
    if isinstance(references, References):
        cleaned = DEFAULT_CLEANING.references([references[clip] for clip in ids])
        if scored_against == fingerprint(clip.digest for clip in cleaned):
            return []
    return ["The report was scored against other references than those given here, and its scores are unchanged."]


def merge_reports(reports: Sequence[Report]) -> Report:
    """Join the reports that different metrics gave for the same samples."""

    def joined(part: str) -> dict[str, Any]:
        return {key: value for report in reports for key, value in getattr(report, part).items()}

    details: dict[str, dict[str, str]] = {}
    for report in reports:
        for name, explanations in report.details.items():
            details.setdefault(name, {}).update(explanations)
    captions = joined("captions")
    counts = {name: max(report.counts.get(name, 0) for report in reports) for name in joined("counts")}
    # A metric that skipped clips has seen fewer references, so the one that scored most has the last word.
    by_size = sorted(reports, key=lambda report: report.counts["scored"])
    signature = {key: value for report in by_size for key, value in report.signature.items()}
    signature["metrics"] = {name: part for report in reports for name, part in report.signature["metrics"].items()}
    if len({report.signature.get("clean") for report in reports}) > 1:
        for report in reports:
            own = {"clean": report.signature.get("clean", "none")}
            signature["metrics"] |= {name: part | own for name, part in report.signature["metrics"].items()}
    events = None if reports[0].events is None else joined("events")
    statistics, by_metric = joined("statistics"), joined("counts_by_metric")
    # A metric that withholds its scores has counts and no statistics.
    differing = by_metric if any(own != counts or name not in statistics for name, own in by_metric.items()) else None
    corpus, samples = joined("corpus"), joined("samples")
    notes: dict[str, Any] = {part: joined(part) for part in ("withheld", "cannot_rank", "finding_kinds")}
    notes["findings"] = Findings(one for report in reports for one in report.findings)
    return Report(corpus, samples, captions, details, counts, signature, statistics, events, differing, **notes)
