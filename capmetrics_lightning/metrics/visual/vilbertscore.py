"""ViLBERTScore."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import normalize

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.data.feature_table import FeatureChoice
from capmetrics_lightning.encoders.joint.encoder import JointEncoder
from capmetrics_lightning.encoders.joint.vilt import VILT_COCO
from capmetrics_lightning.kernels.greedy import best_matches, harmonic_mean
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.stand_ins import name_with_stand_ins
from capmetrics_lightning.metrics.truncation import is_truncated
from capmetrics_lightning.metrics.visual.joint_input import VILT, JointChoice, ModelInput, TableInput, joint_input
from capmetrics_lightning.metrics.visual.video_input import NumFrames
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.requirements import EncoderOption, Requirements

# It bounds the token vectors held at once.
_SAMPLES_AT_ONCE = 32


class ViLBERTScore(CaptionMetric):
    """ViLBERTScore (Lee et al., 2020): BERTScore's matching, of tokens that were encoded together with the image.

    Each token takes its best cosine with a token of the other text, and all weigh the same. Precision, recall and F
    are each the mean over the references, and at most 1. A text without tokens scores 0. The corpus scores are means.

    The authors' ViLBERT is not in transformers, so ViLT stands in: the keys are ``vilbertscore_vilt`` for F, and that
    with ``_precision`` and ``_recall``. Its scores cannot be compared with published ones.

    Args:
        model: A ``JointEncoder``, or anything that it takes as its model.
        features: Instead of a model and videos, the token states ``[tokens, D]`` of each caption and reference, named
            by the clip's id, a tab, and the text.
        backbone: What the features or a model of your own are, for the key; ``"custom"`` by default. With
            ``"vilbert"`` you vouch that they are the authors', and the key is ``vilbertscore``.
        num_frames: ``"middle"``, or the mean score of this many frames at even distances; None for all.
        skip_unreadable: Leave out and count samples whose video cannot be read, instead of raising ``VideoError``.
        name: Replaces the start of the keys.

    Example:
        >>> ViLBERTScore().score(["a man mops"], [["a man sweeps a gym"]], videos=["gym.jpg"])  # doctest: +SKIP
    """

    registry_name = "vilbertscore"
    requirements = Requirements(extras=("clip",), models=(VILT_COCO,))
    encoder_options: ClassVar = {"model": EncoderOption(JointEncoder, unless=("features",))}
    needs_videos = True

    def __init__(
        self,
        model: JointChoice = None,
        *,
        features: FeatureChoice | None = None,
        backbone: str | None = None,
        num_frames: NumFrames = "middle",
        skip_unreadable: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        source = joint_input(model, features, backbone, num_frames, skip_unreadable)
        if source.encoder and not hasattr(source.encoder.model, "token_states"):
            raise TypeError(
                "ViLBERTScore needs a model of your own to have token_states(texts, images). For a ViLT of "
                "transformers, pass the folder that it is saved in."
            )
        name = name_with_stand_ins(name, self.registry_name, [] if source.backbone == "vilbert" else [source.backbone])
        super().__init__(name=name, settings=source.settings, identity=source.identity, **kwargs)
        self._source, self.encoder, self.sampling = source, source.encoder, source.sampling
        self.needs_videos = features is None
        self.english_only = source.backbone == VILT

    @property
    def result_keys(self) -> tuple[str, ...]:
        return self.name, f"{self.name}_precision", f"{self.name}_recall"

    def measure(self, batch: Batch) -> Measured:
        if isinstance(self._source, ModelInput):
            return self._source.measure(self, batch, self._score_frames)
        samples = zip(self._source.ids(batch), batch.captions, batch.references, strict=True)
        return Measured(torch.cat([self._score_given(self._source, *sample) for sample in samples]))

    def _score_frames(self, batch: Batch, frames: list[Tensor]) -> Measured:
        encoder = self.encoder
        assert encoder is not None
        scores, empty = [], []
        for start in range(0, len(frames), _SAMPLES_AT_ONCE):
            part = slice(start, start + _SAMPLES_AT_ONCE)
            clips = batch.references[part]
            images = [frame for frame, clip in zip(frames[part], clips, strict=True) for _ in clip]
            texts = [text for clip in clips for text in clip]
            references = iter(encoder.token_states(texts, images, self.device, lasting=True))
            captions = encoder.token_states(batch.captions[part], frames[part], self.device, lasting=False)
            scores.append(_match(captions, [[next(references) for _ in clip] for clip in clips], self.work_device))
            empty += [
                not (len(states) and text.strip()) for states, text in zip(captions, batch.captions[part], strict=True)
            ]
        samples = zip(batch.captions, batch.references, strict=True)
        truncated = [
            is_truncated(self, encoder.is_truncated(caption), map(encoder.is_truncated, clip))
            for caption, clip in samples
        ]
        return Measured(torch.cat(scores), empty=empty, truncated=truncated)

    def _score_given(self, table: TableInput, clip: str, caption: str, references: Sequence[str]) -> Tensor:
        # A table cannot hold the states of no tokens.
        states = [
            table.get(clip, text, axes=2)
            if text.strip() or table.table.get(f"{clip}\t{text}") is not None
            else torch.empty(0, 0, device="cpu")
            for text in (caption, *references)
        ]
        if len(widths := {text.shape[1] for text in states if len(text)}) > 1:
            raise ValueError(f"The features of clip {clip!r} have the widths {sorted(widths)}. Use one model for all.")
        return _match(states[:1], [states[1:]], self.work_device)


def _match(captions: list[Tensor], clips: list[list[Tensor]], device: torch.device) -> Tensor:
    """Return F, precision and recall for each caption's token states and those of its references."""
    pairs = [(caption, reference) for caption, clip in zip(captions, clips, strict=True) for reference in clip]
    whole = [number for number, pair in enumerate(pairs) if all(map(len, pair))]
    units = [(normalize(pairs[number][0].double()), normalize(pairs[number][1].double())) for number in whole]
    means = torch.zeros(len(pairs), 2, dtype=torch.float64, device=device)
    for number, sides in zip(whole, best_matches(units, device), strict=True):
        means[number] = torch.stack([side.mean() for side in sides])
    scores = torch.column_stack([harmonic_mean(*means.unbind(1)), means])
    return torch.stack([rows.mean(0) for rows in scores.split(list(map(len, clips)))])
