"""CLIP's vectors for parts of an image."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.encoders.clip.backbone import Backbone
from capmetrics_lightning.encoders.clip.encoder import CLIPEncoder, encode_crops
from capmetrics_lightning.encoders.detection import REGIONS, Detections, Detector
from capmetrics_lightning.encoders.image import ImageEncoder
from capmetrics_lightning.video import Clip, Sampling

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
        self.clip = clip
        self.detector = detector
        self._crops_at_once = clip.options["batch_size"]
        super().__init__(**{**clip.options, "batch_size": 1})

    @property
    def shared(self) -> Any:  # type: ignore[override]
        return self.clip.shared

    @property
    def signature(self) -> dict[str, str]:
        regions = {"regions": "detected", **self.detector.signature} if self.detector else {"regions": "grid"}
        return {**self.clip.signature, **regions}

    def refresh(self) -> None:
        self.clip.refresh()
        if self.detector:
            self.detector.refresh()

    def _file_key(self, clip: Clip, sampling: Sampling) -> str:
        return f"{self.shared.backbone.image_fingerprint} {super()._file_key(clip, sampling)}"

    def _encode_frames(self, backbone: Backbone, inputs: list[Tensor], device: torch.device) -> Iterable[Tensor]:
        for frame in inputs:
            boxes = GRID
            if self.detector:
                boxes = Detections.unpack(self.detector.detect(frame, device)).boxes[:REGIONS].tolist()
            pixels = frame.to(device)
            crops = torch.cat([backbone.preprocessing.crop(_cut(pixels, *box)[None], device) for box in boxes])
            yield torch.cat([encode_crops(backbone, part) for part in crops.split(self._crops_at_once)])


def _cut(frame: Tensor, left: float, top: float, right: float, bottom: float) -> Tensor:
    def span(start: float, end: float, length: int) -> slice:
        first = min(math.floor(start * length + 0.5), length - 1)
        return slice(first, max(math.floor(end * length + 0.5), first + 1))

    return frame[:, span(top, bottom, frame.shape[1]), span(left, right, frame.shape[2])]
