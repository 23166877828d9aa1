"""AudioVisualScore's arithmetic: from cosines to each statement's support, and from those to the scores."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from capmetrics_lightning.data.events import Event
from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.metrics.chance import Vectors
from capmetrics_lightning.metrics.visual.audiovisual_findings import kind_of_unsupported
from capmetrics_lightning.scoring.findings import Finding
from capmetrics_lightning.text.statements import (
    copied_share,
    listed_shares,
    looped_share,
    reports_speech,
    runs_of,
    words_of,
)
from capmetrics_lightning.video.segment import Span

# Cosines differ between models and frames, so a statement is measured against these. Few are true of any one frame.
UNRELATED = (
    "a woman is singing on a stage",
    "two boys wrestle on a mat",
    "a tractor ploughs a field",
    "a cartoon character runs through a castle",
    "an old man reads a newspaper in a library",
    "fish swim past a coral reef",
    "someone folds a sheet of paper",
    "a crowd marches down a street with banners",
    "a girl is putting on lipstick",
    "a helicopter lands on a ship",
    "a baker takes bread out of an oven",
    "a monkey climbs a tree",
    "workers pour concrete at a building site",
    "a couple dances in a ballroom",
    "a player shoots at enemies in a video game",
    "waves break on a rocky shore at sunset",
    "a nurse bandages the arm of a patient",
    "a teacher writes on a blackboard",
    "a racing car speeds around a bend",
    "a toddler plays with wooden blocks",
    "people sit around a campfire at night",
    "a man lifts weights in a gym",
    "a presenter points at a chart",
    "a parrot is sitting in a cage",
)
# The middle and the scale of support's logistic curve: in deviations above UNRELATED, and in cosines of sentences.
_PICTURE_MIDDLE, _PICTURE_SCALE = 4.0, 0.75
_SPEECH_MIDDLE, _SPEECH_SCALE = 0.22, 0.06
# The best of many passages fits any statement a little, so the middle rises with the logarithm of their number.
_FEW_PASSAGES, _RISE = 3, 0.025
# Between these shares of copied words, a statement turns from a description into a recital.
_RECITAL_RANGE = (0.4, 0.8)
_RECITAL_CREDIT, _LIST_CREDIT = 0.5, 0.25
# The picture of "a man talks about football" fits whatever he talks about.
_UNHEARD_CREDIT = 0.4
# The weight of speech in what there is to tell. It is less if there are fewer words than these.
_SPEECH_WEIGHT, _FEW_WORDS = 1 / 3, 12
_LINES_A_PASSAGE = 3
_SUPPORTED = 0.5
# Repeats of a frame differ by rounding, which must not decide the moment.
_TIE = 1e-3


class Scores(NamedTuple):
    score: float = 0.0
    picture: float = 0.0
    speech: float = 0.0
    coverage: float = 0.0


class Timeline(NamedTuple):
    """``moments``, ``span`` and ``lines`` are those of ``Footage``. Without ``has_times``, moments are positions."""

    moments: list[float]
    span: Span
    lines: list[Event]
    has_times: bool


def passages_of(lines: Sequence[Event]) -> dict[range, str]:
    """Return each line, and each few in a row, since a statement may sum up several."""
    sizes = range(1, _LINES_A_PASSAGE + 1)
    spans = (range(first, first + size) for size in sizes for first in range(len(lines) - size + 1))
    return {span: " ".join(lines[at].caption for at in span) for span in spans}


def standardised(frames: Vectors, unrelated: Vectors) -> Vectors:
    """Return a row for each frame whose product with ``with_one(text)`` is in deviations above ``UNRELATED``."""
    cosines = unrelated @ frames.T
    return np.asarray(np.column_stack([frames, -cosines.mean(0)]) / cosines.std(0).clip(min=1e-6)[:, None])


def with_one(texts: Vectors) -> Vectors:
    return np.column_stack([texts, np.ones(len(texts), texts.dtype)])


def picture_support(deviations: Vectors, chance: Floats) -> Floats:
    """Turn deviations ``[statements, frames]`` into support, given what each statement reaches in other clips."""
    return np.asarray(expit((deviations - np.maximum(_PICTURE_MIDDLE, chance)[:, None]) / _PICTURE_SCALE))


def speech_support(cosines: Vectors, chance: Floats) -> Floats:
    """Turn cosines ``[statements, passages]`` into support, given what each statement reaches in other clips."""
    rise = _RISE * math.log(max(1, cosines.shape[1] / _FEW_PASSAGES))
    return np.asarray(expit((cosines - np.maximum(_SPEECH_MIDDLE + rise, chance)[:, None]) / _SPEECH_SCALE))


def score_caption(
    statements: Sequence[str], unread: int, share: float, footage: Timeline, seen: Floats, heard: Floats
) -> tuple[Scores, list[Finding]]:
    """Score a caption from its support in each frame and passage.

    ``unread`` more statements count as unsupported, and ``share`` is that of the caption without junk.
    """
    lines, passages = footage.lines, passages_of(footage.lines)
    faults = _faults(statements, lines)
    kept = np.array([1 - max(fault["repeated"], fault["listed"] * (1 - _LIST_CREDIT)) for fault in faults])[:, None]
    recited = np.array([fault["recited"] for fault in faults])[:, None]
    sight, hearing = seen * kept * (1 - recited), heard * kept * (1 - recited * (1 - _RECITAL_CREDIT))
    is_report = np.array(list(map(reports_speech, statements)))
    if lines:
        sight *= (1 - is_report * (1 - _UNHEARD_CREDIT) * (1 - heard.max(1)))[:, None]
    by_picture, by_speech = sight.max(1), hearing.max(1, initial=0)
    support = np.maximum(by_picture, by_speech)
    # People often talk about what they show, and a description of that still rests on the picture.
    is_heard = (by_speech > by_picture) & (is_report | (by_picture < _SUPPORTED))

    of_frames, of_lines = sight.max(0), np.zeros(len(lines))
    for span, value in zip(passages, hearing.max(0), strict=True):
        of_lines[span] = of_lines[span].clip(min=value)
    lengths = np.array([len(words_of(line.caption)) for line in lines])
    weight = _SPEECH_WEIGHT * min(1, lengths.sum() / _FEW_WORDS)
    recall = (1 - weight) * of_frames.mean() + weight * (of_lines @ lengths) / max(1, lengths.sum())
    precision = share * support.sum() / (len(statements) + unread)
    score = 2 * precision * recall / (precision + recall) if precision else 0.0
    on_speech = score * support[is_heard].sum() / support.sum() if precision else 0.0

    findings, has_times = [], footage.has_times
    for at, statement in enumerate(statements):
        marks = [fault for fault, share in faults[at].items() if share >= 0.25]
        found = Finding("supported", "", statement, position=at, support=float(support[at]))
        if support[at] < _SUPPORTED:
            found = found._replace(verdict="unsupported", kind=kind_of_unsupported(statement, marks))
        elif is_heard[at]:
            span = list(passages)[_best(heard[at])]
            start = lines[span[0]].start
            seconds = None if math.isnan(start) else max(start, footage.span[0], 0.0)
            found = found._replace(evidence=passages[span], seconds=seconds)
        else:
            moment = footage.moments[_best(seen[at])]
            found = found._replace(seconds=moment) if has_times else found._replace(frame=int(moment))
        findings.append(found._replace(note=", ".join(marks)))
    told = [line for line, value in zip(lines, of_lines, strict=True) if has_times and value >= _SUPPORTED]
    return Scores(score, score - on_speech, on_speech, _coverage(footage, of_frames >= _SUPPORTED, told)), findings


def _faults(statements: Sequence[str], lines: Sequence[Event]) -> list[dict[str, float]]:
    """Return how far each statement is repeated, listed and recited, from 0 to 1."""
    spoken = set(runs_of([word for line in lines for word in words_of(line.caption)]))
    worded = list(map(words_of, statements))
    return [
        {
            "repeated": 1.0 if words in worded[:at] else looped_share(words),
            "listed": listed,
            "recited": float(np.interp(copied_share(words, spoken), _RECITAL_RANGE, (0, 1))),
        }
        for at, (words, listed) in enumerate(zip(worded, listed_shares(statements), strict=True))
    ]


def _coverage(footage: Timeline, is_described: NDArray[np.bool_], told: list[Event]) -> float:
    """Return the share of the clip's length in which the nearest frame is described or a told line is spoken."""
    (start, end), moments = footage.span, np.array(footage.moments, np.float64)
    if end <= start:
        return float(is_described.any())
    edges = [start, *(moments[1:] + moments[:-1]) / 2, end]
    stretches = [(edges[at], edges[at + 1]) for at in np.flatnonzero(is_described)]
    stretches += [(line.start, line.end) for line in told if not math.isnan(line.start)]
    covered, reached = 0.0, start
    for first, last in sorted(stretches):
        covered += max(0.0, min(last, end) - max(first, reached))
        reached = max(reached, last)
    return covered / (end - start)


def _best(support: Floats) -> int:
    return int(np.argmax(support >= support.max() - _TIE))
