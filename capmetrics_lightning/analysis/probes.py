"""Pairs of an intact and a spoilt caption, and how often metrics can tell which is which."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any

import numpy as np

from capmetrics_lightning.analysis.agreement_scores import Sample, caption_scores, mean_of_scored, negation_notes
from capmetrics_lightning.analysis.table import Table
from capmetrics_lightning.data.references import ClipReferences, References, as_references
from capmetrics_lightning.scoring.registry import MetricLike, make_metrics
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.text.cleaning import DEFAULT_CLEANING
from capmetrics_lightning.text.corruptions.faults import FAULTS
from capmetrics_lightning.text.corruptions.paragraph_faults import PARAGRAPH_FAULTS, Surroundings, closed_sentences
from capmetrics_lightning.text.parsing.claims.reading import parse
from capmetrics_lightning.text.parsing.scene_graphs.pipeline import DEFAULT_MODEL, installed_version
from capmetrics_lightning.text.tokenizers.choice import shared_tokenizer
from capmetrics_lightning.text.tokenizers.language import looks_foreign

# Rounding must not decide between two captions that a metric cannot tell apart.
_TIE = 1e-6
# The number of other clips from which an invented sentence is drawn.
_STRANGERS = 5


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

    Both captions of a pair are in lower case and without punctuation, except in the kinds for paragraphs. The same
    references and seed give the same pairs of a kind, whatever the order of the clips and the other kinds made.

    Args:
        references: The references of each id, or their file.
        kinds: Any of ``swapped_roles``, ``replaced_object``, ``changed_count``, ``changed_color``, ``negation``,
            ``repetition``, ``shuffle`` and ``truncation``, and for paragraphs ``invented_sentence``,
            ``dropped_sentence``, ``reordered_sentences`` and ``changed_detail``. By default the first eight, and all
            if most references have several sentences.
        pairs: The most pairs of each kind. There are fewer if too few captions lend themselves to it.
        hold_out: Take the intact caption out of its clip's references, as a model's caption would not be among them.
            Clips without a second reference are then passed over.
        seed: Fixes which clips, captions and faults are drawn.
    """
    clips = References(DEFAULT_CLEANING.references_by_id(as_references(references)))
    chosen = chosen_kinds(kinds, clips)
    whole_number("pairs", pairs, 1)
    whole_number("seed", seed, 0)
    version = installed_version(DEFAULT_MODEL)
    if hold_out and all(len(set(clip)) < 2 for clip in clips.values()):
        raise ValueError(
            "No clip has two different references, so none can be held out. Pass hold_out=False to score each caption "
            "against itself, which is an easier test."
        )
    order = Random(seed).sample(sorted(clips), len(clips))
    if looks_foreign([clips[name][0] for name in order[:pairs]]):
        raise ValueError("make_probes corrupts English, and the references are in another language.")
    found: dict[str, list[Probe]] = {kind: [] for kind in chosen}
    for place, name in enumerate(order):
        wanted = [kind for kind in chosen if len(found[kind]) < pairs]
        if not wanted:
            break
        clip = _Clip(name, clips[name], hold_out, seed, version)
        strangers = [order[place - step] for step in range(1, min(_STRANGERS + 1, len(order)))]
        for probe in (
            *clip.sentence_probes([kind for kind in wanted if kind in FAULTS]),
            *clip.paragraph_probes([kind for kind in wanted if kind not in FAULTS], [min(clips[n]) for n in strangers]),
        ):
            found[probe.kind].append(probe)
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
                accuracy={kind: mean_of_scored(credit[mask]) for kind, mask in scored.items()},
                ties={kind: mean_of_scored(is_tied[mask]) for kind, mask in scored.items()},
                pairs={kind: int(mask.sum()) for kind, mask in scored.items()},
            )
        notes += negation_notes(metric)
    return Table(rows, {}, notes, lambda row: row.accuracy)


def chosen_kinds(kinds: Sequence[str] | str | None, clips: Mapping[str, Sequence[str]]) -> list[str]:
    """Check the kinds that were asked for, or else return those that suit these references."""
    known = [*FAULTS, *PARAGRAPH_FAULTS]
    if kinds is None:
        are_paragraphs = [len(closed_sentences(text)) > 1 for clip in clips.values() for text in clip]
        return known if 2 * sum(are_paragraphs) > len(are_paragraphs) else list(FAULTS)
    chosen = [kinds] if isinstance(kinds, str) else list(dict.fromkeys(kinds))
    if not chosen or any(kind not in known for kind in chosen):
        raise ValueError(f"The kinds of probe are {', '.join(known)}. Choose among them, not {kinds!r:.80}.")
    return chosen


@dataclass(frozen=True)
class _Clip:
    """Gives at most one probe of each kind that is wanted, from the first of its references that lends itself."""

    name: str
    references: Sequence[str]
    hold_out: bool
    seed: int
    version: str

    def sentence_probes(self, wanted: list[str]) -> Iterator[Probe]:
        texts = shared_tokenizer("ptb")(self.references)
        for text, kept in self._candidates(texts):
            # Brackets would be scored as the words "-lrb-" and "-rrb-".
            if not wanted or "-lrb-" in text or "-rrb-" in text:
                continue
            words = parse(text, DEFAULT_MODEL, self.version)
            for kind in list(wanted):
                corrupted = FAULTS[kind](words, texts, self._random(kind, text))
                if corrupted and corrupted not in texts:
                    yield Probe(kind, self.name, _rejoined(text), _rejoined(corrupted), kept)
                    wanted.remove(kind)

    def paragraph_probes(self, wanted: list[str], strangers: list[str]) -> Iterator[Probe]:
        around = Surroundings(self.references, strangers, partial(parse, model=DEFAULT_MODEL, version=self.version))
        for text, kept in self._candidates([text.strip() for text in self.references]) if wanted else ():
            sentences = closed_sentences(text)
            for kind in list(wanted) if len(sentences) > 1 else ():
                if corrupted := PARAGRAPH_FAULTS[kind](sentences, around, self._random(kind, text)):
                    yield Probe(kind, self.name, " ".join(sentences), " ".join(corrupted), kept)
                    wanted.remove(kind)

    def _candidates(self, texts: Sequence[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Yield the distinct ones of ``texts``, one a reference, each with the references to score it against."""
        distinct = sorted(set(filter(None, texts)))
        for text in self._random().sample(distinct, len(distinct)):
            others = [given for given, own in zip(self.references, texts, strict=True) if own and own != text]
            if others or not self.hold_out:
                yield text, tuple(others if self.hold_out else self.references)

    def _random(self, *keys: str) -> Random:
        return Random(ascii((self.seed, self.name, *keys)))


def _rejoined(tokenized: str) -> str:
    return tokenized.replace(" 's", "'s").replace(" n't", "n't")
