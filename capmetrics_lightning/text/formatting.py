"""Markdown, code fences and JSON around a caption. Every pattern takes linear time."""

import json
import re
from contextlib import suppress

from capmetrics_lightning.support.escaping import replace_surrogates

# A fence of any other language stays, since its name could be any words.
_FENCE = re.compile(r"```(?:(?:json|markdown|md|plaintext|text|txt)(?=[ \t]*\r?\n|\s?\{))?", re.IGNORECASE)
_RULE = re.compile(r"^ {0,3}(?:-{3,}|\*{3,}|_{3,})[ \t\r]*$", re.MULTILINE)
_LINE_MARK = re.compile(r"^[ \t]*(?:#{1,6}|[-*+•>])[ \t]+", re.MULTILINE)
_ITEM_NUMBER = re.compile(r"^[ \t]*\d{1,2}[.)][ \t]+", re.MULTILINE)
# Chinese has no spaces around the marks, so only Latin letters and digits keep "f**k" and "2*3*4" whole.
_EMPHASIS = re.compile(
    r"(?<![A-Za-z\d*])(\*{1,3})(?!\s)([^*\n]+)(?<!\s)\1(?!\*)|(?<![\w`])(_{1,2}|`)(?!\s)([^_`\n]+)(?<!\s)\3(?![\w`])"
)
_CAPTION_KEYS = ("caption", "detailed_caption", "description", "answer", "text", "summary", "response", "output")


def without_fences(text: str) -> str:
    return _FENCE.sub(" ", text).strip()


def without_markdown(text: str) -> str:
    """Drop the marks of headings, lists, quotes, rules, emphasis and code. Every word and line break stays."""
    text = _LINE_MARK.sub("", _RULE.sub("", text))
    # Emphasis may hold another.
    text = _EMPHASIS.sub(r"\2\4", _EMPHASIS.sub(r"\2\4", text))
    unnumbered, items = _ITEM_NUMBER.subn("", text)
    # One number alone is no list.
    return (unnumbered if items > 1 else text).strip()


def caption_in_json(text: str) -> str:
    """Return the caption of a JSON object that is the text or stands in its first fence, and else the text."""
    fenced = _FENCE.split(text, 2)
    fields = _fields(fenced[1] if len(fenced) > 1 else text)
    texts = {key.lower(): value for key, value in fields if isinstance(value, str)}
    # Beside other fields, "text" may be what is written on the screen.
    only = next(iter(texts.values())) if len(fields) == len(texts) == 1 else text
    return next((texts[key] for key in _CAPTION_KEYS if key in texts and key != "text"), only)


def without_json(text: str) -> str:
    """Return the caption of a JSON object that is the whole text and holds nothing else, and else the text."""
    match _fields(text):
        case [(key, str(caption))] if key.lower() in _CAPTION_KEYS:
            return caption
    return text


def _fields(text: str) -> list[tuple[str, object]]:
    """Return the pairs of an object, with repeated keys. A limit on tokens may have cut off its end."""
    for ending in ("", "}", '"}') if text.lstrip().startswith("{") else ():
        with suppress(ValueError, RecursionError):
            pairs = json.loads(text + ending, object_pairs_hook=tuple, strict=False)
            # The cut may have fallen between the two escapes of an emoji.
            return [(key, replace_surrogates(value) if isinstance(value, str) else value) for key, value in pairs]
    return []
