"""Apply the rules to one caption."""

import re
from collections.abc import Iterator
from functools import cache

from capmetrics_lightning.text.tokenizers.ptb import word_lists
from capmetrics_lightning.text.tokenizers.ptb.characters import SPACES, outline
from capmetrics_lightning.text.tokenizers.ptb.lower_case import lower_case
from capmetrics_lightning.text.tokenizers.ptb.rules import compiled_rules

# Some rules look past the end of the line, so a line follows to which none of them reacts.
_NEUTRAL_NEXT_LINE = "\nx\n"
_LINE_BREAK = re.compile("[\n\r\x0b\x0c\u2028\u2029]")
_LONE_SURROGATE = re.compile(r"[\ud800-\udfff]")
# pycocoevalcap's list also has the bracket codes, but in capitals, so brackets survive.
_DELETED = frozenset((".", "?", "!", ",", ":", ";", "-", "--", "...", "'", "''", "`", "``"))


def lex(caption: str) -> str:
    """Return the caption's lower-case tokens, joined by spaces and without punctuation."""
    line = _LONE_SURROGATE.sub("\ufffd", _LINE_BREAK.sub(" ", caption))
    # A web address can end in Unicode white space, which pycocoevalcap strips at the end of the line only.
    tokens = lower_case(" ".join(filter(None, _tokens(line)))).rstrip()
    return " ".join(token for token in tokens.split(" ") if token not in _DELETED)


@cache
def _plain_word() -> re.Pattern[str]:
    """Match a word that needs no rules, with the comma or period that would be deleted and the spaces after it."""
    fused = "|".join(first + second for first, second in word_lists.FUSED_WORDS)
    may_keep_period = "|".join(
        (
            "[A-Za-z]",
            word_lists.CLOSING_ABBREVIATION,
            word_lists.ABBREVIATION,
            word_lists.ABBREVIATION_BEFORE_NUMBER,
            word_lists.ABBREVIATION_BEFORE_LIMITED,
        )
    )
    return re.compile(
        rf"(?!(?i:{fused})|(?=[A-Za-z]+\.)(?:{may_keep_period})\.)([A-Za-z]+)(?:,|\.(?! \.))?(?: [{SPACES}]*|\n)"
    )


def _tokens(line: str) -> Iterator[str]:
    text = outline(line) + _NEUTRAL_NEXT_LINE
    rules, plain_word = compiled_rules(), _plain_word()
    fails_before = [0] * len(rules)
    position = 0
    while position < len(line):
        if word := plain_word.match(text, position):
            yield word[1]
            position = word.end()
            continue
        longest = token_end = position
        winner = rules[-1]
        for index, rule in enumerate(rules):
            if position < fails_before[index]:
                continue
            if match := rule.pattern.match(text, position):
                if match.end() > longest:
                    longest, token_end, winner = match.end(), match.end(1), rule
            elif rule.dead_end and (stretch := rule.dead_end.match(text, position)):
                fails_before[index] = stretch.end()
        yield winner.respell(line[position:token_end])
        position = token_end
