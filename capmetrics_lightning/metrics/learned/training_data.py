"""The arguments of ``fit``, checked and in one form."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.data.references import ClipReferences, References, as_references, clip_references
from capmetrics_lightning.support.ids import by_clip_id, some
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.warning_types import InputWarning, warn

Captions = Mapping[Any, str | Sequence[str]] | PathLike
MachineCaptions = Captions | Sequence[Captions]


@dataclass(frozen=True)
class TrainingData:
    """Two or more clips in the order of their ids.

    Attributes:
        references: The human captions of each clip, none of them blank.
        machine_captions: Those of each clip, which may have none.
        videos: A folder or a mapping in which the ids are looked up, or None.
    """

    ids: list[str]
    references: list[ClipReferences]
    machine_captions: list[tuple[str, ...]]
    videos: Any = None

    def __len__(self) -> int:
        return len(self.ids)

    def select(self, positions: Sequence[int]) -> "TrainingData":
        """Return the clips at these positions."""
        return TrainingData(
            [self.ids[position] for position in positions],
            [self.references[position] for position in positions],
            [self.machine_captions[position] for position in positions],
            self.videos,
        )

    def hold_out(self, share: float, rng: Random) -> tuple["TrainingData", "TrainingData"]:
        """Return the clips to learn from and those set aside, at least one of each."""
        order = rng.sample(range(len(self)), len(self))
        count = min(max(1, round(share * len(self))), len(self) - 1)
        return self.select(sorted(order[count:])), self.select(sorted(order[:count]))

    def as_batch(self) -> Batch:
        """Return the clips with their first references for captions."""
        return Batch([clip[0] for clip in self.references], self.ids, self.references, self.videos)


def check_training_data(
    references: Mapping[Any, Sequence[str]] | PathLike, machine_captions: MachineCaptions | None, videos: Any
) -> TrainingData:
    """Return the data, or raise an error that names the first bad clip."""
    clips = as_references(references)
    if len(clips) < 2:
        raise ValueError(f"Fitting needs the references of at least 2 clips, and got {len(clips)}. Pass a data set.")
    if blank := [name for name in clips if not all(map(str.strip, clips[name]))]:
        raise ValueError(f"{len(blank)} clips have blank references to learn from: {some(blank)}. Remove those.")
    if videos is not None:
        if not isinstance(videos, Mapping | str | os.PathLike):
            raise TypeError(f"videos must be a folder or a mapping by id to fit on, not {type(videos).__name__}.")
        videos = clips.locate_videos(videos)
    ids = sorted(clips)
    machine = {} if machine_captions is None else _machine_captions(machine_captions, clips)
    return TrainingData(ids, [clips[name] for name in ids], [tuple(machine.get(name, ())) for name in ids], videos)


def _machine_captions(given: MachineCaptions, clips: References) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for system in given if isinstance(given, list | tuple) else [given]:
        # The reader of references takes every layout of predictions too, and keeps several captions of one clip.
        read: Any = References.load(system) if isinstance(system, str | os.PathLike) else system
        if not isinstance(read, Mapping):
            raise TypeError(
                "machine_captions must be a mapping from clip id to one or more captions, a file, or a list of those "
                f"with one for each system, not {system!r:.80}."
            )
        for name, value in by_clip_id(read, "machine captions").items():
            captions = [value] if isinstance(value, str) else value
            found.setdefault(name, []).extend(clip_references(captions, f"clip {name!r} in machine_captions"))
    unknown = [name for name in found if name not in clips]
    if len(unknown) == len(found):
        raise ValueError(
            f"No machine caption belongs to a clip of the references. Their ids are such as {some(unknown, 3)}, and "
            f"the references' such as {some(list(clips), 3)}. Check that they are spelled alike and of the same split."
        )
    if unknown:
        warn(
            InputWarning,
            f"The machine captions of {len(unknown)} clips without references are left out: {some(unknown)}.",
        )
    return found
