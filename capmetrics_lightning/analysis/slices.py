"""Corpus scores of groups of clips."""

import statistics
from bisect import bisect_left
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

from capmetrics_lightning.analysis.reduction import Reducer, find_reducers, on_clips
from capmetrics_lightning.analysis.table import Table
from capmetrics_lightning.data.events import Event
from capmetrics_lightning.data.events.video_references import as_any_references
from capmetrics_lightning.scoring.findings import Findings
from capmetrics_lightning.scoring.report import Report
from capmetrics_lightning.support.ids import by_clip_id, some
from capmetrics_lightning.text.tokenizers.unicode_words import chinese_tokenize

Groups = Mapping[Any, Hashable] | Callable[[str], Hashable] | Literal["caption_length", "reference_length"]
LENGTHS = ("caption_length", "reference_length")


def scores_by_slice(
    report: Report, groups: Groups, *, references: Mapping[Any, Sequence[Any]] | None = None
) -> Table[Any, Report]:
    """Return a ``Report`` of each group of clips, by group.

    A group is scored as a corpus, so BLEU and METEOR pool their counts. Weights that come from the corpus, such as
    CIDEr's idf, stay those of the whole report, so that groups can be held against each other. The reports can go to
    ``confidence_intervals`` and ``compare``; of the counts they have only ``scored``.

    Args:
        report: The run.
        groups: A mapping or a function from id to group, where the group None leaves a clip out. Or
            ``"caption_length"`` or ``"reference_length"`` (the mean of a clip's references), cut at the quartiles.
            A list of timed events is as long as all its captions.
        references: Needed for ``"reference_length"``.

    Example:
        >>> from capmetrics_lightning import evaluate
        >>> report = evaluate({"a": "a dog", "b": "one cat"}, {"a": ["a dog"], "b": ["a car"]}, ["rouge_l"])
        >>> scores_by_slice(report, {"a": "animals", "b": "vehicles"})
                  clips  rouge_l
        animals       1   1.0000
        vehicles      1   0.0000
    """
    reducers, left_out = find_reducers(report)
    ids = sorted(report.captions)
    if isinstance(groups, str):
        members = _by_quartile(ids, _lengths(report, ids, groups, references))
    else:
        members = _by_group(ids, groups)
    ungrouped = len(ids) - sum(map(len, members.values()))
    notes = [f"{ungrouped} of {len(ids)} clips are in no group."] if ungrouped else []
    notes += [
        f"{name} skipped {len(ids) - len(reducer.statistics.rows)} clips, which count under clips all the same."
        for name, reducer in reducers.items()
        if len(reducer.statistics.rows) < len(ids)
    ]
    if weighted := [name for name in reducers if report.statistics[name].metric.startswith("cider")]:
        notes.append(
            f"{', '.join(weighted)}: n-grams keep the weights of the whole set, so that groups compare. A group that "
            "is scored by itself, as some papers do, gets another score."
        )
    parts = {group: _part(report, reducers, clips, group) for group, clips in members.items()}
    return Table(parts, left_out, notes, cells=lambda part: {"clips": part.counts["scored"], **part.corpus})


def _part(report: Report, reducers: dict[str, Reducer], ids: list[str], group: Hashable) -> Report:
    part, members = on_clips(report, reducers, ids), set(ids)
    settings = {name: report.signature["metrics"][name] for name in part.statistics}
    return Report(
        corpus=part.corpus,
        samples=part.samples,
        captions={clip: report.captions[clip] for clip in ids},
        details={clip: report.details[clip] for clip in ids if clip in report.details},
        counts={"scored": len(ids)},
        signature={**report.signature, "slice": str(group), "clips": len(ids), "metrics": settings},
        statistics=part.statistics,
        events=None if report.events is None else {clip: report.events[clip] for clip in ids if clip in report.events},
        withheld=report.withheld,
        cannot_rank=report.cannot_rank,
        findings=Findings(one for one in report.findings if one.id in members),
        finding_kinds=report.finding_kinds,
    )


def _by_group(ids: list[str], groups: Any) -> dict[Any, list[str]]:
    if hasattr(groups, "items"):
        groups = _covering(by_clip_id(groups, "groups"), ids, "group", "Map a clip to None to leave it out.").get
    elif not callable(groups):
        raise TypeError(f"groups must be a mapping or a function from id to group, not {type(groups).__name__}.")
    members: dict[Any, list[str]] = {}
    for clip in ids:
        group = groups(clip)
        # Equal tensors hash differently, and each would be a group of its own.
        group = group.tolist() if hasattr(group, "tolist") else group
        if not isinstance(group, Hashable):
            raise TypeError(f"The group of clip {clip!r} must be one name or number, not {group!r:.80}.")
        # NaN, which is unequal to itself, is how pandas writes None.
        if group is not None and group == group:
            members.setdefault(group, []).append(clip)
    with suppress(TypeError):
        members = dict(sorted(members.items()))
    return members


def _lengths(report: Report, ids: list[str], kind: str, references: Mapping[Any, Sequence[Any]] | None) -> list[int]:
    def mean_length(items: Sequence[str | Sequence[Event]]) -> int:
        texts = [item if isinstance(item, str) else " ".join(event.caption for event in item) for item in items]
        return round(statistics.fmean(len(text.split()) for text in chinese_tokenize(texts)))

    if kind == "caption_length":
        return [mean_length([report.predictions.get(clip, "")]) for clip in ids]
    if kind != "reference_length":
        raise ValueError(
            f"Unknown grouping {kind!r}. Choose 'caption_length', 'reference_length', or a mapping or function from "
            "id to group."
        )
    if references is None:
        raise ValueError("A report does not hold the references. Pass references= to slice by their length.")
    checked = _covering(as_any_references(references), ids, "references", "Pass those that the report was made with.")
    # An annotation that lacks the video is an empty tuple.
    return [mean_length([one for one in checked[clip] if one != ()]) for clip in ids]


def _by_quartile(ids: list[str], lengths: list[int]) -> dict[Any, list[str]]:
    ordered = sorted(lengths)
    edges = [ordered[(len(ordered) - 1) * quarter // 4] for quarter in (1, 2, 3)]
    bins: dict[int, dict[str, int]] = {}
    for clip, length in zip(ids, lengths, strict=True):
        bins.setdefault(bisect_left(edges, length), {})[clip] = length
    members = {}
    for _, clips in sorted(bins.items()):
        shortest, longest = min(clips.values()), max(clips.values())
        members[f"{shortest}-{longest} words" if shortest < longest else f"{shortest} words"] = list(clips)
    return members


def _covering(values: Mapping[str, Any], ids: list[str], what: str, remedy: str) -> Mapping[str, Any]:
    missing = [clip for clip in ids if clip not in values]
    if missing:
        raise ValueError(f"{len(missing)} of {len(ids)} clips have no {what}: {some(missing)}. {remedy}")
    return values
