"""Multiple choice from the caption alone, as for Daily-Omni and WorldSense."""

import random
import re
from collections.abc import Mapping, Sequence
from functools import partial
from string import ascii_uppercase
from typing import Any, NamedTuple

import torch
from torch import Tensor

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.data.formats.fields import first_value, plain_name
from capmetrics_lightning.metrics.judged.annotations import Annotations, AnnotationsChoice
from capmetrics_lightning.metrics.judged.base import MAX_CHARACTERS, MAX_FAILED, JudgedMetric, JudgeLike
from capmetrics_lightning.metrics.judged.judging import Case, Verdict
from capmetrics_lightning.metrics.judged.prompts import Prompts, PromptsChoice
from capmetrics_lightning.metrics.judged.questions import QUESTION, ask_question
from capmetrics_lightning.metrics.judged.replies import one_line

_PROMPT = f"""{QUESTION}
Options: {{options}}

Choose the option that the text shows to be right. Do not guess, and do not draw on what is usual or likely. Reply \
with that option's letter and nothing else. If the text does not settle it, reply: N/A"""

_CANNOT_TELL = "cannot_tell"
_MOST_TYPES = 100
_LETTERED = re.compile(r"\s*\(?([A-Z])\s?[.):]\s*")
_NAMES_OTHERS = re.compile(
    r"(?i:\b(?:all|none|both|neither|any) of the (?:above|options|preceding))|\b[A-F] (?:n?or|and) [A-F]\b"
)


class Question(NamedTuple):
    text: str
    options: tuple[str, ...]
    answer: int
    kind: str


class CaptionQA(JudgedMetric):
    """The share of multiple-choice questions about a clip that a judge answers rightly from its caption alone.

    The keys are ``caption_qa_own_prompt``; that name with ``_cannot_tell``, the share of questions that the judge finds
    the caption to leave open, which count as wrong; and that name with each type of question. With ``prompts``, the
    name is ``caption_qa``. All are pooled over questions and run from 0 to 1. A question takes one request.

    As a reward, each question's options are shuffled, in the same way for every sample and in every run.

    Args:
        judge: A ``Judge``, or a function for one.
        questions: For each id, a list of objects with a ``question``, its ``options``, the ``answer`` as a letter or
            as the option's text, and optionally a ``type``; or a file such as Daily-Omni's or WorldSense's. A clip
            whose list is empty is skipped.
        prompts: A template or its file, with the fields ``{caption}``, ``{question}`` and ``{options}``.
        encoding: That of a file of questions or prompts, if it is not UTF-8.
        max_failed: The share of failed samples beyond which the scores are withheld.
        max_characters: The judge sees this much of a caption. Longer ones count as truncated.

    Example:
        >>> questions = {"a": [{"question": "What runs?", "options": ["A cat", "A dog"], "answer": "B"}]}
        >>> CaptionQA(lambda prompt: "B", questions).evaluate(["A dog runs."], ids=["a"]).corpus
        {'caption_qa_own_prompt': 1.0, 'caption_qa_own_prompt_cannot_tell': 0.0}
    """

    registry_name = "caption_qa"
    needs_references = False
    revision = 1
    _counts_blanks = True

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
        if questions is None:
            raise TypeError(
                "CaptionQA needs questions=, by id or as a file. On the command line, that is --set "
                "caption_qa.questions=FILE."
            )
        given = Annotations("questions", questions, _checked_question, encoding)
        kinds = sorted({question.kind for question in given} - {""})
        if len(kinds) > _MOST_TYPES or _CANNOT_TELL in kinds:
            raise ValueError(f"The questions may have {_MOST_TYPES} types, and none named {_CANNOT_TELL!r}.")
        templates = Prompts({"answer": _PROMPT}, prompts, encoding)
        name = templates.name("caption_qa") if name is None else name
        settings = {"questions": given.signature}
        super().__init__(judge, templates, max_failed, max_characters, settings, name=name, **kwargs)
        self._questions, self._kinds = given, kinds

    @property
    def result_keys(self) -> tuple[str, ...]:
        return self.name, *(f"{self.name}_{kind}" for kind in (_CANNOT_TELL, *self._kinds))

    @property
    def lower_is_better(self) -> tuple[str, ...]:
        return self.result_keys[1:2]

    @property
    def _worst(self) -> list[float]:
        return [0.0, 1.0, 1.0, 1.0, *[0.0, 1.0] * len(self._kinds)]

    @staticmethod
    def reduce(totals: Tensor, count: int) -> Tensor:
        """Each key has two columns: a count, and how many questions it is out of."""
        return torch.div(totals[..., ::2], totals[..., 1::2])

    def _cases(self, batch: Batch) -> list[Case | None]:
        samples = zip(batch.captions, self._questions.of(batch.ids), strict=True)
        return [partial(self._verdict, caption, questions) if questions else None for caption, questions in samples]

    def _verdict(self, caption: str, questions: Sequence[Question]) -> Verdict:
        results, mistakes = [], []
        for text, options, answer, kind in map(_shuffled, questions) if self.is_reward else questions:
            letter = ask_question(self.judge, self._prompts, caption, text, options) if caption.strip() else ""
            results.append((kind, letter == ascii_uppercase[answer], not letter))
            if letter != ascii_uppercase[answer]:
                given = repr(options[ascii_uppercase.index(letter)]) if letter else "It does not tell"
                mistakes.append(one_line(f"{text} {given}; the answer is {options[answer]!r}."))
        groups = [[right for _, right, _ in results], [is_open for *_, is_open in results]]
        groups += [[right for own, right, _ in results if own == kind] for kind in self._kinds]
        return Verdict([count for group in groups for count in (sum(group), len(group))], " ".join(mistakes))


def _shuffled(question: Question) -> Question:
    """A benchmark's answers may favour a letter, and a caption could learn to suggest it."""
    if any(map(_NAMES_OTHERS.search, question.options)):
        return question
    order = list(range(len(question.options)))
    random.Random(ascii(question[:2])).shuffle(order)
    return question._replace(options=tuple(question.options[at] for at in order), answer=order.index(question.answer))


def _checked_question(given: Any) -> Question:
    fields = {plain_name(str(key)): value for key, value in given.items()} if isinstance(given, Mapping) else {}
    text, listed = first_value(fields, "question"), first_value(fields, "options", "choice", "choices", "candidates")
    if isinstance(listed, Mapping) and list(listed) == list(ascii_uppercase[: len(listed)]):
        listed = list(listed.values())
    is_listed = isinstance(listed, list | tuple) and all(isinstance(option, str | int | float) for option in listed)
    if not (isinstance(text, str) and text.strip() and is_listed and 2 <= len(listed) <= len(ascii_uppercase)):
        raise ValueError(f"Each must have a 'question' and a list of 2 to 26 'options', unlike {given!r:.120}.")
    options = list(map(str, listed))
    letters = [found[1] if (found := _LETTERED.match(option)) else None for option in options]
    bare = options
    if 2 * sum(letter == own for letter, own in zip(letters, ascii_uppercase, strict=False)) > len(options):
        bare = [
            _LETTERED.sub("", one, count=1) if letter else one for one, letter in zip(options, letters, strict=True)
        ]
    answer = first_value(fields, "answer")
    # A number could count from 0 or from 1.
    spellings = (list(ascii_uppercase[: len(options)]), options, bare) if isinstance(answer, str) else ()
    positions = [names.index(answer.strip()) for names in spellings if answer.strip() in names]
    if not positions:
        raise ValueError(f"The 'answer' to {text!r:.80} must be an option's letter or text, not {answer!r:.80}.")
    kind = "_".join(re.findall(r"[^\W_]+", str(first_value(fields, "type", "tasktype", "category") or "").casefold()))
    return Question(text, tuple(bare), positions[0], kind)
