"""Pairs of an intact and a spoilt caption, and how often metrics can tell which is which."""

import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from capmetrics_lightning.analysis.agreement_scores import Sample, caption_scores
from capmetrics_lightning.analysis.table import Table
from capmetrics_lightning.data.references import ClipReferences, as_references
from capmetrics_lightning.metrics.registry import MetricLike, make_metrics
from capmetrics_lightning.support.atomic import PathLike
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.text.corruptions.faults import FAULTS
from capmetrics_lightning.text.parsing.claims.reading import parse
from capmetrics_lightning.text.parsing.scene_graphs.pipeline import DEFAULT_MODEL, installed_version
from capmetrics_lightning.text.tokenizers.choice import shared_tokenizer
from capmetrics_lightning.text.tokenizers.language import warn_unless_english

# Rounding must not decide between two captions that a metric cannot tell apart.
_TIE = 1e-6


@dataclass(frozen=True)
class Probe:
    """Two captions of the clip ``id`` that differ by one fault, and the references to score both against."""

    kind: str
    id: str
    intact: str
    corrupted: str
    references: tuple[str, ...]


@dataclass(frozen=True)
class ProbeResult:
    """How one score fared, by kind of fault.

    Attributes:
        accuracy: The share of pairs in which the intact caption scores better. A tie counts half.
        ties: The share of pairs that are tied.
        pairs: The number of pairs for which the metric gave both scores. With none, the shares are NaN.
    """

    accuracy: dict[str, float]
    ties: dict[str, float]
    pairs: dict[str, int]


def make_probes(
    references: Mapping[Any, Sequence[str]] | PathLike,
    *,
    kinds: Sequence[str] | str | None = None,
    pairs: int = 200,
    hold_out: bool = True,
    seed: int = 0,
) -> list[Probe]:
    """Spoil English references in known ways. A clip gives at most one pair of each kind.

    Both captions of a pair are in lower case and without punctuation. The same references and seed give the same
    pairs of a kind, whatever the order of the clips and whichever other kinds are made.

    Args:
        references: The references of each id, or their file.
        kinds: Any of ``swapped_roles``, ``replaced_object``, ``changed_count``, ``changed_color``, ``negation``,
            ``repetition``, ``shuffle`` and ``truncation``; by default all.
        pairs: The most pairs of each kind. There are fewer if too few captions lend themselves to it.
        hold_out: Take the intact caption out of its clip's references, as a model's caption would not be among them.
            Clips without a second reference are then passed over.
        seed: Fixes which clips, captions and faults are drawn.
    """
    chosen, clips = _kinds(kinds), as_references(references)
    whole_number("pairs", pairs, 1)
    whole_number("seed", seed, 0)
    version, tokenize = installed_version(DEFAULT_MODEL), shared_tokenizer("ptb")
    if hold_out and all(len(set(clip)) < 2 for clip in clips.values()):
        raise ValueError(
            "No clip has two different references, so none can be held out. Pass hold_out=False to score each caption "
            "against itself, which is an easier test."
        )
    order = Random(seed).sample(sorted(clips), len(clips))
    warn_unless_english("make_probes", [clips[name][0] for name in order[:pairs]], [])
    found: dict[str, list[Probe]] = {kind: [] for kind in chosen}
    for name in order:
        wanted = [kind for kind in chosen if len(found[kind]) < pairs]
        if not wanted:
            break
        texts = tokenize(clips[name])
        distinct = sorted(set(filter(None, texts)))
        for text in _draws(seed, name).sample(distinct, len(distinct)):
            others = [given for given, own in zip(clips[name], texts, strict=True) if own and own != text]
            # Brackets would be scored as the words "-lrb-" and "-rrb-".
            if not wanted or (hold_out and not others) or "-lrb-" in text or "-rrb-" in text:
                continue
            words, kept = parse(text, DEFAULT_MODEL, version), tuple(others if hold_out else clips[name])
            for kind in list(wanted):
                corrupted = FAULTS[kind](words, texts, _draws(seed, name, kind, text))
                if corrupted and corrupted not in texts:
                    found[kind].append(Probe(kind, name, _rejoined(text), _rejoined(corrupted), kept))
                    wanted.remove(kind)
    return [probe for probes in found.values() for probe in probes]


def probe_metrics(
    probes: Sequence[Probe] | Mapping[Any, Sequence[str]] | PathLike,
    metrics: Sequence[MetricLike] | MetricLike | None = None,
    *,
    videos: Any = None,
) -> Table[str, ProbeResult]:
    """Return, for each result key, how often it prefers the intact caption.

    Args:
        probes: From ``make_probes``. References, or their file, are passed to it first.
        metrics: Registry names and metric instances; by default the usual ones of a captioning paper.
        videos: A folder or a mapping by id, for metrics that look at the video.
    """
    pairs = make_probes(probes) if isinstance(probes, Mapping | str | os.PathLike) else probes
    if not (isinstance(pairs, Sequence) and all(isinstance(probe, Probe) for probe in pairs)):
        raise TypeError(f"Expected the list that make_probes returns, or references, not {probes!r:.80}.")
    if not pairs:
        raise ValueError("There are no probes: no reference lends itself to these faults. Try more clips or kinds.")
    samples = [
        Sample(probe.id, caption, ClipReferences(probe.references))
        for probe in pairs
        for caption in (probe.intact, probe.corrupted)
    ]
    counts, kinds = Counter(probe.kind for probe in pairs), np.array([probe.kind for probe in pairs])
    notes = [f"Pairs: {', '.join(f'{kind} {count}' for kind, count in counts.items())}. A tie counts half."]
    rows = {}
    for metric in make_metrics(metrics):
        for key, scores in caption_scores(metric, samples, videos, notes).items():
            intact, corrupted = scores[0::2], scores[1::2]
            is_tied = np.isclose(intact, corrupted, rtol=_TIE, atol=0)
            credit = np.where(is_tied, 0.5, intact > corrupted)
            scored = {kind: (kinds == kind) & ~np.isnan(intact) & ~np.isnan(corrupted) for kind in counts}
            rows[key] = ProbeResult(
                accuracy={kind: _mean(credit[mask]) for kind, mask in scored.items()},
                ties={kind: _mean(is_tied[mask]) for kind, mask in scored.items()},
                pairs={kind: int(mask.sum()) for kind, mask in scored.items()},
            )
        if metric.higher_is_better is False:
            notes.append(f"Lower is better for {metric.name}, so its scores were negated.")
    return Table(rows, {}, notes, _accuracies)


def _kinds(kinds: Sequence[str] | str | None) -> list[str]:
    chosen = list(FAULTS) if kinds is None else [kinds] if isinstance(kinds, str) else list(dict.fromkeys(kinds))
    if not chosen or any(kind not in FAULTS for kind in chosen):
        raise ValueError(f"The kinds of probe are {', '.join(FAULTS)}. Choose among them, not {kinds!r:.80}.")
    return chosen


def _draws(*keys: object) -> Random:
    return Random(ascii(keys))


def _rejoined(tokenized: str) -> str:
    return tokenized.replace(" 's", "'s").replace(" n't", "n't")


def _mean(values: Any) -> float:
    return float(values.mean()) if len(values) else math.nan


def _accuracies(row: ProbeResult) -> dict[str, float]:
    return row.accuracy
