"""Reading ``--set METRIC.OPTION=VALUE``."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from inspect import Parameter
from typing import Any

from capmetrics_lightning.cli.terminal import errors_in_flags
from capmetrics_lightning.data.references import References
from capmetrics_lightning.scoring.names import usual_name

_WORDS = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **dict.fromkeys(("none", "null")),
}
_KEY = re.compile(r"api[-_]?key(?![-_]?env)", re.IGNORECASE)


def parts_of_assignment(assignment: str) -> tuple[str, str, str]:
    """Return the owner, the option and the value. No error quotes a value, since a mistyped one may hold a key."""
    if _KEY.search(assignment):
        raise ValueError("Other users can read a command line. Use --set judge.api_key_env=VARIABLE for the key.")
    target, equals, text = assignment.partition("=")
    owner, dot, option = target.rpartition(".")
    if not (equals and dot and option):
        raise ValueError(f"--set takes METRIC.OPTION=VALUE, such as cider_d.sigma=6, not {_quoted(assignment)}.")
    return usual_name(owner), option, text


def split_assignments(assignments: Sequence[str], owners: Sequence[str]) -> dict[str, dict[str, str]]:
    """Return the options of each owner, which is a metric's name or that of the encoders, as they were typed."""
    texts: dict[str, dict[str, str]] = {owner: {} for owner in owners}
    for owner, option, text in map(parts_of_assignment, assignments):
        if owner not in texts:
            raise ValueError(f"--set names {_quoted(owner)}, which is not among the metrics: {', '.join(owners)}.")
        texts[owner][option] = text
    return texts


def read_options(
    owner: str, texts: Mapping[str, str], known: Mapping[str, Parameter], encoding: str | None = None
) -> dict[str, Any]:
    """Read each option as its parameter's annotation says. ``encoding`` is that of all files that they name."""
    options: dict[str, Any] = {"encoding": encoding} if encoding and "encoding" in known else {}
    for option, text in texts.items():
        if option not in known:
            raise ValueError(f"{owner} has no option {_quoted(option)}. Its options are: {', '.join(known)}.")
        kind = known[option].annotation
        # "none" is the name of a tokenizer.
        options[option] = value = text if option == "tokenizer" or _is(kind, str) else _value(text, encoding)
        # Any other word would count as true.
        if _is(kind, bool) and not isinstance(value, bool):
            raise ValueError(f"{owner}.{option} must be true or false, not {_quoted(text)}.")
        if kind == Collection[str] | None and value is None:
            raise ValueError(f"{owner}.{option}=none would mean the usual list. For an empty one, write [].")
    return options


def _quoted(text: str) -> str:
    """Quote as much of the text as looks like the name of a metric or an option."""
    name = re.match(r"(?:[a-z_.]{1,30}[0-9]{0,4}(?![\w-]))?", text)
    shown = name[0] if name else ""
    return repr(text if shown == text else f"{shown}...")


def _is(annotation: Any, kind: type) -> bool:
    return annotation in (kind, kind | None, kind.__name__, f"{kind.__name__} | None")


def _value(text: str, encoding: str | None) -> Any:
    if text.startswith("@"):
        path, _, split = text[1:].partition("#")
        with errors_in_flags({"with split=": "with @FILE#SPLIT"}):
            return References.load(path, split.split(",") if split else None, encoding=encoding)
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    with suppress(ValueError):
        return json.loads(text)
    return text
