"""Reading ``--set METRIC.OPTION=VALUE``."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from capmetrics_lightning.data.references import References

_WORDS = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **dict.fromkeys(("none", "null")),
}
_TEXT_OPTIONS = ("name", "prefix", "tokenizer", "backbone")


def read_assignments(assignments: Sequence[str], owners: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Return the options of each owner, which is a metric's name or that of the encoders."""
    options: dict[str, dict[str, Any]] = {owner: {} for owner in owners}
    for assignment in assignments:
        target, equals, text = assignment.partition("=")
        owner, _, option = target.partition(".")
        if not (equals and option):
            raise ValueError(f"--set takes METRIC.OPTION=VALUE, such as cider_d.sigma=6, not {assignment!r}.")
        if owner not in options:
            raise ValueError(f"--set names {owner!r}, which is not among the metrics: {', '.join(owners)}.")
        options[owner][option] = text if option in _TEXT_OPTIONS else _value(text)
    return options


def _value(text: str) -> Any:
    if text.startswith("@"):
        path, _, split = text[1:].partition("#")
        try:
            return References.load(path, split.split(",") if split else None)
        except ValueError as error:
            raise ValueError(str(error).replace("with split=", "with @FILE#SPLIT")) from None
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    with suppress(ValueError):
        return json.loads(text)
    return text
