"""The arithmetic of VisualFidelity. ``recipes/fit_visual_fidelity.py`` finds its weights."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.metrics.semantic.fidelity_parts import FILLERS
from capmetrics_lightning.metrics.semantic.fidelity_reading import Comparison
from capmetrics_lightning.support.array_file import load_arrays, save_arrays
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.text.parsing.claims.reading import Claim

WEIGHTS_FILE = Path(__file__).with_name("visual_fidelity.safetensors")

_KIND, _VERSION = "visual-fidelity", 1
# SigLIP's cosine from which a thing counts as seen.
_SEEN = 0.045
# Each takes a pass of the model the first time that it is named.
_MOST_DETAILS = 8


class Signs(NamedTuple):
    """What is measured of one caption.

    Attributes:
        of_references: The features that ``reference_signs`` gives; None without references.
        references: How many there are.
        cosine: SigLIP's, with the mean of the frames, less what either side gets with anything.
        seen: The share of its things and colours that no reference has and that a frame shows.
        vagueness: How far it says too little, as far as it is about the right thing.
    """

    of_references: Floats | None
    references: int
    cosine: float
    seen: float
    vagueness: float
    fluency: float


class Weights(NamedTuple):
    """References and frames each estimate the log-odds of a person's rating, and the two are averaged.

    Attributes:
        references: The weight of each of ``reference_signs``.
        frames: The weight of the cosine, and a constant.
        share: That of the frames in the average: with very many references, and with one.
        others: The weights of ``seen`` and ``vagueness``.
        means: Those of many videos' unit vectors, and of many captions'.
    """

    references: Floats
    frames: Floats
    share: Floats
    others: Floats
    means: Floats

    @classmethod
    def load(cls, path: PathLike = WEIGHTS_FILE) -> "Weights":
        arrays, _ = load_arrays(path, kind=_KIND, version=_VERSION)
        return cls(**{name: array.astype(np.float64) for name, array in arrays.items()})

    def save(self, path: PathLike) -> None:
        arrays = {name: np.asarray(array, np.float32) for name, array in self._asdict().items()}
        save_arrays(path, arrays, kind=_KIND, version=_VERSION, settings={})

    def scores(self, signs: Signs) -> tuple[float, float]:
        """Return the score, and what the frames alone would give."""
        odds = by_frames = float(self.frames @ (signs.cosine, 1))
        if signs.of_references is not None:
            many, one = self.share
            share = many + (one - many) / signs.references
            odds = share * by_frames + (1 - share) * float(self.references @ signs.of_references)
            odds += float(self.others @ (signs.seen, signs.vagueness))
        return float(expit(odds)) * signs.fluency, float(expit(by_frames))


def reference_signs(comparison: Comparison) -> Floats:
    """Entailment and contradictions count only as far as a caption is about the right thing.

    People give a caption of another scene the lowest rating, whatever the classifier makes of it.
    """
    parts = comparison.parts
    truth = parts.entailment * parts.similarity, math.log(max(parts.consistency, 1e-3)) * parts.similarity
    return np.array([parts.similarity, comparison.precision, parts.recall, *truth, 1 / comparison.references, 1])


def cosine_above_chance(caption: Floats, frames: Floats, means: Floats | None) -> float:
    """Take half the mean from each side, as Zhou et al. (2023) do: some pictures and texts fit anything a little.

    Nearly all honest captions are unlike the mean video. One that is like it loses all that it gains by that.
    """
    video = frames.mean(0)
    video = video / max(np.linalg.norm(video), 1e-12)
    if means is None:
        return float(caption @ video)
    any_video, any_caption = means
    return float((caption - any_caption / 2) @ (video - any_video / 2) - max(caption @ any_video, 0) / 2)


def vagueness(comparison: Comparison) -> float:
    """People do not mind a caption that is a little short, so only a nearly empty one loses much."""
    return (1 - comparison.fullness) ** 3 * comparison.parts.similarity


def details_to_check(claims: list[Claim]) -> dict[Claim, tuple[str, ...]]:
    """Return the claims that a frame can show, each with its phrase, and for a colour with that of the bare thing."""
    found: dict[Claim, tuple[str, ...]] = {}
    for claim in claims:
        if is_visible(claim) and len(found) < _MOST_DETAILS:
            phrases = [f"{claim.predicate} {claim.subject}"] * (claim.kind == "color") + [claim.subject]
            found[claim] = tuple(f"a photo of a {phrase}" for phrase in phrases)
    return found


def is_visible(claim: Claim) -> bool:
    """SigLIP knows things and colours. It does not count, and one frame hardly shows an action."""
    is_named = claim.subject.replace(" ", "").isalpha() and claim.subject not in FILLERS
    return claim.kind in ("thing", "color") and is_named and not claim.denied


def frame_that_shows(phrases: Floats, frames: Floats) -> int | None:
    """A blue bus is much like "a red bus", so a colour must also fit better than the thing without it."""
    cosines = phrases @ frames.T
    best = int(cosines[0].argmax())
    return best if cosines[0, best] >= max(_SEEN, cosines[:, best].max()) else None
