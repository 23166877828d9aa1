"""The CLIP-S reward."""

from collections.abc import Mapping, Sequence
from typing import Any

from capmetrics_lightning.metrics.visual.clip_score import CLIPScore, RefCLIPScore
from capmetrics_lightning.rewards.metric_reward import MetricReward


class CLIPScoreReward(MetricReward):
    """``CLIPScore`` as a reward, or ``RefCLIPScore`` if there are references.

    It shares its model and its cached features with every metric that names the same model. The samples of a clip
    cost one encoding of its video, and none once that is cached. Call ``to`` to run the model on a GPU.

    Args:
        videos: A folder or mapping in which ids are looked up, unless each call brings its videos.
        references: The training references of each id.
        options: Those of ``CLIPScore``, such as ``model`` and ``num_frames``.
    """

    def __init__(
        self, videos: Any = None, references: Mapping[Any, Sequence[str]] | None = None, **options: Any
    ) -> None:
        super().__init__((CLIPScore if references is None else RefCLIPScore)(**options), references, videos=videos)
