"""UMIC."""

import copy
from collections.abc import Iterator, Mapping
from random import Random
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.data.feature_table import FeatureChoice
from capmetrics_lightning.encoders.joint.encoder import JointEncoder
from capmetrics_lightning.metrics.learned.base import LearnedMetric, needs_fitting
from capmetrics_lightning.metrics.learned.training import Schedule, TrainingTask, shuffled_batches
from capmetrics_lightning.metrics.learned.training_data import TrainingData
from capmetrics_lightning.metrics.learned.umic_examples import Contrasts, Negatives, ranking_loss
from capmetrics_lightning.metrics.stand_ins import name_with_stand_ins
from capmetrics_lightning.metrics.visual.joint_input import VILT, JointChoice, ModelInput, TableInput, joint_input
from capmetrics_lightning.metrics.visual.video_input import NumFrames
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.requirements import EncoderOption
from capmetrics_lightning.support.options import true_or_false
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.text.parsing.scene_graphs.pipeline import DEFAULT_MODEL
from capmetrics_lightning.video.inputs import check_videos

_HEAD = "head"


class UMIC(LearnedMetric):
    """UMIC (Lee et al., 2021): ``sigmoid(w · p + b)`` of the pooled vector of a caption read with its image.

    It needs no references, and lies between 0 and 1. The corpus score is the mean. ``fit`` fine-tunes a copy of the
    whole model, from its image-text matching head on, to score human captions 0.2 above their corruptions. That needs
    spaCy's ``en_core_web_sm``. The authors' UNITER is not in transformers, so ViLT stands in: the key is
    ``umic_vilt_retrained``, and its scores cannot be compared with published ones.

    Args:
        model: A ``JointEncoder``, or anything that it takes as its model.
        weights: A file that ``save`` or ``capmetrics fit umic`` wrote, from the same model.
        matching_head: Score with the model as it is, without UMIC's fine-tuning, as ``umic_vilt_matching_head``.
        features: Instead of a model and videos, each caption's pooled vector ``[D]``, named by the clip's id, a tab,
            and the caption, and under the name ``"head"`` the ``D + 1`` numbers w and b.
        backbone: What the features or a model of your own are, for the key; ``"custom"`` by default. With ``"umic"``
            you vouch that they are the authors' fine-tuned UNITER, and the key is ``umic``.
        num_frames: ``"middle"``, or the mean score of this many frames at even distances; None for all.
        skip_unreadable: Leave out and count samples whose video cannot be read, instead of raising ``VideoError``.
        name: Replaces the key.

    Example:
        >>> UMIC().fit("train.json", videos="images").score(["a man mops"], videos=["gym.jpg"])  # doctest: +SKIP
    """

    registry_name = "umic"
    requirements = needs_fitting("umic", DEFAULT_MODEL)
    encoder_options: ClassVar = {"model": EncoderOption(JointEncoder, unless=("features",))}
    needs_references = False
    needs_videos = True
    schedule = Schedule(epochs=1, batch_size=32, learning_rate=1e-5)
    # The checksum tells a model, wherever it lies.
    free_settings = ("frames", "model")

    def __init__(
        self,
        model: JointChoice = None,
        *,
        weights: PathLike | None = None,
        matching_head: bool = False,
        features: FeatureChoice | None = None,
        backbone: str | None = None,
        num_frames: NumFrames = "middle",
        skip_unreadable: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        true_or_false("matching_head", matching_head)
        is_original = backbone == "umic"
        brings_head = is_original or features is not None
        if (weights is not None) + matching_head + brings_head > 1:
            raise ValueError("UMIC's head comes from one of weights, matching_head, and features or backbone='umic'.")
        source = joint_input(model, features, backbone, num_frames, skip_unreadable)
        self._source, self.encoder, self.sampling = source, source.encoder, source.sampling
        self._is_ready_made = matching_head or brings_head
        stand_ins = [] if is_original else [source.backbone]
        if not brings_head:
            stand_ins.append("matching_head" if matching_head else "retrained")
        if isinstance(source, TableInput):
            _given_head(source)
        else:
            _check_members(source.encoder)
            if not self._is_ready_made and source.encoder.precision != "float32":
                raise ValueError("A fine-tuned UMIC is a model of its own, and runs in float32. Leave out precision=.")
        super().__init__(
            weights=weights,
            options={
                "model": source.encoder and source.encoder.location,
                "backbone": backbone,
                "num_frames": num_frames,
            },
            settings={**source.settings, "matching_head": matching_head},
            identity=source.identity,
            name=name_with_stand_ins(name, self.registry_name, stand_ins),
            **kwargs,
        )
        self.needs_videos = features is None
        self.english_only = source.backbone == VILT

    def _build(self, layout: Mapping[str, Any]) -> nn.Module:
        assert self.encoder is not None
        # Other metrics share the encoder's model, which must stay as it is.
        network: nn.Module = copy.deepcopy(self.encoder.model)
        return network.cpu().requires_grad_(True)

    def _check_sources(self, machine_captions: Any, videos: Any) -> None:
        if self._is_ready_made:
            raise ValueError(
                "This UMIC uses a ready-made head and cannot be fitted. "
                "Leave out matching_head, features and backbone='umic'."
            )
        super()._check_sources(machine_captions, videos)

    def _training_task(self, data: TrainingData, rng: Random) -> TrainingTask:
        source = self._source
        assert isinstance(source, ModelInput)
        videos = check_videos(data.videos, data.ids, len(data))
        # Every video is read before the long work starts. Their pixels may not fit in memory, so none is held here.
        readable: list[int] = []
        for part in source.images.parts(videos, data.ids, len(data), self.device, "UMIC"):
            readable += part
            clip, frames = next(iter(part.items()))
            with source.encoder.shared.running_on(self.device) as model:
                source.encoder.check_that_it_sees(model.pooled, data.references[clip][0], frames[0])
        negatives = Negatives(data.references, rng)
        positives = [(clip, caption) for clip in sorted(readable) for caption in data.references[clip]]

        def batches(size: int) -> Iterator[Contrasts]:
            for chosen in shuffled_batches(len(positives), size, rng):
                drawn = [(*positives[position], negatives.draw(*positives[position])) for position in chosen]
                if usable := [(clip, right, wrong) for clip, right, wrong in drawn if wrong is not None]:
                    clips, right, wrong = map(list, zip(*usable, strict=True))
                    frames: list[Any] = source.encoder.encode_videos(
                        [videos[clip] for clip in clips], source.sampling, self.device, keep_errors=False
                    )
                    yield Contrasts(right, wrong, list(map(rng.choice, frames)))

        return TrainingTask(batches, ranking_loss)

    def _check_ready(self) -> None:
        if self._is_ready_made:
            return
        try:
            self._require_fitted()
        except ValueError as error:
            raise ValueError(f"{error} For the model's score without fine-tuning, pass matching_head=True.") from None

    def measure(self, batch: Batch) -> Measured:
        if isinstance(self._source, ModelInput):
            return self._source.measure(self, batch, self._score_frames)
        head, logits = _given_head(self._source), []
        for clip, caption in zip(self._source.ids(batch), batch.captions, strict=True):
            pooled = self._source.get(clip, caption, axes=1).double()
            if len(pooled) != len(head) - 1:
                raise ValueError(
                    f"The features of clip {clip!r} have {len(pooled)} dimensions, so the entry {_HEAD!r} must hold "
                    f"that many weights and then the bias. It has {len(head)} numbers."
                )
            logits.append(pooled @ head[:-1] + head[-1])
        return Measured(torch.stack(logits).sigmoid()[:, None])

    def _score_frames(self, batch: Batch, frames: list[Tensor]) -> Measured:
        encoder = self.encoder
        assert encoder is not None
        if self._is_ready_made:
            with encoder.shared.running_on(self.device) as model:
                logits = encoder.match_logits(model, batch.captions, frames)
        else:
            with self._network() as network:
                logits = encoder.match_logits(network, batch.captions, frames)
        return Measured(logits.sigmoid()[:, None], truncated=list(map(encoder.is_truncated, batch.captions)))


def _given_head(source: TableInput) -> Tensor:
    head = source.table.get(_HEAD)
    if head is None or head.ndim != 1:
        raise ValueError(f"features needs an entry {_HEAD!r}: one vector of the head's weights and then its bias.")
    return head.double()


def _check_members(encoder: JointEncoder) -> None:
    head = getattr(encoder.model, "head", None)
    if not (hasattr(encoder.model, "pooled") and isinstance(head, nn.Linear) and head.out_features == 1):
        raise ValueError(
            f"UMIC starts from an image-text matching head, and the model {encoder.shared.label} has none. "
            "Use a ViltForImageAndTextRetrieval. A model of your own needs pooled(texts, images) and, as head, a "
            "linear layer with one output."
        )
