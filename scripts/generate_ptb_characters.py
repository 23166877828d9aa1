"""Rebuild the tokenizer's table of character classes by watching what pycocoevalcap does with each character.

Run ``python -m scripts.generate_ptb_characters`` from the repository's root. It needs Java.
"""

import textwrap
from itertools import groupby
from pathlib import Path

from tests.support.oracle_tokenizer import oracle_tokenize

TABLE = Path(__file__).parents[1] / "capmetrics_lightning/text/tokenizers/ptb/character_table.py"
HEADER = '''"""Classes of the characters from U+0080 to U+FFFF, as hexadecimal ranges. The rest give no token alone.

Written by scripts/generate_ptb_characters.py; do not edit.
"""
'''


def classify(alone: str, after_hash: str, after_number: str, after_hyphen: str) -> str | None:
    """Name a character's class from the oracle's output for ``c``, ``#c``, ``1.5c`` and ``x-c``."""
    if not alone:
        return None
    if after_hash == f"#{alone}":
        return "LETTERS" if after_hyphen == f"x-{alone}" else "MARKS"
    return "DIGITS" if after_number == f"1.5{alone}" else "SYMBOLS"


def as_ranges(codes: list[int]) -> str:
    runs = ([code for _, code in run] for _, run in groupby(enumerate(codes), key=lambda pair: pair[1] - pair[0]))
    return " ".join(f"{run[0]:x}-{run[-1]:x}" if len(run) > 1 else f"{run[0]:x}" for run in runs)


def main() -> None:
    codes = [code for code in range(0x80, 0x10000) if not 0xD800 <= code <= 0xDFFF]
    outputs = [oracle_tokenize([prefix + chr(code) for code in codes]) for prefix in ("", "#", "1.5", "x-")]
    # Case folding evens out the two lower-case forms of sigma.
    classes = [classify(*map(str.casefold, observed)) for observed in zip(*outputs, strict=True)]
    sections = [HEADER]
    for name in ("LETTERS", "MARKS", "DIGITS", "SYMBOLS"):
        members = [code for code, found in zip(codes, classes, strict=True) if found == name]
        sections.append(f'{name} = """\n{textwrap.fill(as_ranges(members), 120, break_on_hyphens=False)}\n"""\n')
        print(f"{name}: {len(members):,}")
    TABLE.write_text("\n".join(sections), encoding="utf-8")


if __name__ == "__main__":
    main()
