"""What the CLIP metrics share: their model, their frames, and what happens to an unreadable video."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from capmetrics_lightning.data.atomic import PathLike
from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.data.video import Sampling, Video, VideoError, check_videos
from capmetrics_lightning.encoders.clip.encoder import CLIPEncoder, TextFeatures
from capmetrics_lightning.encoders.clip.sources import Held, Named
from capmetrics_lightning.kernels.ragged import Ragged, max_by
from capmetrics_lightning.metrics.base import CaptionMetric, Measured
from capmetrics_lightning.metrics.records import Records
from capmetrics_lightning.metrics.report import Report

# LightningCLI tries these in order, and would read the settings of an encoder as a path.
ModelChoice = CLIPEncoder | nn.Module | PathLike

# It bounds the features held at once when a whole data set comes as one batch.
_VIDEOS_AT_ONCE = 128


@dataclass(frozen=True)
class Encoded:
    """The features of one or more samples, on the CPU. Lists of references are empty for a metric that needs none."""

    captions: list[TextFeatures]
    references: list[list[TextFeatures]]
    frames: list[Tensor]

    def video_cosines(self, device: torch.device) -> Tensor:
        """Return the cosine of each caption with the mean of its frames."""
        videos = torch.stack([frames.mean(0, dtype=torch.float64) for frames in self.frames]).to(device)
        return (_sentences(self.captions, device) * normalize(videos, dim=1)).sum(1)

    def best_reference_cosines(self, device: torch.device) -> Tensor:
        """Return the cosine of each caption with the nearest of its references."""
        owners = torch.repeat_interleave(torch.tensor(list(map(len, self.references)), device=device))
        references = _sentences([text for clip in self.references for text in clip], device)
        return max_by(owners, (_sentences(self.captions, device)[owners] * references).sum(1), len(self.captions))


class ClipMetric(CaptionMetric):
    """A metric over CLIP features. ``prefix`` goes before captions and references."""

    needs_videos = True
    needs_token_features: ClassVar[bool] = False

    def __init__(
        self,
        *,
        encoder: CLIPEncoder,
        sampling: Sampling,
        prefix: str,
        skip_unreadable: bool,
        settings: Mapping[str, Any],
        **kwargs: Any,
    ) -> None:
        if not isinstance(prefix, str):
            raise TypeError(f"prefix must be a string, which may be empty, not {prefix!r}.")
        source = encoder.shared.source
        super().__init__(
            settings={**encoder.signature, "frames": str(sampling), "prefix": prefix, **settings},
            # Two models of the user's may start out alike and part later.
            identity=repr((skip_unreadable, source.key() if isinstance(source, Held) else None)),
            **kwargs,
        )
        if isinstance(source, Named) and (source.name.endswith(":openai") or source.name.startswith("openai/")):
            self.english_only = True
        self.encoder = encoder
        self.sampling = sampling
        self.prefix = prefix
        self.skip_unreadable = skip_unreadable

    @abstractmethod
    def _rows(self, encoded: Encoded) -> list[Tensor]:
        """Return what the state keeps of each sample, as int64 on the CPU."""

    def _measure(self, batch: Batch) -> Measured:
        videos = check_videos(batch.videos, batch.ids, len(batch.captions))
        missing = [video for video in videos if isinstance(video, VideoError)]
        if missing and not self.skip_unreadable:
            raise missing[0]
        self.encoder.refresh()
        rows = [torch.empty(0, dtype=torch.int64, device="cpu")] * len(videos)
        truncated, errors = [False] * len(videos), {}
        for positions in _parts(videos):
            part = [videos[position] for position in positions]
            results = self.encoder.encode_videos(part, self.sampling, self.device, keep_errors=self.skip_unreadable)
            frames = {}
            for position, result in zip(positions, results, strict=True):
                if isinstance(result, VideoError):
                    errors[position] = result
                else:
                    frames[position] = result
            if frames:
                encoded = self._with_texts(batch, frames)
                samples = zip(frames, self._rows(encoded), encoded.captions, encoded.references, strict=True)
                for position, row, caption, references in samples:
                    rows[position] = row
                    truncated[position] = any(text.truncated for text in (caption, *references))
        self._warn(errors, any(truncated))
        lengths = torch.tensor(list(map(len, rows)), dtype=torch.int64, device=self.work_device)
        return Measured(
            Ragged.from_lengths(torch.cat(rows).to(self.work_device), lengths),
            truncated=truncated,
            skipped=[position in errors for position in range(len(videos))],
        )

    def _report(self, records: Records) -> Report:
        # A model that the user holds may have changed, and a rank without samples has not noticed.
        self.encoder.shared.refresh()
        self.settings.update(self.encoder.signature)
        return super()._report(records)

    def _with_texts(self, batch: Batch, frames: dict[int, Tensor]) -> Encoded:
        def encode(texts: list[str], lasting: bool) -> list[TextFeatures]:
            prefixed = [self.prefix + text for text in texts]
            per_token = self.needs_token_features
            return self.encoder.encode_texts(prefixed, self.device, per_token=per_token, lasting=lasting)

        clips = [batch.references[position] if batch.references else () for position in frames]
        references = iter(encode([text for clip in clips for text in clip], lasting=True))
        return Encoded(
            encode([batch.captions[position] for position in frames], lasting=False),
            [[next(references) for _ in clip] for clip in clips],
            list(frames.values()),
        )

    def _warn(self, errors: dict[int, VideoError], any_truncated: bool) -> None:
        if errors:
            warnings.warn(
                f"{type(self).__name__} skips {len(errors)} of this batch's samples. {errors[min(errors)]}",
                stacklevel=2,
            )
        if any_truncated:
            warnings.warn(
                f"{type(self).__name__} ignores the end of texts that are longer than its model's context of "
                f"{self.encoder.shared.backbone.context_length} tokens. report().counts['truncated'] counts the "
                "samples. Score a paragraph sentence by sentence, or use a model with a longer context.",
                stacklevel=2,
            )


def as_encoder(model: ModelChoice) -> CLIPEncoder:
    """Return the encoder for a ``model=`` option, up to date with the model's weights."""
    if isinstance(model, CLIPEncoder):
        model.refresh()
        return model
    return CLIPEncoder(model)


def _sentences(texts: list[TextFeatures], device: torch.device) -> Tensor:
    return torch.stack([text.sentence for text in texts]).to(device).double()


def _parts(videos: list[Video]) -> Iterator[list[int]]:
    """Split the positions of a batch, keeping together the samples that have the same video."""
    by_video: dict[str | None, list[int]] = {}
    for position, video in enumerate(videos):
        by_video.setdefault(None if isinstance(video, VideoError) else video.key, []).append(position)
    groups = list(by_video.values())
    for start in range(0, len(groups), _VIDEOS_AT_ONCE):
        yield [position for group in groups[start : start + _VIDEOS_AT_ONCE] for position in group]
