"""Lists and objects that were written into a string, as JSON or as Python or NumPy prints them."""

import ast
import re
import warnings
from contextlib import suppress
from typing import Any

from capmetrics_lightning.data.formats.json_text import parse_documents

_START = re.compile(r"""\s*(\[[\s\[]*(u?['"]|[{\]\d-])|\{\s*(['"]|\d+:)|\(u?['"])""")
_STRING = re.compile(r"""'[^'\\\n]*(?:\\.[^'\\\n]*)*'|"[^"\\\n]*(?:\\.[^"\\\n]*)*\"""")
_NUMBERS = re.compile(r"\[[-\d.e+\s]*\]")


def looks_serialised(value: Any) -> bool:
    return isinstance(value, str) and bool(_START.match(value))


def unpacked(value: Any) -> Any:
    """Return the list or dict that a string spells out. Anything else is returned as it is."""
    if not looks_serialised(value):
        return value
    with suppress(ValueError):
        ((_, content),) = parse_documents(value)
        return content
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # NumPy prints no commas, and Python would join such strings into one.
        if re.fullmatch(r"\s*\[[\s,]*\]\s*", _STRING.sub("", value)):
            return [ast.literal_eval(string) for string in _STRING.findall(value)]
        if _NUMBERS.fullmatch(value):
            return list(map(float, value[1:-1].split()))
        tree = ast.parse(value.strip(), mode="eval")
        # Python would keep only the last value of a repeated key.
        keys = ([ast.dump(key) for key in node.keys if key] for node in ast.walk(tree) if isinstance(node, ast.Dict))
        content = ast.literal_eval(tree) if all(len(set(listed)) == len(listed) for listed in keys) else None
        if isinstance(content, list | tuple | dict):
            return list(content) if isinstance(content, tuple) else content
    return value
