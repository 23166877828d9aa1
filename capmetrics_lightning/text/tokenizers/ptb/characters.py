"""The outline of a text: the same length, with one stand-in for each class of non-ASCII characters.

The rules match outlines. That keeps their patterns small, and independent of Python's version of Unicode.
"""

from functools import cache

from capmetrics_lightning.text.tokenizers.ptb import character_table

LETTER = "é"
# Combining marks and modifiers, which are letters in a plain word but not in a compound.
MARK = "\u0301"
DIGIT = "\u0660"
SYMBOL = "§"
_NO_TOKEN = "\0"

SOFT_HYPHEN = "\xad"
SPACES = " \t\xa0\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u3000"
HYPHENS = "\u058a\u2010\u2011"
ARABIC_SEPARATORS = "\u066b\u066c"
SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
SUBSCRIPTS = "₀₁₂₃₄₅₆₇₈₉"
RAISED_AND_LOWERED_SIGNS = "⁺⁻₊₋"
# The oracle reads U+0080 to U+009F as Windows-1252, hence \x80 for the euro and \x91 to \x94 for quotes.
QUOTES = {
    **dict.fromkeys("`‘‛‹\x91", "`"),
    **dict.fromkeys("’›\x92", "'"),
    **dict.fromkeys("“«\x93", "``"),
    **dict.fromkeys("”»\x94", "''"),
    **{quote: quote for quote in "‚„‟"},
}
RESPELLED_SYMBOLS = {
    **dict.fromkeys("\x80¤₠€", "$"),
    **dict.fromkeys("–—―\x96\x97", "--"),
    **dict.fromkeys("…\x85", "..."),
    **{"£": "#", "¢": "cents", "¼": "1/4", "½": "1/2", "¾": "3/4", "⅓": "1/3", "⅔": "2/3"},
    **{"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"},
}
# Where a rule ignores case, these equal i, i, s and k.
ASCII_CASE_VARIANTS = "İıſ\u212a"

_NAMED_BY_RULES = (
    *(SOFT_HYPHEN + SPACES + HYPHENS + ARABIC_SEPARATORS + SUPERSCRIPTS + SUBSCRIPTS + RAISED_AND_LOWERED_SIGNS),
    *(ASCII_CASE_VARIANTS + "⁄、"),
    *QUOTES,
    *RESPELLED_SYMBOLS,
)


def outline(text: str) -> str:
    """Replace each non-ASCII character up to U+FFFF that no rule names by the stand-in of its class."""
    return text if text.isascii() else text.translate(_stand_ins())


@cache
def _stand_ins() -> str:
    table = [chr(code) for code in range(0x80)] + [_NO_TOKEN] * (0x10000 - 0x80)
    for stand_in, ranges in (
        (LETTER, character_table.LETTERS),
        (MARK, character_table.MARKS),
        (DIGIT, character_table.DIGITS),
        (SYMBOL, character_table.SYMBOLS),
    ):
        for span in ranges.split():
            first, _, last = span.partition("-")
            start, stop = int(first, 16), int(last or first, 16) + 1
            table[start:stop] = stand_in * (stop - start)
    for character in _NAMED_BY_RULES:
        table[ord(character)] = character
    return "".join(table)
