"""VDCscore."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.judge.reply import Reply
from capmetrics_lightning.metrics.judged.annotations import Annotations, AnnotationsChoice
from capmetrics_lightning.metrics.judged.base import MAX_CHARACTERS, MAX_FAILED, JudgedMetric, JudgeLike
from capmetrics_lightning.metrics.judged.judging import Case, Verdict
from capmetrics_lightning.metrics.judged.prompts import DATA_NOTICE, Prompts, PromptsChoice
from capmetrics_lightning.metrics.judged.questions import QUESTION, ask_question, checked_pair
from capmetrics_lightning.metrics.judged.replies import find_object, listed, one_line, read_score, unreadable

Pair = tuple[str, str]

_PROMPTS = {
    "answer": f"""{QUESTION}

Reply with a few words that answer the question from the text. If the text does not tell, reply: not stated""",
    "grade": f"""Mark a reply to a question about a video against the true answer. Other words for the same thing are \
as good as the answer's own. {DATA_NOTICE}

Question: {{question}}
True answer: {{answer}}
Reply: {{reply}}

Reply with one JSON object and nothing else. Under "pred", write "yes" if the reply means what the true answer means, \
and otherwise "no". Under "score", give a whole number between 0 (nothing in common) and 5 (the same meaning).""",
}
_WRITE_QUESTIONS = f"""Write a quiz on the video that these references describe. {DATA_NOTICE}

References: {{references}}

Ask about one fact at a time, and about each fact once: who and what is there, what happens, where, and how it is \
filmed. The references must answer each question in a few words, and no question may give away its answer or take yes \
or no for one. Write twenty questions at most.

Reply with one JSON object and nothing else. Under "questions", give a list of objects that hold a "question" and its \
"answer"."""


class VDCScore(JudgedMetric):
    """How well a judge answers questions about a clip from its caption alone (Chai et al., 2024).

    The keys are ``vdc_own_prompt``, the mean grade from 0 to 5, and that name with ``_accuracy``, the share of right
    answers; with ``prompts``, ``vdc``. Both are means over the clips. A question takes two requests. It measures recall
    only: what a caption invents costs nothing.

    Args:
        judge: A ``Judge``, or a function for one.
        questions: For each id, a list of objects with a ``question`` and an ``answer``; or a file such as VDC's. A
            clip whose list is empty is skipped. By default the judge writes questions from the references, and the
            name is ``vdc_own_questions``.
        prompts: The authors' templates or their JSON file: ``"answer"`` with the fields ``{caption}`` and
            ``{question}``, and ``"grade"`` with ``{question}``, ``{answer}`` and ``{reply}``.
        encoding: That of a file of questions or prompts, if it is not UTF-8.
        max_failed: The share of failed samples beyond which the scores are withheld.
        max_characters: The judge sees this much of a caption. Longer ones count as truncated.
    """

    registry_name = "vdc"

    def __init__(
        self,
        judge: JudgeLike | None = None,
        questions: AnnotationsChoice = None,
        *,
        prompts: PromptsChoice = None,
        encoding: str | None = None,
        max_failed: float = MAX_FAILED,
        max_characters: int = MAX_CHARACTERS,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        given = None if questions is None else Annotations("questions", questions, checked_pair, encoding)
        templates = Prompts(_PROMPTS if given else {**_PROMPTS, "write": _WRITE_QUESTIONS}, prompts, encoding)
        settings = {"questions": given.signature if given else "written"}
        if name is None:
            name = templates.name("vdc") if given else "vdc_own_questions"
        super().__init__(judge, templates, max_failed, max_characters, settings, name=name, **kwargs)
        self.needs_references = given is None
        self._questions = given

    @property
    def result_keys(self) -> tuple[str, ...]:
        return self.name, f"{self.name}_accuracy"

    def _cases(self, batch: Batch) -> list[Case | None]:
        if self._questions is None:
            return [
                partial(self._write_and_ask, *sample) for sample in zip(batch.captions, batch.references, strict=True)
            ]
        samples = zip(batch.captions, self._questions.of(batch.ids), strict=True)
        return [partial(self._verdict, caption, pairs) if pairs else None for caption, pairs in samples]

    def _write_and_ask(self, caption: str, references: Sequence[str]) -> Verdict:
        return self._verdict(caption, self.judge.ask(self._prompts.fill("write", references=references), _read_pairs))

    def _verdict(self, caption: str, pairs: Sequence[Pair]) -> Verdict:
        grades, mistakes = [], []
        for question, answer in pairs:
            reply = ask_question(self.judge, self._prompts, caption, question)
            messages = self._prompts.fill("grade", question=question, answer=answer, reply=reply)
            grade, is_right = self.judge.ask(messages, _read_grade)
            grades.append(grade)
            if not is_right:
                mistakes.append(one_line(f"{question} {reply!r:.120} is not {answer!r}."))
        return Verdict([fmean(grades), (len(pairs) - len(mistakes)) / len(pairs)], " ".join(mistakes))


def _read_pairs(reply: Reply) -> list[Pair]:
    try:
        pairs = list(map(checked_pair, listed(reply, "questions")))
    except ValueError:
        pairs = []
    if not pairs:
        raise unreadable(reply, "has no questions with answers")
    return pairs


def _read_grade(reply: Reply) -> tuple[float, bool]:
    word = str((find_object(reply, "pred") or {}).get("pred")).strip().lower()
    if word not in ("yes", "no"):
        raise unreadable(reply, "says neither yes nor no under 'pred'")
    return read_score(reply, 0, 5)[0], word == "yes"
