"""What the CLIP metrics share: their model, and the features of a batch's texts and frames."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.encoders.clip.encoder import CLIPEncoder, TextFeatures
from capmetrics_lightning.encoders.precision import Precision
from capmetrics_lightning.kernels.ragged import Ragged, max_by
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.stand_ins import name_with_stand_ins
from capmetrics_lightning.metrics.state import state_types
from capmetrics_lightning.metrics.truncation import warn_of_truncation
from capmetrics_lightning.metrics.visual.video_input import VideoInput
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.records import Records
from capmetrics_lightning.scoring.report import Report
from capmetrics_lightning.scoring.requirements import EncoderOption, Requirements
from capmetrics_lightning.support.options import true_or_false
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.transfer import integers, moved, upload
from capmetrics_lightning.video.sampling import Sampling

# LightningCLI tries these in order, and would read the settings of an encoder as a path.
ModelChoice = CLIPEncoder | nn.Module | PathLike
# Asking open_clip for the repository would take seconds to import it.
CLIP_REQUIREMENTS = Requirements(extras=("clip",), models=("timm/vit_base_patch32_clip_224.openai",))
READ_BY_SENTENCE = "Pass by_sentence=True to score such texts sentence by sentence"
# From this revision on, a sentence that exceeds the context is read in pieces.
_READS_LONG_SENTENCES = 2


@dataclass(frozen=True)
class Encoded:
    """The features of one or more samples. Lists of references are empty for a metric that needs none."""

    captions: list[TextFeatures]
    references: list[list[TextFeatures]]
    frames: list[Tensor]

    def video_cosines(self, device: torch.device) -> Tensor:
        """Return the cosine of each caption with the mean of its frames."""
        videos = torch.stack(moved([frames.mean(0, dtype=torch.float64) for frames in self.frames], device))
        return (_sentences(self.captions, device) * normalize(videos, dim=1)).sum(1)

    def best_reference_cosines(self, device: torch.device) -> Tensor:
        """Return the cosine of each caption with the nearest of its references."""
        owners = integers([owner for owner, clip in enumerate(self.references) for _ in clip], device)
        references = _sentences([text for clip in self.references for text in clip], device)
        cosines = (normalize(_sentences(self.captions, device))[owners] * normalize(references)).sum(1)
        return max_by(owners, cosines, len(self.captions))


class MetricWithCLIP(CaptionMetric):
    """Keeps its signature in step with ``clip``, and as a reward reads long texts whole."""

    needs_videos = True
    clip: CLIPEncoder | None
    by_sentence: bool

    def for_reward(self) -> CaptionMetric:
        metric = cast(MetricWithCLIP, super().for_reward())
        if metric.clip and not metric.by_sentence:
            metric.by_sentence = True
            metric.settings |= {"by_sentence": True, "revision": max(self.revision, _READS_LONG_SENTENCES)}
        return metric

    def _report(self, records: Records) -> Report:
        if self.clip:
            # A model that the user holds may have changed, and a rank without samples has not noticed.
            self.clip.refresh()
            self.settings.update(self.clip.signature)
        return super()._report(records)


class CLIPMetric(MetricWithCLIP):
    """A metric over CLIP features. ``prefix`` goes before captions and references."""

    requirements = CLIP_REQUIREMENTS
    encoder_options: ClassVar = {"model": EncoderOption(CLIPEncoder)}
    needs_token_features: ClassVar[bool] = False
    # The kind of model that the metric is defined on. Another shows in the key.
    family: ClassVar[str] = "clip"
    # What else the key must say.
    _extensions: tuple[str, ...] = ()

    def __init__(
        self,
        *,
        encoder: CLIPEncoder,
        sampling: Sampling,
        prefix: str,
        by_sentence: bool | None,
        skip_unreadable: bool,
        name: str | None,
        settings: Mapping[str, Any],
        **kwargs: Any,
    ) -> None:
        if not isinstance(prefix, str):
            raise TypeError(f"prefix must be a string, which may be empty, not {prefix!r}.")
        family = encoder.shared.family
        stand_ins = [family] * (family != self.family) + list(self._extensions)
        # None is for a metric that reads long texts whole under its bare key.
        if by_sentence is not None and true_or_false("by_sentence", by_sentence):
            stand_ins, settings = [*stand_ins, "by_sentence"], {**settings, "by_sentence": True}
        by_sentence = by_sentence is not False
        if by_sentence:
            self.revision = max(self.revision, _READS_LONG_SENTENCES)
        if stand_ins or name is None:
            name = name_with_stand_ins(name, self._published_key, stand_ins)
        super().__init__(
            name=name,
            settings={**encoder.signature, "frames": str(sampling), "prefix": prefix, **settings},
            identity=repr(skip_unreadable) + encoder.identity,
            **kwargs,
        )
        if encoder.is_english:
            self.english_only = True
        self.encoder = self.clip = encoder
        self.sampling = sampling
        self.prefix = prefix
        self.by_sentence = by_sentence
        self.skip_unreadable = skip_unreadable

    def _earlier_state_types(self) -> dict[str, torch.dtype]:
        return state_types(repr((self.name, self.settings, repr((self.skip_unreadable, None)))))

    @property
    def _published_key(self) -> str:
        return self.registry_name

    @abstractmethod
    def _values(self, encoded: Encoded) -> Tensor | Ragged:
        """Return what the state keeps of each sample."""

    def measure(self, batch: Batch) -> Measured:
        measured = VideoInput(self.encoder, self.sampling, self.skip_unreadable).measure(self, batch, self._score)
        warn_of_truncation(self, measured.truncated, self.encoder.shared.context_length, READ_BY_SENTENCE)
        return measured

    def _score(self, batch: Batch, frames: list[Tensor]) -> Measured:
        encoded = self._with_texts(batch, frames)
        texts = zip(encoded.captions, encoded.references, strict=True)
        truncated = [any(text.truncated for text in (caption, *references)) for caption, references in texts]
        return Measured(self._values(encoded), truncated=truncated)

    def _with_texts(self, batch: Batch, frames: list[Tensor]) -> Encoded:
        # Features that stay on the device are not checked, and float16 may overflow.
        may_stay = self.work_device.type != "cpu" and self.encoder.precision != "float16"

        def encode(texts: list[str], lasting: bool) -> list[TextFeatures]:
            options = {"by_sentence": self.by_sentence, "per_token": self.needs_token_features, "lasting": lasting}
            # A reward's captions seldom come again, and fetching their features would make each step wait.
            options["on_device"] = self.is_reward and not (lasting or self.needs_token_features) and may_stay
            return self.encoder.encode_captions(texts, self.device, prefix=self.prefix, **options)

        clips: Sequence[Sequence[str]] = batch.references or [() for _ in frames]
        references = iter(encode([text for clip in clips for text in clip], lasting=True))
        return Encoded(
            encode(batch.captions, lasting=False), [[next(references) for _ in clip] for clip in clips], frames
        )


def as_encoder(model: ModelChoice, precision: Precision | None = None) -> CLIPEncoder:
    """Return the encoder for a ``model=`` option, up to date with the model's weights."""
    if not isinstance(model, CLIPEncoder):
        return CLIPEncoder(model, precision=precision or "float32")
    encoder = model if precision in (None, model.precision) else model.in_precision(precision)
    encoder.refresh()
    return encoder


def _sentences(texts: list[TextFeatures], device: torch.device) -> Tensor:
    return upload(torch.stack([text.sentence for text in texts]), device).double()
