"""CLAIR."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.judge.reply import Reply
from capmetrics_lightning.metrics.judged.base import MAX_CHARACTERS, MAX_FAILED, JudgedMetric, JudgeLike
from capmetrics_lightning.metrics.judged.judging import Case, Verdict
from capmetrics_lightning.metrics.judged.prompts import DATA_NOTICE, Prompts, PromptsChoice
from capmetrics_lightning.metrics.judged.replies import read_score

_PROMPT = f"""People who saw a picture or a video wrote the references below. The caption comes from elsewhere. \
Estimate the chance that it was written about that very picture or video. {DATA_NOTICE}

References: {{references}}
Caption: {{caption}}

Reply with one JSON object and nothing else. Under "reason", say in one sentence what agrees and what does not. Under \
"score", give the chance as a whole number between 0 (certainly not) and 100 (certainly)."""


class CLAIR(JudgedMetric):
    """A judge's estimate that the caption and the references describe the same thing (Chan et al., EMNLP 2023).

    From 0 to 1, with one request a sample. The key is ``clair_own_prompt``, or ``clair`` with ``prompts``. A reply
    without a score from 0 to 100 is a failure, whereas the authors' code scores it 0 or takes it as it is.

    Args:
        judge: A ``Judge``, or a function for one.
        prompts: The authors' template or its file, with the fields ``{caption}`` and ``{references}``.
        encoding: That of a file of prompts, if it is not UTF-8.
        max_failed: The share of failed samples beyond which the score is withheld.
        max_characters: The judge sees this much of a caption. Longer ones count as truncated.

    Example:
        >>> metric = CLAIR(lambda prompt: '{"reason": "Both show a dog.", "score": 80}')
        >>> metric.evaluate(["a dog runs"], [["a puppy is running"]]).details
        {'0': {'clair_own_prompt': 'Both show a dog.'}}
    """

    registry_name = "clair"

    def __init__(
        self,
        judge: JudgeLike | None = None,
        *,
        prompts: PromptsChoice = None,
        encoding: str | None = None,
        max_failed: float = MAX_FAILED,
        max_characters: int = MAX_CHARACTERS,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        templates = Prompts({"score": _PROMPT}, prompts, encoding)
        name = templates.name("clair") if name is None else name
        super().__init__(judge, templates, max_failed, max_characters, {}, name=name, **kwargs)

    def _cases(self, batch: Batch) -> list[Case | None]:
        return [partial(self._verdict, *sample) for sample in zip(batch.captions, batch.references, strict=True)]

    def _verdict(self, caption: str, references: Sequence[str]) -> Verdict:
        return self.judge.ask(self._prompts.fill("score", caption=caption, references=references), self._read)

    def _read(self, reply: Reply) -> Verdict:
        # Published scores rest on taking the first number of a reply that is not JSON.
        score, reason = read_score(reply, 0, 100, takes_any_number=self._prompts.are_given)
        return Verdict([score / 100], reason)
