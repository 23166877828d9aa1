"""Asking a judge a question that it must answer from a caption alone."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from string import ascii_uppercase
from typing import Any

from capmetrics_lightning.judge.judge import Judge
from capmetrics_lightning.judge.reply import Reply
from capmetrics_lightning.metrics.judged.prompts import DATA_NOTICE, Prompts
from capmetrics_lightning.metrics.judged.replies import final_text, one_line, unreadable

QUESTION = f"""You cannot see the video, only this text about it. {DATA_NOTICE}

Text: {{caption}}
Question: {{question}}"""

# An answer has no form to check. This is narrow, since "I cannot tell from the text" is an answer, and a wrong one.
_REFUSAL = re.compile(
    r"(?:(?:I.m sorry|I am sorry|sorry|I apologi[sz]e)[,.]? (?:but )?)?"
    r"I(?: can ?not| can.t| won.t| will not|(?: am|.m) (?:unable|not able) to) (?:help with|assist|comply|fulfil)",
    re.IGNORECASE,
)
_OPENING = re.compile(r"""[\W_]*(?:(?:the )?(?:correct |final )?(?:answer|option)(?: is)?[\W_]+)?""", re.IGNORECASE)
_LETTER = re.compile(r"([A-Za-z])(?:[\W_]*|[.):][\W_]*\s(.*))")
_CANNOT_TELL = re.compile(r"N/A\b|(?:I )?(?:can ?not|can.t) (?:tell|be determined)\b|not stated\b", re.IGNORECASE)


def checked_pair(pair: Any) -> tuple[str, str]:
    """Return a question and its answer in words."""
    parts = [pair.get("question"), pair.get("answer")] if isinstance(pair, Mapping) else pair
    if isinstance(parts, list | tuple) and len(parts) == 2 and all(isinstance(part, str | int) for part in parts):
        question, answer = map(str, parts)
        if question.strip() and answer.strip():
            return question, answer
    raise ValueError(f"Each must have a 'question' and an 'answer' in words, unlike {pair!r:.120}.")


def ask_question(judge: Judge, prompts: Prompts, caption: str, question: str, options: Sequence[str] = ()) -> str:
    """Return the judge's answer in words; or, with options, a letter, or nothing if it cannot tell."""
    lettered = [f"{letter}. {option}" for letter, option in zip(ascii_uppercase, options, strict=False)]
    messages = prompts.fill("answer", caption=caption, question=question, options=lettered)
    return judge.ask(messages, partial(_read_letter, options) if options else _read_answer)


def _read_answer(reply: Reply) -> str:
    if not (answer := one_line(final_text(reply))):
        raise unreadable(reply, "is empty")
    if _REFUSAL.match(answer):
        raise unreadable(reply, "is a refusal")
    return answer


def _read_letter(options: Sequence[str], reply: Reply) -> str:
    answer = _OPENING.sub("", _read_answer(reply), count=1)
    if _CANNOT_TELL.match(answer):
        return ""
    found = _LETTER.fullmatch(answer)
    option = found and dict(zip(ascii_uppercase, options, strict=False)).get(found[1].upper())
    # Any other words after the letter might take it back.
    if found and option is not None and _words(found[2] or "") in ([], _words(one_line(option))):
        return found[1].upper()
    raise unreadable(reply, "is neither the letter of an option nor N/A")


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())
