"""AutoDQ, the metric of DREAM-1K."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.judge.reply import JudgeError
from capmetrics_lightning.kernels.overlap import f_measure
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

_PROMPTS = {
    "extract": f"""List what happens in the video that this text describes. {DATA_NOTICE}

Text: {{caption}}

An event is one action or movement. How things look, cuts and moves of the camera are not events. Write each event \
once, as a sentence of ten words or fewer that names who or what acts, without pronouns. Keep to the ten that \
matter most.

Reply with one JSON object and nothing else. Under "events", give the list of sentences; it is empty if nothing \
happens.""",
    "verify": f"""Check some events against a text about a video. Go by the text alone. {DATA_NOTICE}

Text: {{caption}}
Events: {{events}}

Label an event "entailment" if the text shows that it happens, in whatever words; "contradiction" if the text rules it \
out; and "neutral" if the text leaves it open.

Reply with one JSON object and nothing else. Under "events", give a list with one object for each event, in the order \
above, that holds the "event", a brief "reason" and the label as "relationship".""",
}


class AutoDQ(JudgedMetric):
    """How many events of the references a caption tells, and how many of its own they bear out (Wang et al., 2024).

    The keys are ``autodq_own_prompt`` for F1, and that name with ``_precision`` and ``_recall``; with ``prompts``,
    ``autodq``. All run from 0 to 1. Precision and recall are means over the clips, and F1 is taken of those means.
    A sample takes three requests, and its references one more unless ``events`` is given. A caption without events has
    precision 0, where the authors' code gives 1.

    Args:
        judge: A ``Judge``, or a function for one.
        events: The reference events of each id as sentences, or a file such as DREAM-1K's. Where there are none, the
            judge draws them from the references, which are joined into one text.
        prompts: The authors' templates or their JSON file: ``"extract"`` with the field ``{caption}``, and
            ``"verify"`` with ``{caption}`` and ``{events}``.
        encoding: That of a file of events or prompts, if it is not UTF-8.
        max_failed: The share of failed samples beyond which the scores are withheld.
        max_characters: The judge sees this much of a caption. Longer ones count as truncated.
    """

    registry_name = "autodq"

    def __init__(
        self,
        judge: JudgeLike | None = None,
        *,
        events: AnnotationsChoice = None,
        prompts: PromptsChoice = None,
        encoding: str | None = None,
        max_failed: float = MAX_FAILED,
        max_characters: int = MAX_CHARACTERS,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        templates = Prompts(_PROMPTS, prompts, encoding)
        given = None if events is None else Annotations("events", events, checked_point, encoding)
        settings = {"events": "extracted" if given is None else given.signature}
        name = templates.name("autodq") if name is None else name
        super().__init__(judge, templates, max_failed, max_characters, settings, name=name, **kwargs)
        self._events = given

    @property
    def result_keys(self) -> tuple[str, ...]:
        return self.name, f"{self.name}_precision", f"{self.name}_recall"

    @property
    def _worst(self) -> list[float]:
        return [0.0, 0.0]

    @staticmethod
    def reduce(totals: Tensor, count: int) -> Tensor:
        precision, recall = (totals / count).unbind(-1)
        return torch.stack([f_measure(precision, recall, 1), precision, recall], -1)

    def _cases(self, batch: Batch) -> list[Case | None]:
        events = [()] * len(batch.captions) if self._events is None else self._events.of(batch.ids)
        return [
            partial(self._verdict, caption.lower(), " ".join(references).lower(), true)
            for caption, references, true in zip(batch.captions, batch.references, events, strict=True)
        ]

    def _verdict(self, caption: str, reference: str, true: Sequence[str]) -> Verdict:
        true = true or self._extracted(reference)
        if not true:
            raise JudgeError("it found no event in the references, and AutoDQ looks only at actions")
        told = self._extracted(caption)
        covered = check_points(self.judge, self._prompts, true, caption)
        borne_out = check_points(self.judge, self._prompts, told, reference)
        verdicts = {AGAINST: "contradicted", OPEN: "unsupported"}
        findings = findings_of(told, borne_out, verdicts, reference)
        findings += findings_of(true, covered, {OPEN: "missed", AGAINST: "missed"}, caption)
        return Verdict(
            [borne_out.count(BORNE_OUT) / max(len(told), 1), covered.count(BORNE_OUT) / len(true)],
            explanation(findings, Contradicted="contradicted", Unsupported="unsupported", Missed="missed"),
        )

    def _extracted(self, text: str) -> list[str]:
        return draw_points(self.judge, self._prompts, text.replace('"', "'"))
