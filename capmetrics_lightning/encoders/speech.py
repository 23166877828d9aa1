"""Clips in, their frames' features and what is said in them out. Each is decoded and transcribed once."""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from capmetrics_lightning.data.events import Event
from capmetrics_lightning.encoders.clip.encoder import CLIPEncoder
from capmetrics_lightning.encoders.feature_folder import FeatureFolder
from capmetrics_lightning.encoders.holder import Encoder
from capmetrics_lightning.encoders.pretrained import Place, Pretrained
from capmetrics_lightning.encoders.whisper import WhisperBackbone
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.transfer import CPU
from capmetrics_lightning.video import Embeddings, Sampling, Video, VideoError
from capmetrics_lightning.video.clips import FileClip, FramesClip, ImageFilesClip
from capmetrics_lightning.video.segment import Span

# Raise it whenever the same file and model start to give another transcript.
_VERSION = 1
_CACHE_BYTES = 2**29


class SpeechEncoder(Encoder[WhisperBackbone]):
    """Encoders that name the same model share one copy of it and one memory of its transcripts."""

    is_public = False

    def __init__(self, model: PathLike, *, allow_untrained: bool, cache_dir: Path | None) -> None:
        source = Pretrained(Place.of(model, "speech_model", "clip"), WhisperBackbone)
        super().__init__(source, allow_untrained=allow_untrained, cache_bytes=_CACHE_BYTES)
        self._folder = None if cache_dir is None else FeatureFolder(cache_dir, "transcript", _VERSION)

    def transcribe(self, clip: FileClip, device: torch.device) -> list[Event]:
        """Return the spoken lines, with times on the file's clock."""
        folder, key = self._folder, f"transcript {self.backbone.checksum} {clip.key}"
        text, is_stored = self.backbone.lasting.find(key), folder is not None and key in folder
        if text is None:
            if folder and (stored := folder.get(key)) is not None:
                text = stored.numpy().tobytes().decode()
            else:
                with self.shared.running_on(device) as backbone, closing(clip.sound()) as sound:
                    text, is_stored = json.dumps(list(backbone.transcribe(sound, device))), False
            self.backbone.lasting.put_many({key: text})
        if folder and not is_stored:
            folder.put(key, torch.tensor(list(text.encode()), dtype=torch.uint8, device=CPU))
        return [Event(*line) for line in json.loads(text)]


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
        heard = self.speech.signature if self.speech else {}
        return {**self.picture.signature, **{f"speech_{key}": value for key, value in heard.items()}}

    def refresh(self) -> None:
        self.picture.refresh()
        if self.speech:
            self.speech.refresh()

    def encode_videos(
        self, videos: Sequence[Video], sampling: Sampling, device: torch.device, *, keep_errors: bool
    ) -> list[Footage | VideoError]:
        found: list[Footage | VideoError] = []
        encoded = self.picture.encode_videos(videos, sampling, device, keep_errors=keep_errors)
        for video, frames in zip(videos, encoded, strict=True):
            if isinstance(frames, VideoError):
                found.append(frames)
                continue
            try:
                found.append(self._footage(video, frames, sampling, device))
            except VideoError as error:
                if not keep_errors:
                    raise
                found.append(error)
        return found

    def _footage(self, video: Video, frames: Tensor, sampling: Sampling, device: torch.device) -> Footage:
        if isinstance(video, FileClip):
            (timing,) = self.picture.backbone.recall(
                [("moments", video.key, sampling)], lambda _: [video.moments(sampling)], lasting=True
            )
            return Footage(video, frames, *timing, self.speech.transcribe(video, device) if self.speech else [])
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
