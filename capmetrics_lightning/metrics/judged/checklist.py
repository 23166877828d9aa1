"""A checklist of the points that a caption should make, as for video-SALMONN 2."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.judge.reply import JudgeError
from capmetrics_lightning.metrics.judged.annotations import Annotations, AnnotationsChoice
from capmetrics_lightning.metrics.judged.base import MAX_CHARACTERS, MAX_FAILED, JudgedMetric, JudgeLike
from capmetrics_lightning.metrics.judged.judging import Case, Verdict
from capmetrics_lightning.metrics.judged.points import (
    AGAINST,
    BORNE_OUT,
    OPEN,
    check_points,
    checked_point,
    draw_points,
    explanation,
    findings_of,
)
from capmetrics_lightning.metrics.judged.prompts import DATA_NOTICE, Prompts, PromptsChoice
from capmetrics_lightning.scoring.findings import ERROR_VERDICTS, FindingKinds

_LABELLED = """Reply with one JSON object and nothing else. Under "events", give a list with one object for each \
statement, in the order above, that holds its first few words as "event" and the label as "relationship"."""
_PROMPTS = {
    "extract": f"""List everything that this text says about a video. {DATA_NOTICE}

Text: {{caption}}

Cover who and what is there, what happens, what is heard or said, writing on screen, the place and the camera. Write \
each fact once, as a short sentence that stands by itself. Where the text guesses or offers alternatives, write each \
as a fact. Add nothing of your own.

Reply with one JSON object and nothing else. Under "events", give the list of sentences; it is empty if the text says \
nothing about a video.""",
    "verify": f"""Here are true statements about a video. Check what a text makes of each. {DATA_NOTICE}

Text: {{caption}}
Events: {{events}}

Label a statement "entailment" if the text tells its substance, in whatever words; "contradiction" if the text tells \
of the same thing but gets it wrong in a way that matters; and "neutral" if the text leaves it out or is too vague.

{_LABELLED}""",
    "support": f"""This text is the truth about a video. Check some statements against it. {DATA_NOTICE}

Text: {{caption}}
Events: {{events}}

Label a statement "entailment" if the text says it or it plausibly follows from the text; "contradiction" if it is a \
wrong account of something in the text; and "neutral" if it brings in something for which the text gives no ground.

{_LABELLED}""",
}
_RATES = ("covered", "missed", "wrong", "invented", "errors")
# So that a reply fits into a judge's default of 1,024 tokens.
_POINTS_AT_ONCE = 20
_PASSAGE = re.compile(r".{1,1500}\Z|.{1,1500}(?<=[.!?\n。])(?<!\d\.)|.{1,1500}\s|.{1500}", re.DOTALL)


class Checklist(JudgedMetric):
    """Which of a clip's listed points a caption covers, misses or gets wrong, and how much it invents.

    The first key, ``checklist_own_prompt``, runs from 0 to 1: the F1 of the covered points, against all points and
    against the covered, wrong and invented statements. The others add ``_covered``, ``_missed``, ``_wrong``,
    ``_invented`` and ``_errors``, the sum of the last three. Each is a count over all clips, divided by all their
    points, so the last two may exceed 1.

    Args:
        judge: A ``Judge``, or a function for one.
        points: The points of each id as sentences, or a file such as video-SALMONN 2's. A clip whose list is empty is
            skipped. By default the judge draws them from the references, once while its cache is on, and the name is
            ``checklist_own_points``.
        prompts: Templates or their JSON file: ``"extract"`` with the field ``{caption}``, and ``"verify"`` and
            ``"support"`` with ``{caption}`` and ``{events}``.
        encoding: That of a file of points or prompts, if it is not UTF-8.
        max_failed: The share of failed samples beyond which the scores are withheld.
        max_characters: The judge sees this much of a caption. Longer ones count as truncated.
    """

    registry_name = "checklist"
    revision = 1
    _counts_blanks = True
    # A judge gives no kinds, and without a parser the words tell only these.
    finding_kinds: ClassVar[FindingKinds] = dict.fromkeys(ERROR_VERDICTS, ("colour", "count", "camera", "other"))

    def __init__(
        self,
        judge: JudgeLike | None = None,
        points: AnnotationsChoice = None,
        *,
        prompts: PromptsChoice = None,
        encoding: str | None = None,
        max_failed: float = MAX_FAILED,
        max_characters: int = MAX_CHARACTERS,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        given = None if points is None else Annotations("points", points, checked_point, encoding)
        templates = Prompts(_PROMPTS, prompts, encoding)
        if name is None:
            # No published number comes from these steps, whoever wrote their prompts.
            name = "checklist_own_prompt" if given else "checklist_own_points"
        settings = {"points": given.signature if given else "drawn"}
        super().__init__(judge, templates, max_failed, max_characters, settings, name=name, **kwargs)
        self.needs_references = given is None
        self._points = given

    @property
    def result_keys(self) -> tuple[str, ...]:
        return self.name, *(f"{self.name}_{rate}" for rate in _RATES)

    @property
    def lower_is_better(self) -> tuple[str, ...]:
        return self.result_keys[2:]

    @property
    def _worst(self) -> list[float]:
        return [1.0, 0.0, 1.0, 1.0, 1.0]

    @staticmethod
    def reduce(totals: Tensor, count: int) -> Tensor:
        """The columns count the points, and then what is covered, missed, wrong and invented."""
        points, covered, missed, wrong, invented = totals.unbind(-1)
        rates = [part / points for part in (covered, missed, wrong, invented, missed + wrong + invented)]
        return torch.stack([2 * covered / (points + covered + wrong + invented), *rates], -1)

    def _cases(self, batch: Batch) -> list[Case | None]:
        if self._points is None:
            return [partial(self._by_references, *one) for one in zip(batch.captions, batch.references, strict=True)]
        samples = zip(batch.captions, self._points.of(batch.ids), strict=True)
        return [partial(self._verdict, caption, points, points) if points else None for caption, points in samples]

    def _by_references(self, caption: str, references: Sequence[str]) -> Verdict:
        if not (points := self._drawn(_as_text(references))):
            raise JudgeError("it found no point in the references")
        return self._verdict(caption, points, references)

    def _verdict(self, caption: str, points: Sequence[str], truth: Sequence[str]) -> Verdict:
        told = self._drawn(caption)
        labels = self._checked_against(caption, points, "verify") if caption.strip() else [OPEN] * len(points)
        support = self._checked_against(_as_text(truth), told, "support")
        # A caption may give the right account and wrong ones beside it, which the points alone would not show.
        hedged = max(support.count(AGAINST) - labels.count(AGAINST), 0) if self.is_reward else 0
        findings = findings_of(
            points, labels, {BORNE_OUT: "supported", AGAINST: "contradicted", OPEN: "missed"}, caption
        )
        # A point that the caption gets wrong is the truth, and its words are no inventions.
        findings = [one._replace(words=(), note="point") if one.verdict == "contradicted" else one for one in findings]
        findings += findings_of(told, support, {OPEN: "unsupported"}, _as_text(truth))
        return Verdict(
            [len(points), *map(labels.count, (BORNE_OUT, OPEN, AGAINST)), support.count(OPEN) + hedged],
            explanation(findings, Wrong="contradicted", Invented="unsupported", Missed="missed"),
            findings,
        )

    def _drawn(self, text: str) -> list[str]:
        passages = filter(str.strip, _PASSAGE.findall(text))
        return list(dict.fromkeys(point for one in passages for point in draw_points(self.judge, self._prompts, one)))

    def _checked_against(self, text: str, points: Sequence[str], step: str) -> list[str]:
        parts = (points[start : start + _POINTS_AT_ONCE] for start in range(0, len(points), _POINTS_AT_ONCE))
        return [label for part in parts for label in check_points(self.judge, self._prompts, part, text, step)]


def _as_text(sentences: Sequence[str]) -> str:
    return " ".join(text if text.endswith((".", "!", "?")) else f"{text}." for text in map(str.strip, sentences))
