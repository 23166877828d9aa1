"""DetailScore's explanation, a line for each finding. People read it, and so does the HTML report."""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

_QUOTED = r'"(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u[0-9a-f]{4})*"'
_LINE = re.compile(rf"^([a-z]+): ({_QUOTED})(?:[a-z ,]+({_QUOTED}))?$", re.MULTILINE)


class Finding(NamedTuple):
    """A verdict on a statement of the caption, with the reference's that bears on it; or a remark without evidence."""

    kind: str
    statement: str
    evidence: str = ""


def write_findings(findings: Iterable[Finding]) -> str:
    lines = []
    for kind, *texts in findings:
        link = ", nearest is " if kind == "unsupported" else " by "
        lines.append(f"{kind}: {link.join(json.dumps(text, ensure_ascii=False) for text in texts if text)}")
    return "\n".join(lines)


def read_findings(explanation: str) -> list[Finding]:
    """Return what ``write_findings`` was given. Other lines are passed over."""
    return [Finding(kind, *map(json.loads, filter(None, texts))) for kind, *texts in _LINE.findall(explanation)]
