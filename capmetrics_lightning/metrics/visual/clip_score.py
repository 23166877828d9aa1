"""CLIPScore and RefCLIPScore."""

from typing import Any, Literal

from torch import Tensor

from capmetrics_lightning.encoders.clip.encoder import OPENAI_VIT_B_32
from capmetrics_lightning.kernels.greedy import harmonic_mean
from capmetrics_lightning.metrics.visual.base import CLIPMetric, Encoded, ModelChoice, as_encoder
from capmetrics_lightning.support.options import positive_number
from capmetrics_lightning.video import Sampling


class CLIPScore(CLIPMetric):
    """CLIPScore (Hessel et al., 2021): ``2.5 * max(cos(image, caption), 0)``, from 0 to 2.5 and usually below 1.

    It follows jmhessel/clipscore, in float32. That is not the quantity of torchmetrics' class of this name, which is
    100 times the cosine under another model and without the prefix. The corpus score is the mean.

    The authors score images. For a video, the mean of its frames' unit vectors, or its middle frame, takes the image's
    place; that is an extension, so state the sampling with the score.

    Args:
        model: A ``CLIPEncoder``, or anything that it takes as its model. Published scores use the default.
        num_frames: How many frames to take at even distances; None for all. By default 10.
        fps: Instead, take this many frames a second.
        middle: Instead, take the middle frame alone.
        weight: The factor before the cosine.
        prefix: Goes before every caption and reference.
        skip_unreadable: Leave out and count samples whose video cannot be read, instead of raising ``VideoError``.
        name: Replaces the key ``clip_score``.

    Example:
        >>> CLIPScore().score(["a man slices a potato"], videos=["potato.mp4"])  # doctest: +SKIP
    """

    registry_name = "clip_score"
    needs_references = False

    def __init__(
        self,
        model: ModelChoice = OPENAI_VIT_B_32,
        *,
        num_frames: int | Literal["auto"] | None = "auto",
        fps: float | None = None,
        middle: bool = False,
        weight: float = 2.5,
        prefix: str = "A photo depicts ",
        skip_unreadable: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        if num_frames == "auto":
            num_frames = 10 if fps is None and not middle else None
        sampling = Sampling(num_frames=num_frames, fps=fps, middle=middle)
        weight = positive_number("weight", weight)
        super().__init__(
            encoder=as_encoder(model),
            sampling=sampling,
            prefix=prefix,
            skip_unreadable=skip_unreadable,
            name=name,
            settings={"weight": weight, "with_references": self.needs_references},
            **kwargs,
        )
        self.weight = weight

    def _values(self, encoded: Encoded) -> Tensor:
        scores = self.weight * encoded.video_cosines(self.work_device).clamp(min=0)
        if self.needs_references:
            scores = harmonic_mean(scores, encoded.best_reference_cosines(self.work_device).clamp(min=0))
        return scores[:, None]


class RefCLIPScore(CLIPScore):
    """RefCLIPScore (Hessel et al., 2021): the harmonic mean of ``CLIPScore`` and the best cosine with a reference.

    That cosine has no factor, and counts as 0 if it is negative, as in the paper. The options are those of
    ``CLIPScore``, and the key is ``ref_clip_score``.
    """

    registry_name = "ref_clip_score"
    needs_references = True
