"""What TIGEr and REO share: the regions of an image and the words of texts in one space."""

import os
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import normalize

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.data.feature_table import FeatureChoice, FeatureTable, check_features
from capmetrics_lightning.encoders.clip.encoder import OPENAI_VIT_B_32, CLIPEncoder
from capmetrics_lightning.encoders.clip.regions import CLIPRegions
from capmetrics_lightning.encoders.detection import REGIONS, Detector, DetectorChoice, as_detector
from capmetrics_lightning.encoders.image import GivenFeatures
from capmetrics_lightning.kernels.grounding import context_vectors
from capmetrics_lightning.metrics.remarks import warn_of_unscorable
from capmetrics_lightning.metrics.stand_ins import name_with_stand_ins, own_backbone
from capmetrics_lightning.metrics.truncation import warn_of_truncation
from capmetrics_lightning.metrics.visual.base import (
    CLIP_REQUIREMENTS,
    READ_BY_SENTENCE,
    MetricWithCLIP,
    ModelChoice,
    as_encoder,
)
from capmetrics_lightning.metrics.visual.video_input import NumFrames, VideoInput, image_sampling
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.requirements import EncoderOption
from capmetrics_lightning.support.function_names import identify
from capmetrics_lightning.support.options import true_or_false
from capmetrics_lightning.support.transfer import moved

WordsChoice = FeatureChoice | Callable[[str], Any]

_SCAN = "scan"
_SCAN_SHAPE = (REGIONS, 1024)


class _GivenWords:
    """The vectors that the user has for each text, or computes for it."""

    def __init__(self, words: WordsChoice) -> None:
        self._find: Callable[[str], Any]
        if callable(words) and not isinstance(words, Mapping | os.PathLike):
            self._find, self.identity = words, identify(words)[2]
        else:
            table = FeatureTable(words, "words")
            self._find, self.identity = table.get, table.identity

    def __deepcopy__(self, memo: dict[int, Any]) -> "_GivenWords":
        return self

    def __call__(self, text: str) -> Tensor:
        found = self._find(text)
        if found is None:
            raise ValueError(f"words has nothing for {text!r:.120}. It needs every caption and reference, as written.")
        vectors = check_features(found, f"What words has for {text!r:.80}")
        if vectors.ndim != 2:
            raise ValueError(f"words has the shape {list(vectors.shape)} for {text!r:.80}. Give [words, width].")
        return vectors


class GroundedMetric(MetricWithCLIP):
    """A metric over the context vectors that SCAN's attention gives each region. ``TIGEr`` documents the options."""

    # Why a frame that is too uniform for the metric is skipped.
    uniform_remark: ClassVar[str]
    # What a subclass's own options add to the signature.
    _own_settings: Mapping[str, Any] = {}

    revision = 2
    requirements = CLIP_REQUIREMENTS
    encoder_options: ClassVar = {
        "model": EncoderOption(CLIPEncoder, unless=("words",)),
        "detector": EncoderOption(Detector, unless=("features", "words"), only_if_named=True),
    }

    def __init__(
        self,
        model: ModelChoice | None = None,
        *,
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
        _check_choices(model, detector, features, words, backbone)
        if true_or_false("by_sentence", by_sentence) and words is not None:
            raise ValueError(
                "With words of your own no text is cut, so by_sentence would have no effect. Leave it out."
            )
        sampling = image_sampling(num_frames)
        table = None if features is None else FeatureTable(features, "features")
        encoder: CLIPRegions | GivenFeatures
        text_encoder: CLIPEncoder | _GivenWords
        if words is None:
            text_encoder = clip = as_encoder(OPENAI_VIT_B_32 if model is None else model)
            backbone = clip.shared.family
            regions = CLIPRegions(clip, None if detector is None else as_detector(detector))
            encoder = regions if table is None else GivenFeatures(2, clip.signature)
        else:
            text_encoder, backbone = _GivenWords(words), own_backbone(backbone, default_model="clip")
            encoder = GivenFeatures(2, {"words": "given"})
        images = VideoInput(encoder, sampling, skip_unreadable, table)
        stand_ins = [backbone] * (backbone != _SCAN) + ["by_sentence"] * by_sentence
        settings = {**self._own_settings, "by_sentence": True} if by_sentence else self._own_settings
        super().__init__(
            name=name_with_stand_ins(name, self.registry_name, stand_ins),
            settings={"backbone": backbone, **images.settings, **settings},
            identity=images.identity + text_encoder.identity,
            **kwargs,
        )
        self.encoder = encoder
        self.sampling = sampling
        self.needs_videos = table is None
        self.clip = text_encoder if isinstance(text_encoder, CLIPEncoder) else None
        self.by_sentence = by_sentence
        self.english_only = self.clip is not None and self.clip.is_english
        self._images = images
        self._words = text_encoder

    @abstractmethod
    def _compare(self, regions: Tensor, candidate: Tensor, references: Tensor) -> tuple[Tensor, Tensor]:
        """Return one frame's scores, and whether it is too uniform, without reading from the device.

        Args:
            regions: Unit vectors ``[regions, width]`` in float64.
            candidate: Its context vectors, of the same shape.
            references: Theirs, ``[references, regions, width]``.
        """

    def measure(self, batch: Batch) -> Measured:
        if self.clip and not self.needs_videos:
            self.clip.refresh()
        measured = self._images.measure_frames(self, batch, self._score)
        if self.clip:
            warn_of_truncation(self, measured.truncated, self.clip.shared.context_length, READ_BY_SENTENCE)
        return warn_of_unscorable(self, batch, measured)

    def _score(self, batch: Batch, frames: list[Tensor]) -> Measured:
        clips: Sequence[Sequence[str]] = batch.references or [() for _ in frames]
        encoded = self._encode(batch.captions, lasting=False)
        encoded |= self._encode([text for clip in clips for text in clip], lasting=True)
        scores, uniform, truncated = [], [], []
        for caption, clip, frame in zip(batch.captions, clips, moved(frames, self.work_device), strict=True):
            texts = [encoded[text][0] for text in (caption, *clip)]
            self._check_shapes(caption, frame, texts)
            regions = normalize(frame.double(), dim=1)
            contexts = context_vectors(regions, texts)
            values, is_uniform = self._compare(regions, contexts[0], contexts[1:])
            scores.append(values)
            uniform.append(is_uniform)
            truncated.append(any(encoded[text][1] for text in (caption, *clip)))
        skipped = torch.stack(uniform).tolist()
        return Measured(torch.stack(scores), None, truncated, skipped, [self.uniform_remark * flat for flat in skipped])

    def _encode(self, texts: list[str], *, lasting: bool) -> dict[str, tuple[Tensor, bool]]:
        distinct = list(dict.fromkeys(texts))
        if isinstance(self._words, _GivenWords):
            return {text: (normalize(self._words(text).double(), dim=1), False) for text in distinct}
        # As in SCAN, the start and end tokens count as words.
        encoded = self._words.encode_captions(
            distinct, self.device, prefix="", by_sentence=self.by_sentence, per_token=True, lasting=lasting
        )
        found = zip(distinct, encoded, strict=True)
        return {text: (normalize(vectors.double(), dim=1), truncated) for text, (_, vectors, truncated) in found}

    def _check_shapes(self, caption: str, regions: Tensor, texts: list[Tensor]) -> None:
        subject = f"The regions that go with the caption {caption!r:.80}"
        if other_widths := {text.shape[1] for text in texts} - {regions.shape[1]}:
            raise ValueError(
                f"{subject} have {regions.shape[1]} dimensions, and its words or its references' have "
                f"{min(other_widths)}. Pass both as one model gives them, after their projection into its joint space."
            )
        if self.settings["backbone"] == _SCAN and regions.shape != _SCAN_SHAPE:
            raise ValueError(
                f"{subject} have the shape {list(regions.shape)}, and those of the published SCAN model have "
                f"{list(_SCAN_SHAPE)}. Pass its image encoder's output, or give backbone= another name."
            )


def _check_choices(model: Any, detector: Any, features: Any, words: Any, backbone: Any) -> None:
    if words is not None and model is not None:
        raise ValueError("words replaces CLIP, so model would have no effect. Pass only one of them.")
    if detector is not None and (words is not None or features is not None):
        raise ValueError("With regions of your own, detector would have no effect. Leave it out.")
    if backbone is not None and words is None:
        raise ValueError("backbone names the model that your own features come from. Pass words= too, or leave it out.")
