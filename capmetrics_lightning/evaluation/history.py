"""What the evaluator remembers from pass to pass, and in checkpoints."""

import copy
import math
from dataclasses import dataclass, field
from typing import Any

_VERSION = 1
# The whole table is logged again after each pass, and is stored in each checkpoint.
_MOST_FOLLOWED_ROWS = 1000


@dataclass
class History:
    """Built-in types only, so that checkpoints load with ``weights_only=True``.

    Attributes:
        best: For each logged key, its best ``value`` and the ``epoch`` of that.
        followed_ids: For each dataloader's label, the clips that its table follows.
        followed_rows: For each dataloader's label, the rows of that table so far.
        kept_files: For each label, the paths, without their endings, of the ``best`` and the ``last`` pass's files.
        nonzero_counts: The keys of the counts of clips and errors that have been above 0.
    """

    best: dict[str, dict[str, float]] = field(default_factory=dict)
    followed_ids: dict[str, list[str]] = field(default_factory=dict)
    followed_rows: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    kept_files: dict[str, dict[str, str]] = field(default_factory=dict)
    nonzero_counts: list[str] = field(default_factory=list)

    def offer(self, key: str, value: float, epoch: float, *, higher_is_better: bool) -> bool:
        """Keep the value if it is the best so far, and tell whether it is."""
        sign = 1 if higher_is_better else -1
        is_best = math.isfinite(value) and (key not in self.best or sign * value > sign * self.best[key]["value"])
        if is_best:
            self.best[key] = {"value": value, "epoch": epoch}
        return is_best

    def keep_files(self, label: str, stem: str, *, is_best: bool) -> set[str]:
        """Note the files of the latest pass, and return those that are now neither the best nor the last."""
        before = self.kept_files.get(label, {})
        self.kept_files[label] = before | dict.fromkeys(("last", "best") if is_best else ("last",), stem)
        return set(before.values()) - set(self.kept_files[label].values())

    def follow(self, label: str, scored: list[str], how_many: int) -> list[str]:
        """Return the followed clips among those scored. They are chosen once, evenly spread over the ids."""
        known = set(scored)
        if not known.intersection(self.followed_ids.get(label, ())):
            size = min(how_many, len(scored))
            self.followed_ids[label] = [scored[number * len(scored) // size] for number in range(size)]
        return [name for name in self.followed_ids[label] if name in known]

    def add_rows(self, label: str, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Extend a table of followed clips, and return all of it."""
        self.followed_rows[label] = (self.followed_rows.get(label, []) + rows)[-_MOST_FOLLOWED_ROWS:]
        return self.followed_rows[label]

    def state_dict(self) -> dict[str, Any]:
        return {"version": _VERSION, **copy.deepcopy(vars(self))}

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> "History":
        parts = copy.deepcopy(state)
        version = parts.pop("version", None)
        if version != _VERSION:
            raise ValueError(
                f"The checkpoint holds CaptionEvaluator state of version {version!r} and this release reads version "
                f"{_VERSION}. Upgrade capmetrics_lightning."
            )
        return cls(**parts)
