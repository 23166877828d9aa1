"""CLIP's vectors for parts of an image."""

import math
from collections.abc import Hashable, Iterable
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.encoders.clip.encoder import CLIPEncoder
from capmetrics_lightning.encoders.clip.model import SharedCLIP
from capmetrics_lightning.encoders.detection import REGIONS, Detections, Detector
from capmetrics_lightning.encoders.image import ImageEncoder
from capmetrics_lightning.support.transfer import upload
from capmetrics_lightning.video.clips import Clip
from capmetrics_lightning.video.sampling import Sampling

# The whole image, 9 windows of half its sides and 25 of a third. Neighbours overlap by half.
GRID = [
    (column / (2 * parts), row / (2 * parts), (column + 2) / (2 * parts), (row + 2) / (2 * parts))
    for parts in (1, 2, 3)
    for row in range(2 * parts - 1)
    for column in range(2 * parts - 1)
]


class CLIPRegions(ImageEncoder):
    """Gives unit vectors ``[regions, width]`` for a frame: of the detector's surest boxes, or else of a grid.

    It has the model, the memory and the options of ``clip``.
    """

    def __init__(self, clip: CLIPEncoder, detector: Detector | None) -> None:
        vars(self).update(vars(clip))
        self.clip, self.detector = clip, detector
        self._crops_at_once, self._batch_size = self._batch_size, 1

    def _load(self, source: Any) -> SharedCLIP:
        return self.clip.shared

    def _connect(self) -> None:
        self._lease = self.clip._lease

    @property
    def signature(self) -> dict[str, str]:
        regions = {"regions": "detected", **self.detector.signature} if self.detector else {"regions": "grid"}
        return {**self.clip.signature, **regions}

    def refresh(self) -> None:
        self.clip.refresh()
        if self.detector:
            self.detector.refresh()

    @property
    def _fingerprint(self) -> str:
        return f"{self.clip.shared.image_fingerprint} {super()._fingerprint}"

    def _memory_key(self, clip: Clip, sampling: Sampling) -> Hashable:
        return self._fingerprint, super()._memory_key(clip, sampling)

    def _encode_frames(self, inputs: list[Tensor], device: torch.device) -> Iterable[Tensor]:
        for frame in inputs:
            boxes = GRID
            if self.detector:
                boxes = Detections.unpack(self.detector.detect(frame, device)).boxes[:REGIONS].tolist()
            pixels = upload(frame, device)
            crops = torch.cat([self.clip.shared.processor.crop(_cut(pixels, *box)[None], device) for box in boxes])
            yield torch.cat([self.clip.shared.encode_crops(part) for part in crops.split(self._crops_at_once)])


def _cut(frame: Tensor, left: float, top: float, right: float, bottom: float) -> Tensor:
    def span(start: float, end: float, length: int) -> slice:
        first = min(math.floor(start * length + 0.5), length - 1)
        return slice(first, max(math.floor(end * length + 0.5), first + 1))

    return frame[:, span(top, bottom, frame.shape[1]), span(left, right, frame.shape[2])]
