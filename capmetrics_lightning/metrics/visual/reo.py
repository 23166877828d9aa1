"""REO: relevance, extraness and omission."""

import hashlib
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.data.feature_table import FeatureChoice
from capmetrics_lightning.encoders.detection import DetectorChoice
from capmetrics_lightning.kernels.grounding import (
    SquaredLengths,
    euclidean,
    mahalanobis,
    relevance_extraness_omission,
    shrunk_mahalanobis,
)
from capmetrics_lightning.metrics.visual.base import ModelChoice
from capmetrics_lightning.metrics.visual.grounded import GroundedMetric, WordsChoice
from capmetrics_lightning.metrics.visual.video_input import NumFrames
from capmetrics_lightning.support.options import true_or_false
from capmetrics_lightning.support.transfer import upload


class REO(GroundedMetric):
    """REO (Jiang et al., 2019), from the published formulas: the authors released no code to compare with.

    For each region, the words that it attends to make a context vector, which is compared with a target: the region's
    own vector, or a reference's context vector. ``_relevance`` is their cosine. ``_extraness`` is the Mahalanobis
    length of the context's projection on the target, and ``_omission`` that of the target's on the context. Each is
    a mean over the regions. Despite the names, higher is better for all three. There is no total.

    By default CLIP stands in for SCAN, and the keys start with ``reo_clip``. The options that are not listed here are
    those of ``TIGEr``.

    Args:
        with_references: Take each reference as the target and average the scores, instead of the image.
        covariance: The formulas leave it open. ``"shrunk"`` is 0.9 of the covariance of one image's targets plus 0.1
            of their mean variance on the diagonal. ``"identity"`` gives Euclidean lengths. Or a matrix of your own.
        name: Replaces the start of the keys.

    Example:
        >>> reo = REO(words={"a dog": torch.tensor([[0.8, 0.6]])}, covariance="identity")
        >>> reo.score(["a dog"], videos=[torch.eye(2)])["reo_custom_relevance"]
        tensor([0.7000], dtype=torch.float64)
    """

    registry_name = "reo"
    needs_references = False
    uniform_remark = "its regions or a reference's words are all alike, as in a black frame, and have no covariance"

    def __init__(
        self,
        model: ModelChoice | None = None,
        *,
        with_references: bool = False,
        covariance: Literal["shrunk", "identity"] | Tensor | np.ndarray[Any, Any] = "shrunk",
        detector: DetectorChoice | None = None,
        features: FeatureChoice | None = None,
        words: WordsChoice | None = None,
        backbone: str | None = None,
        num_frames: NumFrames = "middle",
        by_sentence: bool = False,
        skip_unreadable: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        true_or_false("with_references", with_references)
        label, factor = _read_covariance(covariance)
        self._own_settings = {"with_references": with_references, "covariance": label}
        super().__init__(
            model=model,
            detector=detector,
            features=features,
            words=words,
            backbone=backbone,
            num_frames=num_frames,
            by_sentence=by_sentence,
            skip_unreadable=skip_unreadable,
            name=name,
            **kwargs,
        )
        self.needs_references = with_references
        self._factor = factor

    @property
    def result_keys(self) -> tuple[str, ...]:
        return tuple(f"{self.name}_{part}" for part in ("relevance", "extraness", "omission"))

    def _compare(self, regions: Tensor, candidate: Tensor, references: Tensor) -> tuple[Tensor, Tensor]:
        scores, is_uniform = [], regions.new_zeros((), dtype=torch.bool)
        for targets in references if self.needs_references else [regions]:
            if self.settings["covariance"] == "shrunk":
                lengths, are_alike = shrunk_mahalanobis(targets)
                is_uniform = is_uniform | are_alike
            else:
                lengths = self._fixed_lengths(targets)
            scores.append(relevance_extraness_omission(candidate, targets, lengths))
        return torch.stack(scores).mean(0), is_uniform

    def _fixed_lengths(self, targets: Tensor) -> SquaredLengths:
        if self._factor is None:
            return euclidean
        if len(self._factor) != targets.shape[1]:
            raise ValueError(
                f"covariance has {len(self._factor)} rows, and the regions have {targets.shape[1]} dimensions. "
                "Pass the covariance of this model's vectors."
            )
        return mahalanobis(upload(self._factor, targets.device))


def _read_covariance(covariance: Any) -> tuple[str, Tensor | None]:
    """Return what the signature says of it, and the Cholesky factor of a matrix."""
    if isinstance(covariance, str) and covariance in ("shrunk", "identity"):
        return covariance, None
    if not isinstance(covariance, Tensor | np.ndarray):
        raise ValueError(f"covariance must be 'shrunk', 'identity', or a tensor or array, not {covariance!r:.80}.")
    matrix = torch.as_tensor(covariance, device="cpu").detach().double()
    if matrix.ndim == 2 and matrix.shape[0] == matrix.shape[1] and torch.allclose(matrix, matrix.T):
        factor, failed = torch.linalg.cholesky_ex(matrix)
        if not failed and factor.isfinite().all():
            return hashlib.sha256(matrix.numpy().tobytes()).hexdigest()[:16], factor
    raise ValueError(
        f"covariance, of shape {list(matrix.shape)}, must be square, symmetric and positive definite. If it is "
        "singular, add a small multiple of the identity."
    )
