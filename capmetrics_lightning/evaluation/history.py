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
    """

    best: dict[str, dict[str, float]] = field(default_factory=dict)
    followed_ids: dict[str, list[str]] = field(default_factory=dict)
    followed_rows: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    def offer(self, key: str, value: float, epoch: int, *, higher_is_better: bool) -> None:
        """Keep the value if it is the best so far."""
        sign = 1 if higher_is_better else -1
        if math.isfinite(value) and (key not in self.best or sign * value > sign * self.best[key]["value"]):
            self.best[key] = {"value": value, "epoch": epoch}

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
