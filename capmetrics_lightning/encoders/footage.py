"""Clips in, their frames' features and what is said in them out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from capmetrics_lightning.data.events import Event
from capmetrics_lightning.encoders.clip.encoder import CLIPEncoder
from capmetrics_lightning.encoders.whisper import SpeechEncoder
from capmetrics_lightning.video.clips import Embeddings, FileClip, FramesClip, ImageFilesClip
from capmetrics_lightning.video.errors import VideoError
from capmetrics_lightning.video.inputs import Video
from capmetrics_lightning.video.sampling import Sampling
from capmetrics_lightning.video.segment import Span


class Footage(NamedTuple):
    """What was seen and heard of a video.

    Attributes:
        moments: When each frame appears: in seconds in a file, and else as its position among all frames.
        span: The start and end of the clip, likewise.
    """

    video: Video
    frames: Tensor
    moments: list[float]
    span: Span
    lines: list[Event]


@dataclass(frozen=True)
class FootageSource:
    """Stands where a ``VideoInput`` takes an encoder of frames. Without ``speech``, it hears nothing."""

    picture: CLIPEncoder
    speech: SpeechEncoder | None

    @property
    def signature(self) -> dict[str, Any]:
        return {**self.picture.signature, **(self.speech.signature_as("speech") if self.speech else {})}

    def refresh(self) -> None:
        self.picture.refresh()
        if self.speech:
            self.speech.refresh()

    def encode_videos(
        self, videos: Sequence[Video], sampling: Sampling, device: torch.device, *, keep_errors: bool
    ) -> list[Footage | VideoError]:
        found: list[Footage | VideoError] = []
        encoded = self.picture.encode_videos(videos, sampling, device, keep_errors=keep_errors)
        files = {
            at: video
            for at, video in enumerate(videos)
            if self.speech and isinstance(video, FileClip) and not isinstance(encoded[at], VideoError)
        }
        heard = (
            dict(zip(files, self.speech.transcribe(list(files.values()), device), strict=True)) if self.speech else {}
        )
        for at, (video, frames) in enumerate(zip(videos, encoded, strict=True)):
            if isinstance(frames, VideoError):
                found.append(frames)
                continue
            try:
                if isinstance(lines := heard.get(at, []), VideoError):
                    raise lines
                found.append(self._footage(video, frames, sampling, lines))
            except VideoError as error:
                if not keep_errors:
                    raise
                found.append(error)
        return found

    def _footage(self, video: Video, frames: Tensor, sampling: Sampling, lines: list[Event]) -> Footage:
        if isinstance(video, FileClip):
            (timing,) = self.picture.shared.features.get_many(
                [("moments", video.key, sampling)], lambda _: [video.moments(sampling)], lasting=True
            )
            return Footage(video, frames, *timing, lines)
        total = _frame_count(video)
        positions = sampling.positions(total).tolist() if total > 1 else [0] * len(frames)
        return Footage(video, frames, positions, (-0.5, total - 0.5), [])


def _frame_count(video: Video) -> int:
    if isinstance(video, Embeddings):
        return len(video.values)
    if isinstance(video, FramesClip):
        return len(video.frames)
    assert isinstance(video, ImageFilesClip)
    return len(video.files)
