"""Drawing points from a text, and checking listed points against one."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from capmetrics_lightning.judge.judge import Judge
from capmetrics_lightning.judge.reply import Reply
from capmetrics_lightning.metrics.judged.prompts import Prompts
from capmetrics_lightning.metrics.judged.replies import listed, one_line, unreadable
from capmetrics_lightning.scoring.findings import Finding
from capmetrics_lightning.text.parsing.claims.kinds import kinds_by_wording

BORNE_OUT, OPEN, AGAINST = _LABELS = "entailment", "neutral", "contradiction"


def checked_point(point: Any) -> str:
    # DREAM-1K's annotation file wraps each sentence in an object.
    text = point.get("event", point.get("point")) if isinstance(point, dict) else point
    if not (isinstance(text, str) and text.strip()):
        raise ValueError(f"An event must be a sentence, not {point!r:.80}.")
    return text


def draw_points(judge: Judge, prompts: Prompts, text: str) -> list[str]:
    """Return what a text says, as sentences."""
    return judge.ask(prompts.fill("extract", caption=text), _read_points)


def check_points(judge: Judge, prompts: Prompts, points: Sequence[str], text: str, step: str = "verify") -> list[str]:
    """Return for each point whether the text bears it out, leaves it open or is against it."""
    if not points:
        return []
    return judge.ask(prompts.fill(step, caption=text, events=points), partial(_read_labels, len(points)))


def findings_of(points: Sequence[str], labels: Sequence[str], verdicts: Mapping[str, str], other: str) -> list[Finding]:
    """Return those of the points whose label has a verdict. ``other`` is the text that they were checked against."""
    found = []
    for position, (point, label) in enumerate(zip(points, labels, strict=True)):
        if verdict := verdicts.get(label):
            kinds = [("", ())] if verdict == "supported" else kinds_by_wording(point, other)
            found += [Finding(verdict, kind, point, words=words, position=position) for kind, words in kinds]
    return found


def explanation(findings: Sequence[Finding], **verdicts: str) -> str:
    """List, under each title, the points that have its verdict."""
    shown = {
        title: {one.position: one_line(one.text).rstrip(".") for one in findings if one.verdict == verdict}
        for title, verdict in verdicts.items()
    }
    return " ".join(f"{title}: {'; '.join(points.values())}." for title, points in shown.items() if points)


def _read_points(reply: Reply) -> list[str]:
    try:
        return list(map(checked_point, listed(reply, "events")))
    except ValueError:
        raise unreadable(reply, "has events that are not sentences") from None


def _read_labels(count: int, reply: Reply) -> list[str]:
    entries = listed(reply, "events")
    labels = [str(entry.get("relationship") if isinstance(entry, dict) else entry).strip().lower() for entry in entries]
    if len(labels) != count or not set(labels).issubset(_LABELS):
        raise unreadable(reply, f"does not give each of {count} events one of the labels {', '.join(_LABELS)}")
    return labels
