"""AudioVisualScore's explanation, a line for each statement. People read it, and so does the HTML report."""

import json
import re
from typing import NamedTuple

_QUOTED = r'"(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u[0-9a-f]{4})*"'
_LINE = re.compile(
    rf"^(seen|heard|unsupported)(?: at (\d+\.\d+) s| in frame (\d+))? \(([^()\n]*)\): ({_QUOTED})(?: in ({_QUOTED}))?$",
    re.MULTILINE,
)


class Evidence(NamedTuple):
    """The verdict on one statement.

    Attributes:
        kind: ``seen``, ``heard`` or ``unsupported``.
        remark: Its support, and why that was lowered if it was.
        said: The words that support a statement which was heard.
        seconds: The moment that supports it, on the file's clock.
        frame: In place of that, the position of the frame in a video that has no times.
    """

    kind: str
    remark: str
    statement: str
    said: str = ""
    seconds: float | None = None
    frame: int | None = None

    @property
    def verdict(self) -> str:
        if self.seconds is not None:
            return f"{self.kind} at {self.seconds:.2f} s"
        return self.kind if self.frame is None else f"{self.kind} in frame {self.frame}"

    def __str__(self) -> str:
        texts = (json.dumps(text, ensure_ascii=False) for text in (self.statement, self.said) if text)
        return f"{self.verdict} ({self.remark}): {' in '.join(texts)}"


def read_evidence(explanation: str) -> list[Evidence]:
    """Return the verdicts in an explanation. Other lines are passed over."""
    return [
        Evidence(
            kind,
            remark,
            json.loads(statement),
            json.loads(said or '""'),
            float(seconds) if seconds else None,
            int(frame) if frame else None,
        )
        for kind, seconds, frame, remark, statement, said in _LINE.findall(explanation)
    ]
