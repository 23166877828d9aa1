"""What the metrics share that credit only what lies above chance: the other clips, and state that waits for them."""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, ClassVar, NamedTuple

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray
from torch import Tensor

from capmetrics_lightning.data.references import References
from capmetrics_lightning.kernels.rows import Floats, bounds_of
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.scoring.records import Records

Vectors = NDArray[np.floating[Any]]

BACKGROUND_CLIPS = 64
# With fewer other clips than these, the general background joins them.
_FEW_CLIPS = 16
# A row of the state starts with it. Those of revision 1 start with the bits of a score.
_ROW_VERSION = 2


class BackgroundClip(NamedTuple):
    """``key`` is equal for clips of the same content, and ``name`` decides which clips are chosen."""

    key: str
    name: str
    vectors: Vectors


class Background:
    """The clips that a caption is held against besides its own. Their choice does not depend on their order."""

    def __init__(self, clips: Iterable[BackgroundClip], general: Callable[[], Sequence[Vectors]]) -> None:
        by_key: dict[str, Vectors] = {}
        for clip in sorted(clips, key=lambda clip: (_rank(clip.name), clip.key)):
            if len(clip.vectors):
                by_key.setdefault(clip.key, clip.vectors)
        parts = dict(islice(by_key.items(), BACKGROUND_CLIPS + 1))
        if len(parts) <= _FEW_CLIPS:
            parts |= {f"general {number}": vectors for number, vectors in enumerate(general())}
        self._keys = np.array(list(parts))
        self._starts = bounds_of(list(map(len, parts.values())))[:-1]
        self.vectors: Vectors = np.concatenate(list(parts.values()))

    def chance(self, values: Vectors, join: np.ufunc, own_key: str, deviations: float, margin: float = 0) -> Floats:
        """Return so many deviations above the mean of the other clips, and at least ``margin`` above it.

        The last axis of ``values`` has an entry for each of ``vectors``, and ``join`` makes one of those of a clip.
        """
        others = np.flatnonzero(self._keys != own_key)[:BACKGROUND_CLIPS]
        by_clip = join.reduceat(values, self._starts, axis=-1)[..., others].astype(np.float64)
        return np.asarray(by_clip.mean(-1) + np.maximum(margin, deviations * by_clip.std(-1)))


def choose_background(names: Iterable[str]) -> list[str]:
    """Return the names that a ``Background`` of all of them would keep."""
    return sorted(set(names), key=_rank)[: BACKGROUND_CLIPS + 1]


def describe_background(names: Iterable[str]) -> str:
    """Return what the signature says of a fixed background."""
    chosen = choose_background(names)
    return f"{len(chosen)} clips {_rank(repr(chosen)).hex()}" if chosen else "general"


def _rank(name: str) -> bytes:
    return hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=8).digest()


class Stored(NamedTuple):
    """What is kept of a sample until all clips are known: anything that JSON holds, and arrays."""

    facts: dict[str, Any]
    arrays: Mapping[str, Vectors]

    def row(self) -> Tensor:
        arrays = {name: np.ascontiguousarray(array, np.float32) for name, array in self.arrays.items()}
        content = safetensors.numpy.save({**arrays, "facts": np.frombuffer(json.dumps(self.facts).encode(), np.uint8)})
        words = np.frombuffer(content + bytes(-len(content) % 8), np.int64)
        return torch.from_numpy(np.concatenate([[_ROW_VERSION, len(content)], words]))


class AboveChanceMetric(CaptionMetric):
    """Its ``measure`` gives the rows of ``Stored``. Unless a background is fixed, the scored clips are each other's."""

    revision = 2
    # A default here would hide that of a restored metric, which is built when an attribute is found missing.
    _background: Any
    _how_to_fix_background: ClassVar[str]

    @property
    def depends_on_corpus(self) -> bool:
        return self._background is None

    def with_background(
        self, references: References | None = None, videos: Any = None, *, may_be_empty: bool = False
    ) -> CaptionMetric:
        """Return a copy whose background is fixed to these clips, unless it has one already."""
        if self._background is not None:
            return self
        background, description = self._chosen_background(references, videos)
        if not (background or may_be_empty):
            raise ValueError(
                f"As a reward, {self.registry_name} must know some training clips beforehand. Without them, one text "
                f"for all clips can score as well as real captions. {self._how_to_fix_background}."
            )
        metric = self._copy_saved_as(background=background).clone()
        metric._background, metric.settings["background"] = background, description
        return metric

    @abstractmethod
    def _chosen_background(self, references: References | None, videos: Any) -> tuple[Any, str]:
        """Return the value of ``background=`` for these clips, and what the signature says of it."""

    @abstractmethod
    def _above_chance(self, records: Records, samples: list[Stored]) -> list[Sequence[float]]:
        """Return each sample's statistics, and complete its explanation in ``records``."""

    def _statistics(self, records: Records) -> Tensor:
        values, starts, _ = records.spans
        if (values[starts] != _ROW_VERSION).any():
            self._withhold(
                "Its state holds samples that an earlier release measured, without what is needed to tell chance. Call "
                "reset(), and score the captions again."
            )
        samples = []
        for start in starts.tolist():
            arrays = safetensors.numpy.load(values[start + 2 :].view(np.uint8)[: values[start + 1]].tobytes())
            samples.append(Stored(json.loads(arrays.pop("facts").tobytes()), arrays))
        return torch.tensor(self._above_chance(records, samples), dtype=torch.float64, device="cpu")
