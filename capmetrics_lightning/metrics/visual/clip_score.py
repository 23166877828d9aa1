"""CLIPScore and RefCLIPScore, and their counterpart for SigLIP."""

from typing import Any, ClassVar, Literal

from torch import Tensor

from capmetrics_lightning.encoders.clip.encoder import OPENAI_VIT_B_32, CLIPEncoder
from capmetrics_lightning.encoders.precision import Precision
from capmetrics_lightning.kernels.greedy import harmonic_mean
from capmetrics_lightning.metrics.visual.base import CLIPMetric, Encoded, ModelChoice, as_encoder
from capmetrics_lightning.scoring.requirements import EncoderOption, Requirements
from capmetrics_lightning.support.options import positive_number
from capmetrics_lightning.video.sampling import Sampling

SIGLIP_BASE = "google/siglip-base-patch16-224"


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
        by_sentence: Read a text that exceeds the model's context sentence by sentence, instead of cutting it. The key
            then ends in ``_by_sentence``.
        skip_unreadable: Leave out and count samples whose video cannot be read, instead of raising ``VideoError``.
        precision: As for ``CLIPEncoder``; by default the encoder's.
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
        by_sentence: bool = False,
        skip_unreadable: bool = False,
        precision: Precision | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        sampling = ten_by_default(num_frames, fps, middle)
        weight = positive_number("weight", weight)
        super().__init__(
            encoder=as_encoder(model, precision),
            sampling=sampling,
            prefix=prefix,
            by_sentence=by_sentence,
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


class SigLIPScore(CLIPMetric):
    """The cosine of a caption and an image under SigLIP (Zhai et al., 2023) or SigLIP 2, from -1 to 1.

    It has no factor and is not clipped, since SigLIP gives most wrong captions a cosine below 0. A video is the mean
    of its frames' unit vectors. The corpus score is the mean. The options are those of ``CLIPScore``.

    Args:
        model: A SigLIP model, in any form that ``CLIPEncoder`` takes, or such an encoder.
        by_sentence: By default a text that exceeds the model's context is read sentence by sentence. False cuts it.
            True is the default with ``_by_sentence`` after the key.
        name: Replaces the key ``siglip_score``.

    Example:
        >>> SigLIPScore().score(["a man slices a potato"], videos=["potato.mp4"])  # doctest: +SKIP
    """

    registry_name = "siglip_score"
    needs_references = False
    family = "siglip"
    requirements = Requirements(extras=("clip",), models=(SIGLIP_BASE,))
    encoder_options: ClassVar = {
        "model": EncoderOption(CLIPEncoder, arguments=lambda options: {"model": options.get("model") or SIGLIP_BASE})
    }

    def __init__(
        self,
        model: ModelChoice = SIGLIP_BASE,
        *,
        num_frames: int | Literal["auto"] | None = "auto",
        fps: float | None = None,
        middle: bool = False,
        prefix: str = "",
        by_sentence: bool | None = None,
        skip_unreadable: bool = False,
        precision: Precision | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        sampling, encoder = ten_by_default(num_frames, fps, middle), as_encoder(model, precision)
        if encoder.shared.family != self.family:
            raise ValueError(
                f"{encoder.shared.label} is a CLIP model. Use CLIPScore, or a model such as {SIGLIP_BASE}."
            )
        super().__init__(
            encoder=encoder,
            sampling=sampling,
            prefix=prefix,
            by_sentence=by_sentence,
            skip_unreadable=skip_unreadable,
            name=name,
            settings={"by_sentence": False} if by_sentence is False else {},
            **kwargs,
        )

    def _values(self, encoded: Encoded) -> Tensor:
        return encoded.video_cosines(self.work_device)[:, None]


def ten_by_default(num_frames: int | Literal["auto"] | None, fps: float | None, middle: bool) -> Sampling:
    if num_frames == "auto":
        num_frames = 10 if fps is None and not middle else None
    return Sampling(num_frames=num_frames, fps=fps, middle=middle)
