"""Users' text, made to stay text in a terminal, a spreadsheet, Markdown or LaTeX."""

import re

# Control codes, line separators, marks that reorder text, and halves of characters.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    # After the \\ that ends the row above, LaTeX would take these for its arguments.
    **{mark: f"{{{mark}}}" for mark in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def printable(text: str) -> str:
    """Spell out the characters that a terminal would act on."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def encodable(text: str) -> str:
    """Spell out halves of characters, which UTF-8 cannot hold."""
    return text.encode(errors="backslashreplace").decode()


def replace_surrogates(text: str) -> str:
    """Put a question mark for each half of a character."""
    return text.encode(errors="replace").decode()


def for_latex(text: str) -> str:
    return "".join(_LATEX.get(mark, mark) for mark in printable(text))


def for_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", printable(text))


def for_spreadsheet(text: str) -> str:
    """Put an apostrophe before what would be run as a formula."""
    shown = printable(text)
    return f"'{shown}" if re.match(r"\s*[=+\-@]", shown) else shown
