"""Several references that were joined into one text."""

import re
from collections.abc import Callable, Mapping, Sequence

from capmetrics_lightning.data.formats.fields import plain_name
from capmetrics_lightning.data.formats.serialised import looks_serialised
from capmetrics_lightning.data.timed_text.finding import find_events
from capmetrics_lightning.support.warning_types import InputWarning, warn

# The bars of a token such as <|im_end|> join nothing.
_MARKS = re.compile(r"&&|(?<![<|])\|+(?![>|])")
_MARKDOWN_TABLE = re.compile(r"\|\s*:?-{3}")
_TIGHT_SEMICOLON = re.compile(r"(?<!&amp)(?<!&quot)(?<!&apos)(?<!&#\d\d);(?=[!-~])")
_SEMICOLON = re.compile(r"; ")
_LINE_END = re.compile(r"\n")
_SENTENCE_END = re.compile(r"[.!?]\s+\w|[。！？]\w")
# "sentences" may be those of one paragraph, and "labels" is one text in the output of trainers.
_PLURAL = re.compile(r"(references|refs|captions|caps|descriptions|gts|groundtruths)$")
_SAMPLE = 200


def split_joined(texts: Sequence[str], field: str, source: str) -> list[list[str]] | None:
    """Return the references within each text of a field, or None if each text is one."""
    separator = _separator(texts, bool(_PLURAL.search(plain_name(field))))
    if separator is None:
        if _most(texts, lambda text: _are_sentences(text, _LINE_END)):
            warn(
                InputWarning,
                f"{source}: Most references have a sentence a line, such as {texts[0]!r:.80}, and each is read as one "
                "paragraph. If each line is a reference, name the field 'references', or give them as a list.",
            )
        return None
    parts = [_parts(text, separator) for text in texts]
    joined = [text for text, found in zip(texts, parts, strict=True) if len(found) > 1]
    warn(
        InputWarning,
        f"{source}: {len(joined)} texts hold several references and were split, such as {joined[0]!r:.80}. A text "
        "within a list is never split.",
    )
    return parts


def references_in_lines(files: Mapping[str, str]) -> list[list[str]]:
    """Return the references in each clip's own file: a line each, unless blank lines set paragraphs apart."""
    several = {name: text for name, text in files.items() if len(_parts(text, _LINE_END)) > 1 and _is_prose(text)}
    texts = list(several.values())
    if _most(texts, lambda text: "\n\n" not in text and _are_sentences(text, _LINE_END) and not _is_wrapped(text)):
        return [_parts(text, _LINE_END) if name in several else [text] for name, text in files.items()]
    if several and not _most(texts, lambda text: "\n\n" in text and not _are_sentences(text, _LINE_END)):
        raise ValueError(
            f"The lines of {next(iter(several))} may be several references, or one text. Write a JSON file with a list "
            "of references for each id."
        )
    return [[text] for text in files.values()]


def _is_prose(text: str) -> bool:
    return not (looks_serialised(text) or find_events(text).stretches)


def _is_wrapped(text: str) -> bool:
    """Tell lines that break off within a sentence, in a text that has capitals and full stops."""
    return text[0].isupper() and text[-1] in ".!?" and _most(text.split("\n")[1:], lambda line: line[:1].islower())


def warn_if_joined(texts: Sequence[str], source: str) -> None:
    """For what is never split: a model may have written the marks, and a list has set its captions apart already."""
    if _separator(texts, is_plural=False):
        warn(
            InputWarning,
            f"{source}: Most captions look like several joined together, such as {texts[0]!r:.80}, and each is read "
            "as one. If they are several, give each a row or an item of its own.",
        )


def _separator(texts: Sequence[str], is_plural: bool) -> re.Pattern[str] | None:
    def has_marks(text: str) -> bool:
        return len(_parts(text, _MARKS)) > 1

    if any(map(has_marks, texts)) if is_plural else _most(texts, has_marks):
        return _MARKS
    if _most(texts, lambda text: _are_sentences(text, _TIGHT_SEMICOLON)):
        return _TIGHT_SEMICOLON
    if not is_plural:
        return None
    if _most(texts, _has_a_reference_a_line):
        return _LINE_END
    return _SEMICOLON if _most(texts, lambda text: _are_sentences(text, _SEMICOLON)) else None


def _has_a_reference_a_line(text: str) -> bool:
    """Blank lines set apart the paragraphs of one description, unless each is just a sentence."""
    return _are_sentences(text, _LINE_END) if "\n\n" in text else len(_parts(text, _LINE_END)) > 1


def _parts(text: str, separator: re.Pattern[str]) -> list[str]:
    parts = [part.strip() for part in separator.split(text) if part.strip()]
    return parts if parts and not _MARKDOWN_TABLE.search(text) else [text]


def _are_sentences(text: str, separator: re.Pattern[str]) -> bool:
    parts = _parts(text, separator)
    return len(parts) > 1 and not _most(parts, lambda part: bool(_SENTENCE_END.search(part)))


def _most(texts: Sequence[str], test: Callable[[str], bool]) -> bool:
    sample = texts[:: len(texts) // _SAMPLE + 1]
    return sum(map(test, sample)) > len(sample) / 2
