"""The other clips that tell AudioVisualScore what is chance."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import interpolate

from capmetrics_lightning.data.batch import check_ids
from capmetrics_lightning.data.references import References
from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.metrics.chance import Background, Vectors, choose_background
from capmetrics_lightning.support.ids import look_up
from capmetrics_lightning.video.folder import media_in
from capmetrics_lightning.video.inputs import Video, check_video

# A statement has half its support where it lies so many standard deviations above its mean in other clips.
_PICTURE_DEVIATIONS, _SPEECH_DEVIATIONS = 2, 1
# Words that lift a statement a little in every picture must lift its bar as much.
_PICTURE_MARGIN = 3
_MOST_VECTORS = 10
_PATTERN_SIZES = (1, 1, 2, 3, 5, 8, 16, 32)


def choose_videos(videos: Any, references: References | None) -> dict[str, Any]:
    """Return the videos of a background by id. Those with references are preferred, since a folder may hold others."""
    if videos is None:
        return {}
    if isinstance(videos, Mapping):
        names = [name for name in references or () if name in videos] or check_ids(list(videos))
        return {name: look_up(videos, name) for name in choose_background(names)}
    if isinstance(videos, str | os.PathLike) and Path(videos).expanduser().is_dir():
        files = media_in(Path(videos).expanduser())
        return choose_videos({path.name if path.is_dir() else path.stem: path for path in files}, references)
    raise ValueError(f"The videos must be a folder that exists, or a mapping by id, not {videos!r:.80}.")


def thinned(vectors: Vectors) -> Vectors:
    """Return the few frames or passages that stand for a clip in the background."""
    return vectors[:: -(-len(vectors) // _MOST_VECTORS) or 1].astype(np.float32)


def chance_in_pictures(statements: Vectors, background: Background, own_key: str) -> Floats:
    """Return the match that each statement must pass, given its best ones in the other clips."""
    return background.chance(
        statements @ background.vectors.T, np.maximum, own_key, _PICTURE_DEVIATIONS, _PICTURE_MARGIN
    )


def chance_in_speech(statements: Vectors, background: Background, own_key: str) -> Floats:
    return background.chance(statements @ background.vectors.T, np.maximum, own_key, _SPEECH_DEVIATIONS)


def silences(width: int) -> list[Vectors]:
    """Return passages that match nothing. They keep one like clip among a few from deciding what is chance."""
    return [np.zeros((1, width), np.float32)] * len(_PATTERN_SIZES)


@cache
def patterns() -> list[Video]:
    """Return pictures of random colours, from plain to fine. Text that fits every photograph fits these too."""
    # This generator gives the same numbers in every version of NumPy.
    colours = np.random.RandomState(0)
    coarse = (torch.from_numpy(colours.uniform(0, 255, (1, 3, size, size))) for size in _PATTERN_SIZES)
    return [check_video(interpolate(one, (224, 224), mode="bilinear")[0].to(torch.uint8)) for one in coarse]
