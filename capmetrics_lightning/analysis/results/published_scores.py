"""From a number as a paper prints it to a score on the library's scale."""

import math
import re
from decimal import Decimal

from capmetrics_lightning.analysis.results.table import Cell
from capmetrics_lightning.analysis.terms import Notes
from capmetrics_lightning.support.warning_types import InputWarning

_NOT_REPORTED = re.compile(r"[-\u2010-\u2015\u2212]*|n/?a|nan|none|null|/", re.IGNORECASE)
# 1,234 may have a decimal comma or one between thousands.
_NUMBER = re.compile(r"(?![+-]?[1-9]\d{0,2},\d{3}\b)([+-]?\d{0,15}[.,]?\d{1,20}(?:[eE][+-]?\d\d?)?)\s*(%?)")
_BOUNDED = re.compile(r"(?:dense_|paragraph_)?(?:bleu_\d|meteor|rouge_\w|spice|soda_c|(cider_[dr]))")
_REMEDY = (
    "Published scores are read as times 100, as in 41.9 for 0.419. If this one is, pass published_scale=100. If they "
    "are not, pass published_scale=1, and write % after any that is."
)


def is_reported(text: str) -> bool:
    return not _NOT_REPORTED.fullmatch(text)


def published_cell(text: str, key: str, scale: int | None, own: float, where: str, notes: Notes) -> Cell:
    """Return the cell, if its scale is plain or was stated.

    Args:
        text: The number.
        key: The score that it is.
        scale: By what the user says that the scores were multiplied.
        own: The largest score of that key that was computed here.
        where: Names the number in messages.
        notes: Gets a note if the stated scale is in doubt.
    """
    if not (found := _NUMBER.fullmatch(text.replace("\u2212", "-"))):
        raise ValueError(f"{where} is {text!r:.80}. Write a plain number such as 41.9, or - if it is not reported.")
    printed, is_percent = Decimal(found[1].replace(",", ".")), bool(found[2])
    is_x100 = is_percent or scale != 1
    score = printed.scaleb(-2) if is_x100 else printed
    bounded = _BOUNDED.fullmatch(key)
    top = 10 if bounded and bounded[1] else 1
    if bounded and not 0 <= score <= top:
        hint = "" if is_x100 or score < 0 else " If it is times 100, write % after it or leave out published_scale=1."
        raise ValueError(f"{where} is {text}, but {key} runs from 0 to {top * (100 if is_x100 else 1)}.{hint}")
    size = abs(float(printed))
    if size and not is_percent and not (bounded and size > top):
        # The two readings are a factor of 100 apart, so the one within a factor of 10 of ours is the nearer.
        seems_x100 = size > 10 * own
        # Papers multiply shares by 100, but not counts such as a caption's length.
        if scale is None and (size <= top or own > top or not seems_x100):
            raise ValueError(f"{where} is {text}, which may not be times 100. {_REMEDY}")
        if own and seems_x100 != is_x100:
            note = f"{where} is read as {score:f}, far from the {own:.3g} that was computed here. Check its scale."
            notes[note] = InputWarning
    return Cell(float(score), math.nan, 0, is_published=True, decimals=max(0, -int(score.as_tuple().exponent)))
