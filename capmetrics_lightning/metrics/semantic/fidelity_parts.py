"""The arithmetic of Fidelity."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from capmetrics_lightning.encoders.text.encoder import SentenceFeatures
from capmetrics_lightning.encoders.text.entailment import Inference
from capmetrics_lightning.text.parsing.claims.checking import Verdicts
from capmetrics_lightning.text.parsing.claims.statement import Statement
from capmetrics_lightning.text.parsing.claims.word_lists import EMPTY_WORDS, VAGUE_NOUNS
from capmetrics_lightning.text.parsing.claims.wording import Joint, joints

# The exponents of similarity, precision, recall and entailment. recipes/fit_fidelity.py finds them.
WEIGHTS = (0.15, 0.45, 0.25, 0.15)
# The classifier is nearly always sure, and its log-odds say more than its probabilities.
_TEMPERATURE = 4
_KEPT_AFTER_A_CONTRADICTION = 0.6
_KEPT_AFTER_A_DOUBT = 0.9
_KEPT_AFTER_A_BROKEN_JOINT = 0.8
# Unrelated texts have cosines a little below 0 too, and should not all tie.
_LOWEST_COSINE = -0.1
# Of what a reference says on average. Asking for more costs agreement with people, and makes padding pay.
_ENOUGH_SAID = 2 / 3
FILLERS = VAGUE_NOUNS | EMPTY_WORDS


class Parts(NamedTuple):
    """Each runs from 0 to 1."""

    similarity: float = 0.0
    precision: float = 0.0
    recall: float = 0.0
    entailment: float = 0.0
    consistency: float = 0.0
    fluency: float = 0.0

    def combined(self, weights: Sequence[float] = WEIGHTS) -> float:
        # In an arithmetic mean, "a man" would make up for saying nothing by being entailed.
        content = math.prod(part**weight for weight, part in zip(weights, self, strict=False))
        return _share(content * self.consistency * self.fluency)


class ReferenceVectors:
    """The vectors of one clip's references, laid out once for all captions of the clip."""

    def __init__(self, references: Sequence[SentenceFeatures]) -> None:
        self._sentences = torch.stack([reference.vector for reference in references]).double()
        self._centroid = normalize(self._sentences.sum(0), dim=0)
        words = torch.cat([reference.parts for reference in references]).double()
        self._words = normalize(words, dim=1)
        # A row for each reference that has content words.
        lengths = words.norm(dim=1).split([len(reference.parts) for reference in references])
        self._weights = torch.block_diag(*(one[None] for one in lengths if len(one)))

    def closest(self, caption: SentenceFeatures) -> int:
        return int((self._sentences @ caption.vector.double()).argmax())

    def similarity(self, caption: SentenceFeatures) -> float:
        """Return the cosine with the references' centroid, which unlike the mean cosine forgives their disagreeing."""
        return _rescaled(float(self._centroid @ caption.vector.double()))

    def precision_and_recall(self, caption: SentenceFeatures) -> tuple[float, float]:
        """Match content words by their vectors in context. A word weighs as much as its vector is long.

        Any one reference can vouch for a word of the caption. Recall is the mean over the references, so it asks most
        for what most of them say.
        """
        if not (len(caption.parts) and len(self._words)):
            return 0.0, 0.0
        own = caption.parts.double()
        cosines = normalize(own, dim=1) @ self._words.T
        return _weighted(cosines.amax(1), own.norm(dim=1)[None]), _weighted(cosines.amax(0), self._weights)


def amount_said(content_words: Sequence[str], features: SentenceFeatures) -> float:
    """Return the summed weights of a text's distinct content words, but for fillers such as "something"."""
    weights = dict(zip(content_words, features.parts.norm(dim=1).tolist(), strict=True))
    return sum(weight for word, weight in weights.items() if FILLERS.isdisjoint((word, word.removesuffix("s"))))


def fullness(caption: float, references: Sequence[float]) -> float:
    """Return the factor of precision, from the amounts said. Without it, "a man is talking" beats most captions."""
    enough = _ENOUGH_SAID * fmean(references)
    return caption / enough if caption < enough else 1.0


def entailment(inference: Inference) -> float:
    """Return the softened odds of entailment against contradiction as a share: about a half for neither."""
    entailed, contradicted = (share ** (1 / _TEMPERATURE) for share in inference[:2])
    return float(entailed / (entailed + contradicted)) if entailed else 0.0


def consistency(verdicts: Verdicts) -> float:
    # "Does not ride a horse on a beach" is two claims and one mistake.
    mistakes, doubts = (
        {(claim.subject, claim.predicate) for claim, _ in pairs} for pairs in (verdicts.contradicted, verdicts.doubted)
    )
    return _KEPT_AFTER_A_CONTRADICTION ** len(mistakes) * _KEPT_AFTER_A_DOUBT ** len(doubts - mistakes)


def broken_joints(caption: Statement, references: Sequence[Statement]) -> list[Joint]:
    """Return the suspect joints that no reference has: a data set may have a grammar of its own."""
    attested = {joint for other in references for joint in joints(other.text.split())} if caption.suspect else set()
    return [joint for joint in caption.suspect if joint not in attested]


def fluency(caption: Statement, broken: Sequence[Joint]) -> float:
    return (1 - len(caption.repeated) / len(caption.text.split())) * _KEPT_AFTER_A_BROKEN_JOINT ** len(broken)


def _weighted(cosines: Tensor, weights: Tensor) -> float:
    """Return the mean, over the rows of ``weights``, of the rescaled weighted mean of the cosines."""
    return fmean(map(_rescaled, (weights @ cosines / weights.sum(1).clamp(min=1e-12)).tolist()))


def _rescaled(cosine: float) -> float:
    return _share((cosine - _LOWEST_COSINE) / (1 - _LOWEST_COSINE))


def _share(value: float) -> float:
    return max(0.0, min(value, 1.0))
