"""The CLIP-S reward."""

from collections.abc import Mapping, Sequence
from typing import Any

from capmetrics_lightning.encoders.clip.encoder import OPENAI_VIT_B_32
from capmetrics_lightning.metrics.visual.base import as_encoder
from capmetrics_lightning.metrics.visual.clip_score import CLIPScore, RefCLIPScore, SigLIPScore
from capmetrics_lightning.rewards.metric_reward import MetricReward


class CLIPScoreReward(MetricReward):
    """``CLIPScore`` as a reward, or ``RefCLIPScore`` if there are references.

    With a SigLIP model and no references it is ``SigLIPScore``, since clipping at 0 would make most poor samples tie.
    A text that exceeds the model's context is always read whole, as with ``by_sentence=True``.

    It shares its model and its cached features with every metric that names the same model. The samples of a clip
    cost one encoding of its video, and none once that is cached. Call ``to`` to run the model on a GPU.

    Args:
        videos: A folder or mapping in which ids are looked up, unless each call brings its videos.
        references: The training references of each id.
        options: Those of ``CLIPScore``, such as ``model``, ``num_frames`` and ``precision``.
    """

    def __init__(
        self, videos: Any = None, references: Mapping[Any, Sequence[str]] | None = None, **options: Any
    ) -> None:
        encoder = as_encoder(options.pop("model", OPENAI_VIT_B_32), options.pop("precision", None))
        alone = SigLIPScore if encoder.shared.family == "siglip" else CLIPScore
        super().__init__((alone if references is None else RefCLIPScore)(encoder, **options), references, videos=videos)
