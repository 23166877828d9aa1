"""What a metric finds right and wrong in a caption, as records."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from capmetrics_lightning.scoring.display import data_frame

ERROR_VERDICTS = ("contradicted", "unsupported", "missed")
_VERDICTS = ("supported", *ERROR_VERDICTS, "broken")
_NUMBERS: dict[str, Any] = {"position": int, "support": float, "seconds": float, "frame": int}
KINDS = (
    *("object", "action", "colour", "count", "attribute", "role"),
    *("order", "camera", "speculation", "repetition", "other"),
)

# By verdict, the kinds of error that a metric looks for. Of any other, it cannot say that there are none.
FindingKinds = Mapping[str, Sequence[str]]


class Finding(NamedTuple):
    """One verdict on a caption. A statement with errors of several kinds has a finding for each.

    Attributes:
        verdict: ``supported``, ``contradicted``, ``unsupported``, ``missed``, or ``broken`` for bad grammar.
        kind: Of an error: ``object``, ``action``, ``colour``, ``count``, ``attribute``, ``role``, ``order``,
            ``camera``, ``speculation``, ``repetition`` or ``other``. A claim that only follows from another error has
            none, and is not counted.
        text: What the caption says; or, if it is missed, what the references say.
        evidence: What bears it out, is against it or comes nearest to it.
        words: Those of the text that the other side lacks, in their base forms.
        note: The metric's finer verdict, such as ``doubted``, ``generic`` or ``in part``.
        position: The number of the statement in its caption or in the references, where a metric cuts them up.
        support: From 0 to 1, where a metric gives a number.
        seconds: The moment that supports it, on the file's clock.
        frame: In place of that, the position of the frame in a video that has no times.
        id: The clip. A report fills it in, like the name of the ``metric``.
    """

    verdict: str
    kind: str
    text: str
    evidence: str = ""
    words: tuple[str, ...] = ()
    note: str = ""
    position: int | None = None
    support: float | None = None
    seconds: float | None = None
    frame: int | None = None
    id: str = ""
    metric: str = ""

    @property
    def moment(self) -> str:
        """Where in the video it is supported, in words; or nothing."""
        if self.seconds is not None:
            return f"at {self.seconds:.2f} s"
        return "" if self.frame is None else f"in frame {self.frame}"


class Findings(list[Finding]):
    """A list of ``Finding``, by metric and clip."""

    def to_pandas(self) -> Any:
        """Return a ``DataFrame`` with a row for each finding."""
        columns = ["id", "metric", *Finding._fields[:-2]]
        return data_frame([one._asdict() for one in self], range(len(self))).reindex(columns=columns)

    def by_clip(self, metric: str) -> dict[str, list[Finding]]:
        """Return those of one metric, by id."""
        clips: dict[str, list[Finding]] = {}
        for one in self:
            if one.metric == metric:
                clips.setdefault(one.id, []).append(one)
        return clips


def checked_finding(one: Any, metric: str) -> Finding:
    """Return a metric's finding with built-in values, which can be synced and saved."""
    if not isinstance(one, Finding) or isinstance(one.words, str):
        raise TypeError(f"{metric}.measure must give a list of Finding, with a list as words, not {one!r:.120}.")
    if one.verdict not in _VERDICTS or one.kind not in ("", *KINDS):
        raise ValueError(f"{metric}.measure gave {one!r:.120}. The verdicts are {_VERDICTS}, and the kinds {KINDS}.")
    numbers = {name: kind(value) for name, kind in _NUMBERS.items() if (value := getattr(one, name)) is not None}
    return one._replace(text=str(one.text), evidence=str(one.evidence), words=tuple(map(str, one.words)), **numbers)


def reported_findings(
    metric: str, ids: Sequence[str], samples: Sequence[Sequence[Finding] | None], kinds: FindingKinds
) -> dict[str, Any]:
    """Return a report's findings and their kinds. Those of only some of the samples would be counted as all."""
    if None in samples:
        return {}
    pairs = zip(ids, samples, strict=True)
    found = Findings(one._replace(id=clip, metric=metric) for clip, own in pairs for one in own or ())
    listed = {verdict: list(own) for verdict, own in kinds.items()}
    return {"findings": found, "finding_kinds": {metric: listed} if listed else {}}


def to_plain(findings: Iterable[Finding]) -> list[dict[str, Any]]:
    """Return what JSON and pickles hold: the fields that are set."""
    return [{name: value for name, value in one._asdict().items() if value not in ("", (), None)} for one in findings]


def from_plain(stored: Iterable[Mapping[str, Any]]) -> Findings:
    return Findings(Finding(**{"kind": "", "text": "", **one, "words": tuple(one.get("words", ()))}) for one in stored)
