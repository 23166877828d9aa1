"""Where ViLBERTScore and UMIC get the vectors of a text with its image: from a model, or from the user's table."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.data.feature_table import FeatureChoice, FeatureTable
from capmetrics_lightning.encoders.joint.encoder import JointEncoder
from capmetrics_lightning.encoders.joint.vilt import VILT_COCO
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.stand_ins import own_backbone
from capmetrics_lightning.metrics.truncation import warn_of_truncation
from capmetrics_lightning.metrics.visual.video_input import NumFrames, VideoInput, image_sampling
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.support.storage import PathLike

VILT = "vilt"

JointChoice = JointEncoder | nn.Module | PathLike | None


class ModelInput:
    """A joint model that is run on the frames of ``videos=``. ``backbone`` is its name in result keys."""

    def __init__(self, model: JointChoice, backbone: str, num_frames: NumFrames, skip_unreadable: bool) -> None:
        self.sampling = image_sampling(num_frames)
        self.encoder = model if isinstance(model, JointEncoder) else JointEncoder(VILT_COCO if model is None else model)
        self.images = VideoInput(self.encoder, self.sampling, skip_unreadable)
        self.backbone = backbone
        self.settings = {"backbone": backbone, **self.images.settings}
        self.identity = self.images.identity + self.encoder.identity

    def measure(
        self, metric: CaptionMetric, batch: Batch, score: Callable[[Batch, list[Tensor]], Measured]
    ) -> Measured:
        """Do a metric's ``measure``, as ``VideoInput.measure_frames`` does."""
        measured = self.images.measure_frames(metric, batch, score)
        warn_of_truncation(metric, measured.truncated)
        return measured


class TableInput:
    """A joint model's output, which the user computed. An entry's name is a clip's id, a tab, and a text."""

    encoder = sampling = None

    def __init__(self, features: FeatureChoice, backbone: str) -> None:
        self.backbone = backbone
        self.table = FeatureTable(features, "features")
        self.settings: dict[str, Any] = {"backbone": backbone, "features": "given"}
        self.identity = self.table.identity

    def ids(self, batch: Batch) -> list[str]:
        if batch.ids is None:
            raise ValueError("The metric's features are looked up by id, but sample 0 has none. Pass ids=.")
        return batch.ids

    def get(self, clip: str, text: str, axes: int) -> Tensor:
        name = f"{clip}\t{text}"
        found = self.table.get(name)
        if found is None:
            raise ValueError(
                f"features has no entry {name!r}. It needs one for each text with its clip, named by the clip's id, a "
                "tab, and the text exactly as it is scored."
            )
        if found.ndim != axes:
            expected = "[tokens, D]" if axes == 2 else "[D]"
            raise ValueError(f"The entry {name!r} of features has the shape {list(found.shape)}. Store {expected}.")
        return found


def joint_input(
    model: JointChoice,
    features: FeatureChoice | None,
    backbone: str | None,
    num_frames: NumFrames,
    skip_unreadable: bool,
) -> ModelInput | TableInput:
    """Make sense of the options that the two metrics share."""
    is_own = model.location is None if isinstance(model, JointEncoder) else isinstance(model, nn.Module)
    if features is None and not is_own:
        if backbone is not None:
            raise ValueError(
                "backbone names a model of your own, or the one that your features come from, and ViLT is a stand-in "
                "that is neither. Pass such a model or features, or leave backbone out."
            )
        return ModelInput(model, VILT, num_frames, skip_unreadable)
    backbone = own_backbone(backbone, default_model=VILT)
    if features is None:
        return ModelInput(model, backbone, num_frames, skip_unreadable)
    if model is not None or num_frames != "middle" or skip_unreadable:
        raise ValueError(
            "With features, no model is run and no video is read. Leave out model, num_frames and skip_unreadable."
        )
    return TableInput(features, backbone)
