"""Apply the rules to one caption."""

import re
from collections.abc import Iterator

from capmetrics_lightning.text.ptb.characters import outline
from capmetrics_lightning.text.ptb.rules import compiled_rules
from capmetrics_lightning.text.ptb.word_lists import FUSED_WORDS

# Some rules look past the end of the line, so a line follows to which none of them reacts.
_NEUTRAL_NEXT_LINE = "\nx\n"
_LINE_BREAK = re.compile("[\n\r\x0b\x0c\u2028\u2029]")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_FUSED = frozenset(first + second for first, second in FUSED_WORDS)
_LETTERS_THEN_SPACES = re.compile("([A-Za-z]+) +")
# pycocoevalcap's list also has the bracket codes, but in capitals, so brackets survive.
_DELETED = frozenset(("", ".", "?", "!", ",", ":", ";", "-", "--", "...", "'", "''", "`", "``"))


def is_plain_word(text: str) -> bool:
    """Whether the text, standing between spaces, is one token whatever the rules say of its neighbours."""
    return text.isalpha() and text.isascii() and text.lower() not in _FUSED


def lex(caption: str) -> str:
    """Return the caption's lower-case tokens, joined by spaces and without punctuation."""
    if is_plain_word(caption):
        return caption.lower()
    line = _LONE_SURROGATE.sub("\ufffd", _LINE_BREAK.sub(" ", caption))
    # A web address can end in Unicode white space, which pycocoevalcap strips at the end of the line only.
    tokens = " ".join(filter(None, _tokens(line))).lower().rstrip()
    return " ".join(token for token in tokens.split(" ") if token not in _DELETED)


def _tokens(line: str) -> Iterator[str]:
    text = outline(line) + _NEUTRAL_NEXT_LINE
    rules = compiled_rules()
    fails_before = [0] * len(rules)
    position = 0
    while position < len(line):
        word = _LETTERS_THEN_SPACES.match(text, position)
        if word and is_plain_word(word[1]):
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
